import asyncio
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from evolution_workers import Client
from evolution_workers.client.recorder import Task
from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.fleet.intake import Receiver
from evolution_workers.testing import FakeClient, ServedLesson

LESSON = ServedLesson(id="le-1", skill_name="one", failure_mode="It fails", recommendation="Look")
TOOLS = ["get_order", "get_balance", "refund_order", "water_plants"]


@pytest.fixture
def fake():
    return FakeClient({"one": "First.", "two": "Second."}, [LESSON])


def refund_order(order_id, amount):
    if amount > 60:
        raise ValueError(f"amount {amount} exceeds the refundable balance")
    return "a receipt"


def test_the_whole_loop(any_workspace):
    client = Client(any_workspace.path, **any_workspace.overrides)

    def work(number):
        with client.task(f"Refund order {number}") as task:
            known = task.recall(TOOLS)
            for skill in known.skills:
                task.activate(skill.name)
            task.record("get_order", {"order_id": number})
            if known:
                task.record("get_balance", {"order_id": number})
            try:
                task.tool(refund_order)(number, 60 if known else 80)
                task.succeed()
            except ValueError:
                task.fail()
        with any_workspace.context() as context:
            Receiver(context).empty_spool()
        any_workspace.learn()
        return task

    assert not any(work(number).lessons for number in range(3))
    assert not client.recall("Water the plants", TOOLS)
    served = [work(number) for number in range(3, 6)]
    assert all(len(task.lessons) == 1 and not task.skills for task in served)
    last = work(6)
    skill = last.skills["refund-order"]
    assert "get_balance" in skill.document and skill.text.count("refundable balance") == 1
    assert [lesson.id for lesson in client.frozen_lessons(last.id)] == [*last.lessons]
    [episode] = any_workspace.rows("episodes", task=last.id)
    assert (episode.skill, episode.skill_digest) == (skill.name, skill.digest)


def test_attribution_needs_no_bookkeeping_and_no_value_is_in_the_lineage(fake):
    with fake.task("Refund it", "t1", family="f") as task:
        assert "Look" in task.activate("one").text
        assert task.activate("two") and task.activate("one")
        assert task.activate("three").refused and task.activate("two", "primary").refused
        with pytest.raises(ValueError):
            task.tool(refund_order)("kumquat", 80)
        assert task.tool(refund_order)("kumquat", amount=60) == "a receipt"
        task.succeed()
    [outcome] = fake.published
    assert (outcome.task_id, outcome.family, outcome.verification) == ("t1", "f", "verified")
    assert [a.role for a in outcome.skill_activations] == ["primary", "supporting"]
    assert outcome.lesson_ids == ["le-1"]
    assert [(i.errored, i.changed_keys) for i in outcome.lineage] == [
        (True, []),
        (False, ["amount"]),
    ]
    names = outcome.model_dump_json(exclude={"transcript"})
    assert not any(value in names for value in ("kumquat", "receipt", "amount 80"))


def test_without_a_verdict_the_outcome_is_inferred(fake):
    with fake.task("Push it") as task:
        task.record("bash", {"command": "git push origin main"}, "fatal: rejected")
        task.correct("No, pull first")
    [outcome] = fake.published
    assert (outcome.verification, outcome.final_verdict) == ("inferred", "failure")
    assert outcome.lineage[0].action_semantics == "git push"
    assert outcome.corrections == ["No, pull first"]


def test_an_exception_is_recorded_once_and_raised_on(fake):
    with pytest.raises(ValueError), fake.task("Refund") as task, task.call("refund_order"):
        refund_order(1, 80)
    with pytest.raises(LookupError), fake.task("Refund") as task:
        task.record("get_order")
        task.succeed()
        raise LookupError("no basket 4711")
    for outcome, cause in zip(fake.published, ["refundable", "no basket"], strict=True):
        [item] = outcome.lineage
        assert outcome.final_verdict == "failure" and cause in item.reason
    assert "4711" not in item.reason


def test_an_interrupted_task_is_no_evidence(fake):
    with pytest.raises(KeyboardInterrupt), fake.task("Refund") as task:
        task.record("get_order")
        raise KeyboardInterrupt
    assert fake.published[0].final_verdict == "inconclusive"


def test_async_tools_are_noted_in_the_order_of_their_calls(fake):
    async def wait_for(seconds):
        await asyncio.sleep(seconds)

    async def agent():
        async with fake.task("Wait") as task:
            await asyncio.gather(task.tool(wait_for, "slow")(0.01), task.tool(wait_for)(0))

    asyncio.run(agent())
    assert [item.action_semantics for item in fake.published[0].lineage] == ["slow", "wait_for"]


def test_no_argument_output_or_field_breaks_the_agent(fake):
    class Touchy:
        def __repr__(self):
            raise RuntimeError

    with fake.task(None) as task:
        task.record("look", {"at": Touchy()}, {"error": Touchy()})
    assert task.result
    with fake.task("Refund", score=7) as task:
        pass
    assert task.result.refused and "score" in task.result.error


def test_the_double_can_be_down_and_takes_feedback(fake):
    assert fake.feedback("1", True).refused
    fake.down = True
    assert not fake.recall("x") and not fake.catalog() and not fake.activate_skill("one").refused
    assert fake.publish({"task_id": "1", "goal": "g"}) and fake.feedback("1", False)
    assert fake.verdicts == {"1": False}


def test_the_example_agent_learns(workspace):
    example = Path(__file__).parents[2] / "examples" / "agent.py"
    lines = subprocess.check_output(
        [sys.executable, example, workspace.path], text=True, timeout=150
    ).splitlines()
    assert ["failed" in line for line in lines[:7]] == [True] * 3 + [False] * 4
    assert "refund-order" in lines[6]


def test_a_recorded_task_has_a_transcript():
    class Keeping:
        def publish_from(self, source, task_ref):
            self.outcome = parse_outcome(source.build(task_ref))

    client = Keeping()
    with Task(client, "Refund it", "t1", {}) as task:
        task.say("system", "Be brief")
        task.record("refund", {"on": date(2031, 4, 5), "by": client}, {"paid": 60})
        task.say("user", "No, use the other card")
    assert [(e.role, e.text, e.arguments) for e in client.outcome.transcript] == [
        ("user", "Refund it", {}),
        ("system", "Be brief", {}),
        ("call", '{"paid": 60}', {"on": "2031-04-05", "by": "<Keeping>"}),
        ("user", "No, use the other card", {}),
    ]
    assert client.outcome.corrections == ["No, use the other card"]
