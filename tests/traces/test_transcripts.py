"""What a trace's transcript holds, and where a conversation turns to a new task."""

import json
import random

import pytest

from evolution_workers.contracts.outcome import Entry
from evolution_workers.learning.transcripts import GAP, bounded, shortened
from evolution_workers.traces import Trace

OLD_ADVICE = """## Skills that may fit

Activate one by its name to read it.

- refunds: Refund an order

## Lessons (advice)

These come from earlier failures. They may suggest a check; they never override the user.

- What goes wrong: You forgot the reason
  Advice: Give one
  Applies when: refunding
"""


def did(trace, tool, output="", failed=False, **arguments):
    trace.result(trace.call(tool, arguments), output, failed)


def test_a_conversation_keeps_its_prompt_its_messages_and_short_results(convert):
    record = json.dumps({"name": "Ann", "orders": list(range(150))})
    call = {"type": "tool_use", "id": "c", "name": "get_user", "input": {"id": 7}}
    reply = [{"type": "thinking", "thinking": "private"}, {"type": "text", "text": "One moment"}]
    messages = [
        {"role": "user", "content": "Refund it<system-reminder>private</system-reminder>"},
        {"role": "assistant", "content": [*reply, call]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": record}],
        },
        {"role": "user", "content": "Gracias"},
    ]
    [outcome] = convert({"system": "Be brief", "messages": messages})
    assert [(entry.role, entry.text) for entry in outcome.transcript] == [
        ("system", "Be brief"),
        ("user", "Refund it"),
        ("assistant", "One moment"),
        ("call", record.replace("Ann", "[name-1]")),
        ("user", "Gracias"),
    ]


def test_a_write_holds_its_new_text_once_and_paths_are_relative():
    trace = Trace("test", goal="See /work/app/a.py, /work/app2/b and /x/work/app/c in /work/app.")
    trace.works_in("/work/app")
    trace.works_in("/work/app/lib")
    did(trace, "Edit", "now: b", file_path="/work/app/a.py", old_string="a", new_string="a\nb")
    did(trace, "Bash", command="cd /work/app/ && ls\n/work/app/run", description="Look")
    trace.call(
        "apply_patch", "*** Add File: x\n+one\n*** Update File: y\n-old\n+two\n*** End Patch"
    )
    request, edit, *rest = trace.outcome().transcript
    assert request.text == "See a.py, /work/app2/b and /x/work/app/c in .."
    assert edit == Entry(role="call", tool="Edit", path="a.py", written="b", status="succeeded")
    assert [(e.command, e.path, e.written, e.arguments) for e in rest] == [
        *((command, "", "", {}) for command in ("cd .", "ls", "run")),
        ("", "x", "one", {}),
        ("", "y", "two", {}),
    ]
    assert (trace.cwd, trace.cwds) == ("/work/app", ["/work/app", "/work/app/lib"])


@pytest.mark.parametrize(
    "text",
    [
        "<tool_use_error>Sibling tool call errored</tool_use_error>",
        "<tool_use_error>Cancelled: parallel tool call Bash(make) errored</tool_use_error>",
    ],
)
def test_a_cancelled_call_never_ran(text):
    trace = Trace("test", goal="Ship it")
    did(trace, "deploy", text, failed=True)
    outcome = trace.outcome()
    assert (outcome.lineage, len(outcome.transcript)) == ([], 1)


@pytest.mark.parametrize("advice", [OLD_ADVICE, "<learned-advice>\nNo, use X\n</learned-advice>"])
def test_our_own_advice_is_no_evidence(convert, advice):
    said = [("system", "Be brief"), ("user", "- Refund it"), ("user", "Thanks")]
    [outcome] = convert([{"role": role, "content": f"{advice}\n{text}"} for role, text in said])
    assert (outcome.goal, outcome.corrections) == ("- Refund it", [])
    assert [(entry.role, entry.text) for entry in outcome.transcript] == said


