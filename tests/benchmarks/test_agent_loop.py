import json
import re

import pytest

from benchmarks import agent_loop
from benchmarks.tool_world import MOST_TASKS, NAMES, Job, ToolError, World, generate
from tests.support.model_server import ModelServer

TASKS = 18  # three of each kind, which is the evidence that a Lesson needs
ACTIONS = {job.goal: job.action for jobs in generate(TASKS, 1) for job in jobs}


def heeds_one_lesson(call):
    """Goes straight for the action, whatever the errors say, unless its prompt names one rule."""
    _, task, *later = (message["content"] for message in call.body["messages"])
    action = ACTIONS[task.removeprefix("Task: ")]
    if action == "refund_order" and "must be verified" in call.system and not later:
        return {"tool": "verify_customer"}
    return {"tool": action}


def nameless(goal):
    """Intake masks names. Those of the test tasks' customers are left, to be noticed."""
    return re.sub("|".join([r"\[name-\d+\]", *NAMES[0]]), "NAME", goal)


def test_the_gain_is_what_the_served_lessons_bring(capsys):
    with ModelServer(heeds_one_lesson) as server:
        agent_loop.main(["--base-url", server.url, "--model", "stand-in", "--tasks", str(TASKS)])
    printed = capsys.readouterr().out
    assert "before: 3/18 = 17% (95%: 6% to 39%); per task 1.94 tool errors" in printed
    assert "after: 6/18" in printed
    assert "3 gained, 0 lost, 3 solved both times, 12 neither; sign test p = 0.25" in printed
    assert "refund_order: before 0/3, training 0/3, after 3/3" in printed


def test_test_tasks_are_never_evidence(tmp_path):
    with ModelServer(heeds_one_lesson) as server:
        result = agent_loop.measure(agent_loop.connect(server.url, "stand-in"), tmp_path, TASKS, 1)
    assert not any(attempt.advice for attempt in result.before)
    assert agent_loop.Client(tmp_path).recall("Refund an order", ["refund_order"]).lessons
    agent_loop.evolve(tmp_path, "run")
    episodes = json.loads(agent_loop.evolve(tmp_path, "episodes", "--json"))
    stored = sorted(nameless(episode["goal"]) for episode in episodes)
    assert stored == sorted(nameless(attempt.job.goal) for attempt in result.training)


@pytest.mark.parametrize("seed", range(5))
def test_a_seed_fixes_the_tasks_and_none_comes_twice(seed):
    training, test = generate(MOST_TASKS, seed)
    assert (training, test) == generate(MOST_TASKS, seed) != generate(MOST_TASKS, seed + 1)
    assert len({job.goal for job in training + test}) == 2 * MOST_TASKS


def test_only_the_change_that_was_asked_for_is_a_success():
    world, job = World(), Job("refund_order", "Refund order 1")
    with pytest.raises(ToolError, match="verified"):
        world.call("refund_order", {})
    world.call("verify_customer", {})
    assert not world.solves(job)
    world.call("refund_order", {})
    assert world.solves(job)
    world.call("reset_password", {})
    assert not world.solves(job)


@pytest.mark.parametrize(
    ("gained", "lost", "p"), [(0, 0, 1), (4, 4, 1), (6, 0, 2 / 64), (1, 9, 22 / 1024)]
)
def test_the_sign_test_is_exact_and_two_sided(gained, lost, p):
    assert agent_loop.sign_test(gained, lost) == p
