"""A workflow is not taught if the tasks that followed it mostly failed."""

import random

import pytest

from tests.support.outcomes import REFUND, call, mended, outcome, success, successes

FIGURES = "4 of the 7 tasks that followed its steps failed"


def losses(count, start=0, tools=REFUND, error=None, **fields):
    """Tasks that made these calls and failed, with no word of why unless the last call erred."""
    lineage = [*map(call, tools[:-1]), call(tools[-1], error)]
    return [outcome(f"f{n}", "failure", lineage, **fields) for n in range(start, start + count)]


def waiting(workspace):
    return [
        gate.reason
        for revision in workspace.rows("revisions", status="pending_approval")
        for gate in revision.gates
        if gate.verdict != "pass"
    ]


def act(workspace, *words):
    done = workspace.evolve(*words)
    assert done.returncode == 0, done.stderr
    workspace.learn()


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_does_not_matter(workspace, seed):
    tasks = [*successes(3), *losses(4)]
    random.Random(seed).shuffle(tasks)
    for task in tasks:
        workspace.learn(task)
    assert (workspace.skill_names(), waiting(workspace)) == ([], [FIGURES])


def test_later_failures_withdraw_it_and_later_successes_bring_it_back(any_workspace):
    any_workspace.learn(successes(3), losses(3))
    assert any_workspace.skill_names() == ["refund-order"]
    any_workspace.learn(losses(1, start=3))
    assert (any_workspace.skill_names(), waiting(any_workspace)) == ([], [FIGURES])
    any_workspace.learn(successes(1, start=3))
    assert (any_workspace.skill_names(), waiting(any_workspace)) == (["refund-order"], [])


def test_failures_count_against_a_models_prose_though_few_are_reflected_on(workspace, model):
    workspace.use_model(model).learn(successes(3))
    model.respond = lambda _: {}
    workspace.learn(losses(30))
    assert workspace.skill_names() == []
    assert waiting(workspace) == ["30 of the 33 tasks that followed its steps failed"]


def test_a_family_counts_once_by_its_share_of_failed_trials(workspace):
    workspace.learn(successes(3), losses(20, family="hard"))
    assert workspace.skill_names() == ["refund-order"]
    workspace.learn(losses(3, start=20, family="s0"))
    assert workspace.skill_names() == ["refund-order"]
    workspace.learn(losses(1, start=30, family="s1"))
    assert waiting(workspace) == ["2.2 of the 4 tasks that followed its steps failed"]


@pytest.mark.parametrize(
    "others",
    [
        losses(9, tools=("get_order", "refund_order")),
        losses(9, tools=("get_order", "refund_order", "check_policy")),
        losses(9, tools=(*REFUND, "send_mail"), error="the address is unknown"),
        losses(9, error="HTTP 503 Service Unavailable"),
        losses(9, verification="inferred"),
        losses(9, project="elsewhere"),
        losses(9, skill="returns"),
    ],
    ids=["lacks-a-step", "checks-late", "other-work", "outage", "inferred", "project", "skill"],
)
def test_failures_that_are_not_the_workflows_do_not_count(workspace, others):
    workspace.learn(successes(3), others)
    assert workspace.skill_names() == ["refund-order"]


def test_a_pitfall_excuses_only_the_failures_that_it_explains(workspace):
    workspace.learn([mended(f"f{n}") for n in range(9)])
    workspace.learn(successes(3))
    workspace.learn([mended(f"f{n}") for n in range(9, 18)])
    assert "refundable balance" in workspace.skill_file().read_text()
    assert not workspace.rows("events", name="candidate_retracted")
    workspace.learn(losses(4, start=20))
    assert (workspace.skill_names(), waiting(workspace)) == ([], [FIGURES])


def test_replacing_feedback_and_forgetting_adjust_the_figures(workspace):
    workspace.learn(successes(3), losses(4))
    workspace.learn(losses(1)[0] | {"final_verdict": "inconclusive"})
    assert workspace.skill_names() == ["refund-order"]
    workspace.learn(success("late"), losses(1, start=4))
    act(workspace, "feedback", "late", "--bad")
    assert waiting(workspace) == ["5 of the 8 tasks that followed its steps failed"]
    act(workspace, "forget", "late", "--yes")
    assert waiting(workspace) == [FIGURES]
    act(workspace, "forget", "f4", "--yes")
    assert (workspace.skill_names(), len(workspace.rows("trials"))) == (["refund-order"], 6)


def test_an_approval_stands_until_new_tasks_mostly_fail(workspace):
    workspace.learn(successes(3), losses(4))
    [revision] = workspace.rows("revisions")
    act(workspace, "approve", revision.id)
    workspace.learn(losses(2, start=4))
    assert workspace.skill_names() == ["refund-order"]
    workspace.learn(losses(1, start=6))
    assert waiting(workspace) == ["3 of the 3 tasks that followed its steps failed"]


def test_without_auto_rollback_a_live_skill_stays(workspace):
    workspace.set(auto_rollback=False).learn(successes(3))
    workspace.learn(losses(9))
    assert workspace.skill_names() == ["refund-order"]


def test_a_persons_skill_loses_only_our_section_and_a_pin_keeps_it(workspace):
    original = workspace.write_skill("orders").read_bytes()
    workspace.learn(successes(3, skill="orders"))
    act(workspace, "pin", "orders")
    workspace.learn(losses(4, skill="orders"))
    assert b"`refund_order`" in workspace.skill_file("orders").read_bytes()
    act(workspace, "pin", "orders", "--off")
    workspace.learn(losses(1, start=4, skill="orders"))
    assert workspace.skill_file("orders").read_bytes() == original
