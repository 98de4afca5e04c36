"""What a Skill says, from plain values."""

import random

import pytest

from evolution_workers.contracts.records import Lesson, Vote
from evolution_workers.learning import gates, pitfalls
from evolution_workers.learning.consensus import Success, agree


def did(*tools, **fields):
    lists = dict.fromkeys(("preconditions", "verification_checkpoints", "recovery_guidance"), ())
    lists |= {"applicability_boundaries": (), "steps": [f"Call `{tool}`" for tool in tools]}
    names = {"skill_name": "ship", "workflow_key": "ship", "description": "Use to ship."}
    return Success(**names, lists=lists, tools=[*tools], **fields)


BY_MAIL, BY_NAME = did("find_by_mail", "get_box", "ship"), did("find_by_name", "get_box", "ship")


@pytest.mark.parametrize("seed", range(20))
def test_alternatives_are_one_step_in_any_order_and_proportion(seed):
    rng = random.Random(seed)
    votes = [BY_MAIL] * rng.randint(2, 20) + [BY_NAME] * rng.randint(2, 20)
    rng.shuffle(votes)
    either = "Call `find_by_mail` or `find_by_name`"
    assert agree("ship", votes).steps == [either, "Call `get_box`", "Call `ship`"]


@pytest.mark.parametrize(
    "votes",
    [
        [BY_MAIL] * 3 + [did("get_box", "find_by_name", "ship")] * 3,
        [BY_MAIL] * 3 + [did("check_stock", "get_box", "ship")] * 3,
        [BY_MAIL] * 3 + [BY_NAME] * 3 + [did("get_box", "ship")] * 3,
        [BY_MAIL] * 2 + [BY_NAME, did("find_by_zip", "get_box", "ship")],
        [did("find_by_mail", "find_by_name", "get_box", "ship"), did("get_box", "ship")] * 3,
    ],
    ids=["other-place", "other-role", "optional", "seen-once", "together"],
)
def test_calls_that_are_no_alternatives_need_a_majority_each(votes):
    assert agree("ship", votes).steps == ["Call `get_box`", "Call `ship`"]


def lesson(recommendation="Weigh it first.", **details):
    places = dict.fromkeys(("id", "tenant", "cluster", "skill", "workflow_key"), "")
    return Lesson(
        **places,
        applies_when=[],
        does_not_apply_when=[],
        failure_mode="It is too heavy.",
        recommendation=recommendation,
        status="active",
        reflector="miner",
        activated_at=2,
        details=details,
    )


@pytest.mark.parametrize(
    ("details", "verdict"),
    [
        ({}, "hold"),
        ({"kind": "fix", "advises": []}, "hold"),
        ({"kind": "fix", "advises": ["weigh"]}, "pass"),
        ({"kind": "fix", "advises": ["weigh_again"]}, "hold"),
        ({"kind": "fix", "advises": ["weigh", "measure"]}, "hold"),
        ({"kind": "convention", "advises": ["make label SIZE=<size>"]}, "pass"),
        ({"kind": "command", "advises": ["make box"]}, "pass"),
        ({"kind": "error"}, "pass"),
    ],
)
def test_earlier_successes_lift_a_block_if_they_did_what_the_lesson_says(details, verdict):
    keys = dict.fromkeys(("target", "episode", "tenant", "family"), "")
    votes = [Vote(**keys, reflected=True, verified=True, completed_at=1)] * 3
    successes = [did("weigh", "make label", "ship")] * 3
    assert gates.lessons([lesson(**details)], votes, successes, 3).verdict == verdict


def test_pitfalls_are_remedies_and_then_bare_errors_but_never_commands():
    active = [
        lesson("Run `make box`.", kind="command"),
        lesson("`ship` may say it is full.", kind="error"),
        lesson("Seal it first.", kind="fix"),
        lesson(),
    ]
    assert pitfalls.of(active) == [
        "Seal it first.",
        "It is too heavy. Weigh it first.",
        "`ship` may say it is full.",
    ]
