import pytest

from evolution_workers.contracts import limits
from evolution_workers.contracts.errors import InvalidInput
from evolution_workers.learning.inference import is_correction, worth_reflecting
from evolution_workers.traces import Trace
from evolution_workers.traces.results import judge


def outcome_of(*calls, said=()):
    """Each call is a tool's name, with "!" after it for an error."""
    trace = Trace("test", goal="Ship it")
    for name in calls:
        trace.result(trace.call(name.rstrip("!")), "text", name.endswith("!"))
    for text in said:
        trace.user(text)
    return trace.outcome()


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Error: no such order", "failed"),
        ("KeyError: 'id'", "failed"),
        ("Exit code: 2\nWall time: 1 seconds\nOutput:\nno", "failed"),
        ("no\n[Command finished with exit code 1]", "failed"),
        ('{"output": "no", "metadata": {"exit_code": 1}}', "failed"),
        ({"error": {"message": "no"}}, "failed"),
        ({"output": "python: No module named pytest", "exit_code": 0}, "failed"),
        ("Error: an old line of a log\n[Command finished with exit code 0]", "succeeded"),
        ("Error handling is described below", "succeeded"),
        ("Order 7 was declined by the user", "succeeded"),
        ({"success": True, "lint": {"status": "error"}}, "succeeded"),
        ({"error": None, "status": "failed"}, "succeeded"),
        ("", "succeeded"),
        ("exec command rejected by user", "refused"),
    ],
)
def test_without_a_flag_the_output_decides(output, status):
    assert judge(output)[0] == status


def test_a_long_error_keeps_whole_lines_from_both_ends():
    lines = ["Error: first", *["x" * 70] * 500, "last"]
    trace = Trace("test", goal="Pay")
    trace.result(trace.call("pay"), "\n".join(lines))
    kept = trace.outcome().lineage[0].reason.splitlines()
    assert (kept[0], kept[-1], set(kept)) == ("Error: first", "last", {*lines, "…"})
    assert len(kept) < 50


def test_a_retry_names_the_arguments_that_changed_and_no_value():
    trace = Trace("test", goal="Pay")
    failed = trace.call("pay", {"card": "private", "amount": 1, "note": "private"})
    trace.call("pay", {"card": "private", "amount": 9})
    trace.result(failed, "Error: declined")
    trace.result(trace.call("look_up"), "private")
    trace.call("pay", '{"amount": 2, "card": "private", "pin": "private"}')
    outcome = trace.outcome()
    assert [item.changed_keys for item in outcome.lineage] == [
        [],
        [],
        [],
        ["amount", "note", "pin"],
    ]
    assert outcome.lineage[0].reason == "Error: declined"
    assert "private" not in outcome.model_dump_json(exclude={"transcript"})


def test_too_many_calls_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "LINEAGE_ITEMS", 2)
    with pytest.raises(InvalidInput, match="more than 2 tool calls"):
        outcome_of("a", "b", "c")


def test_a_greeting_is_not_the_goal():
    trace = Trace("test")
    for text in ("Hi there!", "Cancel my order \ud83d", "Thanks"):
        trace.user(text)
    assert trace.outcome().goal == "Cancel my order ?"


@pytest.mark.parametrize(
    ("calls", "said", "score", "verdict", "worth"),
    [
        ((), (), 0.6, None, False),
        (("a", "b", "c"), (), 0.9, None, False),
        (("a", "b", "c", "d"), (), 0.9, None, True),
        (("a", "b", "c", "d"), ("Thanks!",), 0.9, None, True),
        (("a",), ("Looks good.",), 0.9, "success", False),
        (("a",), ("Looks good, but is it safe?",), 0.9, None, False),
        (("b", "run_tests"), (), 0.9, "success", False),
        (("run_tests", "b"), (), 0.9, None, False),
        (("b", "run_tests!", "get_log"), (), 0.4, "failure", False),
        (("a!", "a!", "a"), (), 0.6, None, True),
        (("a", "b!"), (), 0.4, "failure", False),
        (("a", "b!"), ("I see, then leave it",), 0.4, None, False),
        (("a!", "b!", "c"), (), 0.4, None, False),
        (("a",), ("That's wrong",), 0.4, "failure", True),
        (("a",), ("That's wrong", "你改错了"), 0.2, "failure", True),
    ],
)
def test_a_verdict_needs_a_sign_and_trouble_lowers_the_score(calls, said, score, verdict, worth):
    outcome = outcome_of(*calls, said=said)
    assert (outcome.verification, outcome.score) == ("inferred", score)
    assert (outcome.final_verdict, worth_reflecting(outcome)) == (verdict, worth)


@pytest.mark.parametrize(
    "text",
    [
        "No, use pnpm here.",
        "That’s not what I asked for",
        "You forgot the migration",
        "you edited the wrong file",
        "Revert that, please",
        "no use the staging key",
        "Wrong branch. Start again",
        "No, never push to main",
        "不对，应该先备份",
        "这不是我想要的",
    ],
)
def test_a_correction_is_recognised(text):
    assert is_correction(text)


@pytest.mark.parametrize(
    "text",
    [
        "No, thanks.",
        "No, I don't have the number",
        "No, don't worry about it",
        "I ordered the wrong size",
        "Do you know what's wrong with my phone?",
        "Check if you missed anything",
        "no use retrying, skip it",
        "No, never heard of it",
        "No, don't need any more help",
        "Wrong tab, sorry",
        "Wrong totals must be flagged in the report",
        "Great, you skipped the docs as requested",
        "不错，继续",
        "这样对不对？",
        "我买错了尺码",
    ],
)
def test_an_ordinary_reply_is_no_correction(text):
    assert not is_correction(text)
