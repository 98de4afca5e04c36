import json
import subprocess
import sys
import time

import pytest

from evolution_workers.fleet import hook
from evolution_workers.library.export import locked
from tests.support.servers import free_port

SECRET = "ghp" + "_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def transcript(tmp_path):
    call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "git push"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "rejected", "is_error": True}
    turns = [("user", f"Push it with {SECRET}"), ("assistant", [call]), ("user", [result])]
    lines = [
        {"type": role, "sessionId": "s1", "message": {"role": role, "content": content}}
        for role, content in turns
    ]
    path = tmp_path / "s1.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def event(transcript):
    fields = {"session_id": "s1", "hook_event_name": "SessionEnd", "reason": "other"}
    return json.dumps(fields | {"transcript_path": str(transcript)})


def notes(workspace):
    return list(workspace.path.glob(".evolution/hook/*"))


def spooled(workspace):
    return [json.loads(path.read_text()) for path in workspace.path.glob(".evolution/spool/*.json")]


def test_the_printed_hook_spools_a_redacted_session_with_the_server_down(workspace, transcript):
    workspace.set(server_url=f"http://127.0.0.1:{free_port()}", tenancy="app")
    settings = json.loads(workspace.evolve("hook", "--print-settings", "--app", "a b").stdout)
    [[entry]] = (group["hooks"] for group in settings["hooks"]["SessionEnd"])
    done = subprocess.run(
        ["sh", "-c", entry["command"]],
        input=event(transcript).encode(),
        env=workspace.environment,
        capture_output=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    while notes(workspace):
        time.sleep(0.05)
    [outcome] = spooled(workspace)
    assert (outcome["task_id"], outcome["app"]) == ("s1", "a b")
    assert outcome["lineage"][0]["action_semantics"] == "git push"
    kept = (path.read_text() for path in workspace.path.rglob("*") if path.is_file())
    assert not any(SECRET in text for text in kept)


def test_the_hook_waits_for_no_reader_and_loads_nothing_heavy(workspace, transcript):
    folder = workspace.settings.make_home() / hook.FOLDER
    folder.mkdir()
    with locked(folder):  # which holds up the reader
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *workspace.command("hook")],
            input=event(transcript),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert len(notes(workspace)) == 1
    assert "click" in done.stderr
    assert not any(name in done.stderr for name in ("pydantic", "sqlalchemy", "redis"))
    while notes(workspace):
        time.sleep(0.05)


@pytest.mark.parametrize("text", ["", "[]", '{"transcript_path": null}', event("/no/such/file")])
def test_a_bad_event_never_disturbs_the_agent(workspace, text):
    done = workspace.evolve("hook", input=text)
    assert (done.returncode, done.stdout) == (0, "")
    assert "Traceback" not in done.stderr
    assert not notes(workspace)


def test_a_note_stays_until_its_outcome_is_safe(workspace, transcript):
    hook.note(workspace.path, transcript, {"app": None, "user": None})
    hook.note(workspace.path, transcript.with_name("gone.jsonl"), {"app": None, "user": None})
    [complaint] = hook.deliver(workspace.path, lambda outcome: False)
    assert "gone" in complaint and len(notes(workspace)) == 1

    assert hook.collect(workspace.settings) == []
    [outcome] = spooled(workspace)
    assert SECRET not in outcome["goal"] and not notes(workspace)