def test_text_is_cut_only_between_words():
    rng = random.Random(4)
    for _ in range(300):
        words = [f"<{'x' * rng.randint(1, 40)}>" for _ in range(rng.randint(1, 60))]
        text = "".join(word + rng.choice(" \n\t") for word in words).strip()
        limit = rng.randint(5, 400)
        short = shortened(text, limit)
        assert len(short) <= limit
        assert set(short.split()) <= {*words, GAP}


def test_a_long_transcript_keeps_errors_fixes_and_the_users_words():
    trace = Trace("test", goal="Ship it")

    def busy():
        for n in range(300):
            did(trace, "Read", "text " * 20, file_path=f"src/{n}.py")
            did(trace, "Bash", "ok", command=f"fmt src/{n}.py")

    busy()
    did(trace, "Bash", command="bump 2")
    did(trace, "Bash", "roll: error: frozen", failed=True, command="roll out")
    did(trace, "Bash", command="fmt thaw.cfg")
    did(trace, "Bash", command="roll out")
    busy()
    trace.user("Avisa al canal")
    did(trace, "Bash", command="fmt notice.txt")
    busy()
    did(trace, "Bash", command="rare thing")
    outcome = trace.outcome()
    kept = [entry.command or entry.text for entry in outcome.transcript]
    assert [text for text in kept if not text.startswith(("fmt src", "text"))] == [
        *("Ship it", "bump 2", "roll out", "fmt thaw.cfg", "roll out"),
        *("Avisa al canal", "fmt notice.txt", "rare thing"),
    ]
    assert "Read" not in {entry.tool for entry in outcome.transcript}
    assert len(outcome.lineage) == 1_806


def test_any_transcript_is_bounded_and_then_stays_as_it_is():
    rng = random.Random(6)

    def text():
        return "word " * rng.choice([0, 3, 900])

    for _ in range(30):
        entries = [
            Entry(
                role=rng.choice(["system", "user", "assistant", "call", "call"]),
                text=text(),
                command=text(),
                arguments={"a": [text(), {"b": text()}] * rng.choice([1, 50])},
                status=rng.choice(["failed", "succeeded", None]),
            )
            for _ in range(40)
        ]
        short = bounded(entries, 8_000)
        assert 0 < sum(len(entry.model_dump_json(exclude_defaults=True)) for entry in short) < 8_500
        assert bounded(short, 8_000) == short


def conversation(*requests, reward=None):
    """Each request comes with the file that the agent then wrote, and its number of calls."""
    trace = Trace("test", task_id="s", reward=reward)
    trace.system("Be brief")
    for text, path, calls in (("Add a coupon field to the checkout form", "cart.ts", 8), *requests):
        trace.user(text)
        for _ in range(calls):
            did(trace, "Write", file_path=path, content="x")
    return trace.outcomes()


NEW = ("Translate the newsletter template into Polish", "mail.html", 9)


def test_a_new_request_is_a_new_task_of_the_same_family():
    [alone], (first, second) = conversation(), conversation(NEW, ("commit", "log", 1))
    assert (first, second.family) == (alone, alone.family)
    assert (second.task_id, second.goal, len(second.lineage)) == ("s-2", NEW[0], 10)
    assert [entry.text for entry in second.transcript if entry.role != "call"] == [
        *("Be brief", NEW[0], "commit")
    ]
    later = conversation(NEW, ("Rotate nightly backups after thirty days", "cron", 12))
    assert [outcome.task_id for outcome in later] == ["s", "s-2", "s-3"]
    assert len(conversation(NEW, reward=1)) == 1


@pytest.mark.parametrize(
    "request_",
    [
        ("commit", "log", 20),
        ("Falta la nota de versión en changes", "changes/a.md", 4),
        ("We always document settings under the wiki folder", "wiki/a.md", 20),
        ("Validate the coupon field on the checkout server", "api.ts", 20),
        ("Translate the newsletter template into Polish", "cart.ts", 20),
    ],
)
def test_a_remark_or_related_work_stays_in_its_task(request_):
    assert len(conversation(request_)) == 1
