"""What a trace's episode may be evidence for, and what its tools and errors are."""

import pytest

from evolution_workers.learning.outages import is_missing_program, is_outage
from evolution_workers.learning.policy import measured_success, rule
from evolution_workers.learning.tools import role
from evolution_workers.traces import Trace


def traced(*calls, reward=None):
    """Each call is a tool, its one argument, and its error if it failed."""
    trace = Trace("test", goal="Ship it", reward=reward)
    for tool, value, error in calls:
        trace.result(trace.call(tool, {"value": value}), error, bool(error))
    return trace.outcome()


def test_a_trace_without_a_sign_is_mined_and_supports_no_skill():
    outcome = traced(("pay", 1, "no reason given"), ("pay", 2, ""))
    ruling = rule(outcome)
    assert (ruling.classed, ruling.succeeded, ruling.for_model) == ("unjudged", False, True)
    assert [failure.text for failure in ruling.failures] == ["no reason given"]
    assert measured_success(outcome, ruling) is None
    verified = outcome.model_copy(update={"verification": "verified"})
    assert rule(verified).classed == "unjudged"
    assert rule(verified.model_copy(update={"transcript": []})).classed == "diagnostic"


@pytest.mark.parametrize(
    ("outcome", "classed"),
    [
        (traced(("pay", 1, "")), "unjudged"),
        (traced(("run_tests", 1, "")), "success"),
        (traced(("pay", 1, "no reason given")), "failure"),
        (traced(("pay", 1, "sh: jq: command not found"), reward=0), "unjudged"),
    ],
)
def test_what_only_a_transcript_makes_worth_reading_costs_no_model_call(outcome, classed):
    ruling = rule(outcome)
    assert (ruling.classed, ruling.for_model) == (classed, False)
    assert measured_success(outcome, ruling) is None
    assert rule(outcome.model_copy(update={"transcript": []})).classed == "diagnostic"


@pytest.mark.parametrize(("first", "second", "failures"), [(1, 1, 0), (1, 2, 1), (None, None, 1)])
def test_an_error_that_a_mere_repeat_gets_past_is_an_outage(first, second, failures):
    outcome = traced(("pay", first, "the gremlins are busy"), ("pay", second, ""), reward=1)
    assert len(rule(outcome).failures) == failures


@pytest.mark.parametrize(
    ("text", "outage", "missing"),
    [
        ("upstream connect error or disconnect/reset before headers", True, False),
        ("no healthy upstream", True, False),
        ("RateLimitError: slow down", True, False),
        ("API rate limit exceeded", True, False),
        ("zsh: command not found: jq", True, True),
        ("make: gcc: No such file or directory", True, True),
        ("/usr/bin/python3: No module named tox", True, True),
        ("AssertionError: rate limiter allowed 7 requests", False, False),
        ("E   assert 'connection refused' in log", False, False),
        ("cannot open src/rate_limit.py", False, False),
        ("cat: notes: No such file or directory", False, False),
    ],
)
def test_outages_and_missing_programs(text, outage, missing):
    assert (is_outage(text), is_missing_program(text)) == (outage, missing)


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("jira_get_issue", "lookup"),
        ("mcp__chat__slackListChannels", "lookup"),
        ("order_lookup", "lookup"),
        ("jira_create_issue", "action"),
        ("index_update_search", "action"),
        ("get_or_create_user", "action"),
    ],
)
def test_the_first_verb_of_a_name_gives_its_role(tool, expected):
    assert role(tool) == expected
