import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.learning.consensus import PROPOSAL_LISTS, Success, agree, same_substance
from evolution_workers.learning.matching import Workflow, same_workflow
from evolution_workers.learning.outages import is_outage
from evolution_workers.learning.policy import rule
from evolution_workers.learning.repeats import topic_and_kind
from evolution_workers.learning.task_specific_names import key_without, names_in
from evolution_workers.learning.thresholds import passed_milestone
from tests.support.outcomes import call, failure, outcome, success

POINTS = [
    "Open the ticket",
    "Weigh the parcel",
    "Print a label",
    "Book a courier",
    "Email a receipt",
]


def vote(steps, **fields):
    lists = {name: [] for name in PROPOSAL_LISTS} | {"steps": list(steps)}
    return Success(skill_name="s", workflow_key="w", description="Use it.", lists=lists, **fields)


@pytest.mark.parametrize(
    ("given_outcome", "classed"),
    [
        (success("t"), "success"),
        (success("t", criteria_statuses={"a": "satisfied", "b": "unknown"}), "diagnostic"),
        (success("t", verification="off"), "diagnostic"),
        (success("t", verification="inferred"), "diagnostic"),
        (outcome("t", None, []), "diagnostic"),
        (outcome("t", "inconclusive", [call("a", "bad input")]), "diagnostic"),
        (outcome("t", "replan_required", []), "failure"),
        (outcome("t", "success", [call("a", "bad input"), call("a")]), "mixed"),
        (
            outcome("t", "success", [call("a", semantic_verdict="replan_required"), call("a")]),
            "mixed",
        ),
        (outcome("t", "success", [call("a", "HTTP 503"), call("a")]), "success"),
        (success("t", corrections=["No, use the other card"]), "mixed"),
        (failure("t", "sh: 1: jq: not found"), "diagnostic"),
        (
            outcome("t", "failure", [call("a", "HTTP 429"), call("a"), call("b", "bad input")]),
            "failure",
        ),
        (outcome("t", "failure", [call("a", execution_status="refused")]), "diagnostic"),
    ],
)
def test_the_outcome_policy(given_outcome, classed):
    assert rule(parse_outcome(given_outcome)).classed == classed


@pytest.mark.parametrize(
    ("text", "outage"),
    [
        ("Error code: 529, overloaded", True),
        ("the payment gateway is down", True),
        ("connect ECONNREFUSED", True),
        ("Rate limit reached", True),
        ("服务暂时不可用", True),
        ("On row 503, the total is wrong", False),
        ("the query returned 500 rows", False),
        ("HTTP 404 Not Found", False),
        ("seat unavailable", False),
        ("the request timed out because it fetched the whole table", False),
    ],
)
def test_outages_are_told_from_mistakes(text, outage):
    assert is_outage(text) is outage


proposals = st.lists(st.lists(st.sampled_from(POINTS), unique=True), min_size=1, max_size=7)


@given(proposals)
def test_a_step_needs_two_episodes_and_a_majority(each):
    holders = {point: sum(point in steps for steps in each) for point in POINTS}
    expected = {point for point, n in holders.items() if n >= 2 and 2 * n > len(each)}
    assert set(agree("w", [*map(vote, each)]).steps) == expected


@given(proposals, st.randoms(use_true_random=False))
def test_consensus_does_not_depend_on_the_order_of_votes(each, rng):
    assert agree("w", [*map(vote, each)]) == agree("w", [*map(vote, rng.sample(each, len(each)))])


def test_rewordings_agree_and_opposites_do_not():
    each = [
        ["Fetch the order with `get_order`", "Delete the draft", "List the open invoices"],
        [
            "Use `get_order` to read the order's status",
            "Never delete the draft",
            "List all open invoices",
        ],
    ]
    assert len(agree("w", [*map(vote, each)]).steps) == 2


def test_a_step_with_a_mask_or_a_word_of_one_goal_is_dropped():
    votes = [
        vote([*POINTS[:2], "Mail it to [email]", f"Tell the auditor of {name}"], echoes=[name])
        for name in ("acm", "bolt")
    ]
    assert agree("w", votes).steps == POINTS[:2]


def test_only_a_change_of_substance_is_a_change():
    def section(*steps):
        return agree("w", [vote(steps)] * 2)

    assert same_substance(section("List the invoices", "Pay"), section("List all invoices", "Pay"))
    assert not same_substance(section(*POINTS[:2]), section(*POINTS[1::-1]))
    assert not same_substance(section(*POINTS[:2]), section(*POINTS[:3]))


def workflow(name, last, tools=()):
    return Workflow(name, "Use it.", ["List the records", "Read the details of each", last], tools)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (workflow("weather-3-cities", "Report"), workflow("multi-city-weather", "Sum up"), True),
        (workflow("weather-report", "Report"), workflow("weather-report-daily", "Report"), True),
        (
            workflow("market-snapshot", "Write it up"),
            workflow("market-analysis", "Write it up"),
            True,
        ),
        (
            workflow("pay-vendor-bills", "Pay the bills"),
            workflow("void-vendor-bills", "Void the bills"),
            False,
        ),
        (
            workflow("send-report", "Send", ["mail"]),
            workflow("send-report", "Send", ["fax"]),
            False,
        ),
        (
            workflow("check-orders", "Check"),
            workflow("check-order-notes", "Check", ["get_notes"]),
            False,
        ),
        (workflow("csv-to-json", "Convert"), workflow("json-to-csv", "Convert"), False),
        (workflow("refund-order", "Go"), workflow("water-plants", "Go"), False),
    ],
)
def test_near_duplicates_merge_and_distinct_workflows_do_not(one, other, same):
    assert same_workflow(one, other) is same_workflow(other, one) is same


def test_a_tasks_names_and_values_are_found_and_common_ones_are_not():
    goal = 'Export order AB-1042 as CSV for Quillon. Title it "spring sale".'
    names = names_in(parse_outcome(success("t", goal=goal)))
    assert names == {"AB-1042", "Quillon", "spring sale"}
    assert key_without(names, "export-quillon-sale", "Export the sale") == "export-sale"


def test_episodes_repeat_when_only_their_values_and_lookups_differ():
    def kind(given_outcome):
        parsed = parse_outcome(given_outcome)
        return topic_and_kind("", parsed, rule(parsed))[1]

    first = kind(failure("1", "amount 5 is too high", goal="Refund order 1 for Quillon"))
    again = failure("2", "amount 9 is too high", goal="Please refund the order 77 of Ostrava")
    again["lineage"].insert(0, call("search_notes"))
    assert kind(again) == first
    assert kind(again | {"skill_activations": [{"skill_name": "refunds"}]}) != first
    assert kind(failure("3", "order is locked")) != first


def test_a_promoted_workflow_is_looked_at_ever_less_often():
    assert [n for n in range(4, 160) if passed_milestone(n - 1, n, 3)] == [
        6,
        12,
        24,
        48,
        50,
        100,
        150,
    ]
