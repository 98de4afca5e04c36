import json
import os

import pytest
from click.testing import CliRunner

from evolution_workers import traces
from evolution_workers.cli.learn import run
from evolution_workers.fleet import local_run, read_files
from tests.support.outcomes import success
from tests.support.sessions import session, write_session


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        write_session(tmp_path / "private-folder", name)
    return tmp_path / "private-folder"


def read_anew(workspace, folder):
    """What one more run reads: its tasks' ids, and where it rejected something."""
    with workspace.context() as context:
        memory = read_files.load(context)
        items = [*traces.read([folder], memory=memory)]
        local_run.take_in(context, (item for item in items if hasattr(item, "task_id")))
        read_files.save(context, memory)
    return [getattr(item, "task_id", None) or item.where for item in items]


def test_a_second_run_opens_no_file_and_keeps_no_path(workspace, folder):
    assert "2 new episodes" in workspace.evolve("run", folder).stdout
    status = (file := folder / "a.jsonl").stat()
    file.write_text("?" * status.st_size)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    done = workspace.evolve("run", folder)
    assert (done.stdout.splitlines()[0], done.stderr) == ("Skipped 2 unchanged files.", "")
    stored = b"".join(path.read_bytes() for path in workspace.settings.home.glob("ledger*"))
    assert b"private-folder" not in stored and b"/home/ann" not in stored


def test_a_file_is_read_again_when_it_or_a_subagents_file_grows(workspace, folder):
    assert read_anew(workspace, folder) == ["a", "b"]
    with (folder / "b.jsonl").open("a") as file:
        file.write(session("b", "/home/ann/shop", day=2))
    assert read_anew(workspace, folder) == ["b"]
    (subagents := folder / "a" / "subagents").mkdir(parents=True)
    (subagents / "agent-1.jsonl").write_text(session("a", "/home/ann/shop", isSidechain=True))
    assert read_anew(workspace, folder) == ["a"]
    assert read_anew(workspace, folder) == []


def test_other_evidence_reads_everything_again(workspace, folder):
    read_anew(workspace.set(evidence="names"), folder)
    assert read_anew(workspace.set(evidence="transcript"), folder) == ["a", "b"]


def test_a_file_with_a_rejected_record_is_reported_every_time(workspace, folder):
    (bad := folder / "c.jsonl").write_text(json.dumps(success("c")) + '\n{"task_id": "d"}\n')
    read_anew(workspace, folder)
    assert read_anew(workspace, folder) == ["c", f"{bad}:2"]


def test_a_run_that_is_interrupted_remembers_nothing_that_it_did_not_store(
    workspace, folder, monkeypatch
):
    def interrupted(context, outcomes):
        assert len([*outcomes]) == 2
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(local_run, "take_in", interrupted)
        done = CliRunner().invoke(run, [str(folder), "--workspace", str(workspace.path)])
    assert done.exit_code == 130
    assert read_anew(workspace, folder) == ["a", "b"]


def test_a_trial_is_read_again_when_its_verdict_comes(workspace, tmp_path):
    steps = [{"source": "user", "message": "Sort the file"}]
    (trial := tmp_path / "trial" / "agent").mkdir(parents=True)
    (trial / "trajectory.json").write_text(
        json.dumps({"schema_version": "ATIF-v1.4", "steps": steps})
    )
    (trial.parent / "verifier").mkdir()
    assert [len(read_anew(workspace, trial.parent)) for _ in range(2)] == [1, 0]
    (trial.parent / "verifier" / "reward.txt").write_text("1")
    assert len(read_anew(workspace, trial.parent)) == 1
