import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from evolution_workers.cli.main import SECTIONS
from tests.support.outcomes import failure, failures, sensible, success, successes

SHIPPED = {"tools": ("get_order", "ship_order")}


def test_the_summary_says_what_was_learned_and_what_is_one_task_short(workspace):
    given = [*failures(3), *successes(3, **SHIPPED), *failures(2, start=3, error="order is locked")]
    done = workspace.evolve("run", workspace.write_outcomes(given))
    assert (done.returncode, done.stderr) == (0, "")
    learned, short = done.stdout.split("One task short")
    assert "skills/ship-order/SKILL.md" in learned and "Lessons learned (1)" in learned
    assert "order is locked" in short and "Model calls: 0" in short


def test_a_bad_line_is_named_and_the_rest_is_learned(workspace):
    lines = [
        *map(json.dumps, failures(3)),
        '{"task_id": "x"}',
        "{oops",
        json.dumps(success("s", mood=1)),
    ]
    done = workspace.evolve("run", "-", input="\n".join(lines) + "\n")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert ":4: goal" in done.stderr and ":5:" in done.stderr and "mood" in done.stderr
    assert workspace.status()["episodes"] == 4


def test_deferred_work_exits_zero_and_the_printed_command_resumes_it(workspace, model):
    flags = ["--model", "openai:m", "--base-url", model.url, "--max-calls", 2]
    done = workspace.evolve("run", workspace.write_outcomes(failures(3)), *flags)
    assert done.returncode == 0 and "Model calls: 2 of 2" in done.stdout
    command = done.stdout.partition("To go on: evolve ")[2].split()
    assert workspace.evolve(*command).returncode == 0
    assert len(workspace.model_lessons()) == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_is_finished_by_the_next(workspace, model, how):
    asked, released = threading.Event(), threading.Event()

    def hang(call):
        asked.set()
        released.wait(60)
        return sensible(call)

    model.respond = hang
    command = workspace.use_model(model, lease_seconds=600).command(
        "run", workspace.write_outcomes(failures(3))
    )
    with subprocess.Popen(
        command, env=workspace.environment, stderr=subprocess.PIPE, text=True
    ) as run:
        assert asked.wait(60)
        run.send_signal(how)
        assert "Traceback" not in run.communicate(timeout=30)[1]
    released.set()
    workspace.learn()
    assert [lesson["support"] for lesson in workspace.model_lessons()] == [3]


def test_a_dry_run_estimates_and_stores_nothing(workspace, model):
    path = workspace.use_model(model).write_outcomes([*failures(9), *successes(9, **SHIPPED)])
    done = workspace.evolve("run", path, "--dry-run")
    assert "about 3 calls" in done.stdout
    assert (model.requests, list(workspace.path.iterdir())) == ([], [])


def test_converted_outcomes_are_redacted_and_are_the_same_episodes(workspace):
    path = workspace.write_outcomes([failure("t", goal="Write to someone@example.com")])
    converted = workspace.evolve("convert", path).stdout
    assert "example.com" not in converted and len(json.loads(converted)["lineage"]) == 2
    workspace.evolve("run", path)
    assert "0 new episodes, 1 known" in workspace.evolve("run", "-", input=converted).stdout


def test_explain_walks_from_a_skill_a_lesson_and_an_episode(workspace):
    workspace.learn(failures(3, goal="Refund \x1b[31m[bold]this"), successes(3, **SHIPPED))
    lesson = workspace.lessons()[0]["id"]
    assert "effectiveness gate: pass" in workspace.evolve("explain", "ship-order").stdout
    explained = workspace.evolve("explain", lesson[:10]).stdout
    assert explained.count("[bold]this") == 3 and "\x1b" not in explained
    assert lesson in workspace.evolve("explain", "f1").stdout
    missing = workspace.evolve("explain", "nothing")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize(("listing", "count"), [("lessons", 1), ("skills", 1), ("episodes", 6)])
def test_listings_work_empty_and_full(workspace, listing, count):
    assert workspace.evolve(listing).stdout.startswith("No ")
    assert list(workspace.path.iterdir()) == []
    workspace.learn(failures(3), successes(3, **SHIPPED))
    assert len(json.loads(workspace.evolve(listing, "--json").stdout)) == count
    assert "order" in workspace.evolve(listing).stdout


def test_learning_can_be_switched_off(workspace):
    (workspace.path / "evolution.toml").write_text("enabled = false\n")
    assert workspace.evolve("run", workspace.write_outcomes(failures(3))).returncode == 0
    assert workspace.status()["episodes"] == 0


@pytest.mark.parametrize("flags", [["--model", "gpt"], ["--max-calls", "-1"], ["--revisit"]])
def test_wrong_usage_exits_two(workspace, flags):
    done = workspace.evolve("run", *flags)
    assert done.returncode == 2 and flags[0] in done.stderr


def test_help_lists_every_command_and_loads_nothing_heavy():
    script = (
        "import sys; from evolution_workers.cli.main import evolve;"
        "evolve(['--help'], standalone_mode=False);"
        "assert not {'pydantic', 'sqlalchemy', 'celery'} & set(sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"  {name} " in shown for section in SECTIONS.values() for name in section)


def test_the_demo_shows_a_skill_and_a_lesson(tmp_path):
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    shown = subprocess.check_output([sys.executable, demo], cwd=tmp_path, text=True)
    assert "name: update-shipping-address" in shown
    assert "Run `hoist sign <name> <version>` before `hoist push`" in shown
