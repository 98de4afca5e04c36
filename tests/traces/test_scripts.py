"""Which command of a script failed."""

import random

import pytest

from evolution_workers.safety import error_line
from evolution_workers.traces import Trace

MARKS = {"succeeded": "+", "failed": "!", None: "?"}


def run(script, output, failed=False, then=None):
    """The first script's entries. `then` is a script that later worked."""
    trace = Trace("test", goal="Ship it")
    trace.result(trace.call("Bash", {"command": script}), output, failed)
    if then:
        trace.result(trace.call("Bash", {"command": then}), "done", False)
    outcome = trace.outcome()
    calls = outcome.transcript[1:]
    assert [e.status for e in calls] == [item.execution_status for item in outcome.lineage]
    ends = [at for at, entry in enumerate(calls) if at and not entry.joined]
    return calls[: ends[0]] if ends else calls


def marks(*given, **more):
    return "".join(MARKS[entry.status] for entry in run(*given, **more))


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        ("roll out v2; roll status", "roll: E77 frozen\nnothing pending", "!+"),
        ("git add . && git push; git status -s", "push denied by rule 4\n M a", "+!+"),
        ("cargo build 2>&1 | tail", "error[E0425]: cannot find value `x`", "!"),
        ("cargo build | tail && cargo doc", "error: no manifest\ngenerated", "!+"),
        ("roll out && roll announce; ls", "roll: error: frozen\na.txt", "!+"),
        ("lint a || lint b; ls", "clean\na.txt", "++"),
        ("seed; echo code=$?; seed --all", "nothing there\ncode=3\nok", "!++"),
        ("pack; echo ---; unpack; ls", "packed\n---\nKeyError: 'x'\na.txt", "++!+"),
        ("rg x; ls", "zsh: command not found: rg\na.txt", "!+"),
        # Displayed text is no error.
        ("cat app.log; ls", "error: disk full\nTraceback (most recent call last):", "++"),
        ("roll out --help | head", "usage: roll\nerror: printed if it fails", "+"),
        ("bun test | tail", "error: expected in this test\n 4 pass\n 0 fail", "+"),
        ("git commit -m 'Fix error: x'; ls", "[main 1a2b3c4] Fix error: x\na.txt", "++"),
        ("tsc | tail", "Found 0 errors.", "+"),
        # In doubt, nothing has succeeded.
        ("roll out; cat app.log", "error: disk full", "?+"),
        ("roll out; ls", "the target is missing\na.txt", "?+"),
        ("roll out 2>/dev/null; ls", "a.txt", "?+"),
        ("make | grep done", "", "?"),
        ("pip install x | tail -1", "hint: See the manual", "?"),
        ("serve & sleep 1", "", "?+"),
        ("probe && echo UP || echo DOWN", "DOWN", "??+"),
        ("grep -q x list || echo x >> list; ls", "list", "??+"),
        ("make", "Command running in background with ID: b1", "?"),
    ],
)
def test_under_exit_code_0(script, output, expected):
    assert marks(script, output) == expected


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        ("set -e; cd gone; make", "bash: line 1: cd: gone: No such file or directory", "+!"),
        ("git add a && git commit -m x && git log", "the hook says no", "+!"),
        ("git add a && git commit -m x", "fatal: pathspec 'a' did not match any files", "!"),
        ("npm run lint && npm run docs", 'Found 3 errors.\nerror: script "lint" exited', "!"),
        ("npm test && npm run docs", "error: logged\n3 passed\ndocs: 2 links are broken", "+!"),
        ("git fetch && git rebase main", "From x\nerror: could not apply\nhint: Resolve it", "+!"),
        ("one && two", "it broke\nbadly", "?!"),
        ("make; grep x log", "built", "+?"),
        ("grep x log", "", "?"),
    ],
)
def test_under_a_failing_exit_code(script, output, expected):
    assert marks(script, f"Exit code 1\n{output}", failed=True) == expected


def test_what_the_agent_tries_again_is_evidence():
    assert marks("roll out; ls", "roll: zone is draining\na.txt") == "++"
    assert marks("roll out; ls", "roll: zone is draining\na.txt", then="roll out -z 2") == "!+"
    assert marks("one && two", "it broke", failed=True) == "!"
    assert marks("one && two", "it broke", failed=True, then="two --fix") == "+!"
    assert marks("roll out", "Error: frozen", then="roll out --force") == "!"


def test_without_an_exit_code_the_last_command_is_not_taken_on_trust():
    assert marks("git push", "push rejected by rule 4", failed=None) == "!"
    assert marks("git push", "Exit code: 0\nOutput:\npush rejected: no", failed=None) == "+"


def test_one_output_holds_the_errors_of_several_commands():
    output = "mill: error: no grain\nmade 3\nmake: *** [bake] Error 2\n M a"
    entries = run("mill start; count; make bake 2>&1 | tail -3; git status -s", output)
    assert [(e.command, e.text) for e in entries if e.status == "failed"] == [
        ("mill start", "mill: error: no grain"),
        ("make bake", "make: *** [bake] Error 2"),
    ]
    assert [entry.joined for entry in entries] == [False, True, True, True]


def test_an_error_deep_in_a_long_output_is_kept():
    filler = [f"compiling unit {n}" for n in range(900)]
    output = "\n".join([*filler, "error: linker not configured", *filler])
    [entry] = run("cargo build | cat", output)
    assert (error_line(entry.text), len(entry.text) < 1_100) == (
        "error: linker not configured",
        True,
    )


def test_a_retry_is_compared_with_the_command_that_failed():
    trace = Trace("test", goal="Ship it")
    for script, output in (("cd a; make | tail", "make: *** no rule"), ("make -B", "")):
        trace.result(trace.call("Bash", {"command": script}), output, False)
    assert [item.changed_keys for item in trace.outcome().lineage] == [[], [], ["command"]]


def test_any_script_and_output_can_be_read():
    rng = random.Random(3)
    pieces = [*"\n;|&(){}\"'`>X\ud83d", "git", "echo", "cat", "tee", "if", "fi", "<<X", "&&", "||"]
    pieces += ["$(", "2>&1", "$?"]
    lines = ["git: no", "error: x", "", "OK", "1 failed", "Exit code 1", "0"]
    for _ in range(600):
        script = " ".join(rng.choices(pieces, k=rng.randint(1, 12)))
        output = "\n".join(rng.choices(lines, k=rng.randint(0, 4)))
        entries = run(script, output, rng.choice([None, True, False]))
        assert entries and not entries[0].joined, script
