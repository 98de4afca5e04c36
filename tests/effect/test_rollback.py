import json
import random

import pytest

from benchmarks.rollback import rolled_back_at
from evolution_workers.contracts.ids import digest
from evolution_workers.control import undo
from evolution_workers.learning.effect import Record, canary_verdict, rate_interval
from evolution_workers.serving.activation import activate
from evolution_workers.skills import revisions
from evolution_workers.views import effect
from tests.support.outcomes import call, failure, failures, mended, outcome, success, successes


def test_a_fall_is_caught_soon_and_an_equal_revision_is_left_alone():
    rng = random.Random(6)
    assert sum(bool(rolled_back_at(rng, 0.8, 0.4, 50)) for _ in range(200)) >= 190
    assert sum(bool(rolled_back_at(rng, 0.8, 0.8, 1000)) for _ in range(200)) < 4


def test_an_interval_is_wilsons():
    assert rate_interval(Record(8, 10)) == pytest.approx((0.490, 0.943), abs=0.001)


def test_a_canary_needs_evidence_either_way():
    assert canary_verdict(Record(160, 200), Record(9, 10), last_look=False) == ""
    assert canary_verdict(Record(160, 200), Record(85, 100), last_look=False) == "win"
    assert canary_verdict(Record(160, 200), Record(10, 30), last_look=False) == "lose"


def digest_of(workspace, name="orders"):
    return digest(workspace.skill_file(name).read_bytes())


def lost(count, start=0, **fields):
    """Failures that say nothing, so that they make no Lesson."""
    return [
        outcome(f"x{n}", "failure", [call("get_order")], **fields)
        for n in range(start, start + count)
    ]


def improved(workspace):
    original = workspace.write_skill("orders").read_bytes()
    workspace.learn(successes(60, skill="orders", digest=digest(original)))
    assert workspace.skill_file("orders").read_bytes() != original
    return original, {"skill": "orders", "digest": digest_of(workspace)}


def test_a_harmful_revision_is_rolled_back_and_does_not_return(any_workspace):
    original, served = improved(any_workspace)
    done = any_workspace.evolve("run", any_workspace.write_outcomes(failures(60, **served)))
    assert any_workspace.skill_file("orders").read_bytes() == original
    assert "0 of 60 tasks succeeded with it, against 60 of 60" in done.stdout
    [event] = any_workspace.rows("events", name="rolled_back")
    assert "0 of 60" in event.detail
    any_workspace.learn(successes(10, start=60, skill="orders", digest=digest(original)))
    assert any_workspace.skill_file("orders").read_bytes() == original


@pytest.mark.parametrize(
    "fields",
    [{"family": "one"}, {"verification": "inferred"}, {"error": "HTTP 503 Service Unavailable"}],
)
def test_retries_guesses_and_outages_roll_nothing_back(workspace, fields):
    _, served = improved(workspace)
    workspace.learn(failures(60, **served, **fields))
    assert digest_of(workspace) == served["digest"]


def test_a_pin_or_the_setting_keeps_a_revision(workspace):
    _, served = improved(workspace)
    workspace.set(auto_rollback=False).learn(lost(30, **served))
    with workspace.set(auto_rollback=True).context() as context:
        undo.pin(context, "", "orders", "tester", True)
    workspace.learn(lost(30, start=30, **served))
    assert digest_of(workspace) == served["digest"]


def test_a_new_skill_is_compared_with_its_workflow_without_it(workspace):
    workspace.learn(successes(30), lost(30, goal="Water the plants"))
    served = {"skill": "refund-order", "digest": digest_of(workspace, "refund-order")}
    workspace.learn(lost(15, start=30, **served))
    assert workspace.skill_names() == []


def test_effect_shows_both_sides_and_admits_too_little_evidence(any_workspace):
    _, served = improved(any_workspace)
    assert "not enough evidence" in any_workspace.evolve("effect").stdout
    any_workspace.learn(successes(18, start=60, **served))
    [row] = json.loads(any_workspace.evolve("effect", "orders", "--json").stdout)
    [revision] = row["revisions"]
    assert (revision["before"]["success"]["tasks"], revision["after"]["success"]["tasks"]) == (
        60,
        18,
    )
    assert (revision["verdict"], revision["after"]["tool_calls"]) == ("no clear difference", 3)
    assert "not an experiment" in " ".join(any_workspace.evolve("effect").stdout.split())


def test_effect_shows_how_often_a_lessons_failure_recurs(workspace):
    workspace.learn(failures(15), successes(5), successes(9, start=5, tools=("ship_order",)))
    given = {"lesson_ids": [workspace.lessons()[0]["id"]], "completed_at": "2026-01-01"}
    workspace.learn(failure("again", **given), successes(29, start=20, **given))
    with workspace.context() as context, context.ledger.read() as db:
        [lesson] = [x for row in effect.effects(db, None) for x in row["lessons"]]
    counts = [(lesson[side]["count"], lesson[side]["tasks"]) for side in ("before", "after")]
    assert (counts, lesson["verdict"]) == ([(15, 20), (1, 30)], "clearly better")


@pytest.mark.parametrize("helps", [True, False])
def test_a_canary_is_served_to_a_stable_share_and_decided_by_its_results(workspace, helps):
    original = workspace.write_skill("orders").read_bytes()
    workspace.set(canary_share=0.3).learn(successes(3, skill="orders", digest=digest(original)))
    assert workspace.skill_file("orders").read_bytes() == original
    with workspace.context() as context:
        given, again = (
            [activate(context, "", "orders", task_id=f"t{n}").digest for n in range(200)]
            for _ in "12"
        )
    tried = [each != digest(original) for each in given]
    assert given == again and 40 < sum(tried) < 80
    workspace.learn(
        [
            success(f"t{n}", skill="orders", digest=given[n])
            | ({"final_verdict": "failure"} if tried[n] and not helps else {})
            for n in range(200)
        ]
    )
    assert (digest_of(workspace) in given, digest_of(workspace) != digest(original)) == (
        True,
        helps,
    )
    assert workspace.rows("revisions", number=1)[0].status == ("live" if helps else "withdrawn")
    assert workspace.rows("skills")[0].canary == 0


LONG = (
    "find_customer",
    "get_order",
    "search_notes",
    "list_payments",
    "refund_order",
    "verify_order",
)


def steps(workspace):
    with workspace.context() as context, context.ledger.read() as db:
        return [
            step.split("`")[1] for step in revisions.base_of(db, "", "orders").sections[0].steps
        ]


def test_a_clearly_shorter_path_repairs_the_section_but_keeps_its_check(workspace):
    workspace.write_skill("orders")
    workspace.learn(successes(20, skill="orders", tools=LONG))
    short = {"skill": "orders", "tools": ("get_order", "refund_order")}
    workspace.learn(successes(2, start=20, **short))
    assert steps(workspace) == [*LONG]
    workspace.learn(successes(1, start=22, **short))
    assert steps(workspace) == ["get_order", "refund_order", "verify_order"]
    workspace.learn(
        successes(2, start=23, skill="orders", tools=("get_order", "refund_order", "verify_order"))
    )
    assert "search_notes" not in steps(workspace)


@pytest.mark.parametrize(
    "trouble",
    [
        lambda n: mended(n, skill="orders"),
        lambda n: success(n, corrections=["No, refund to the original card"], skill="orders"),
    ],
)
def test_a_recurring_error_or_correction_proposes_a_pitfall(workspace, trouble):
    workspace.write_skill("orders")
    workspace.learn(successes(3, skill="orders"))
    workspace.learn([*map(trouble, "abc")])
    for lesson in workspace.lessons("pending_approval"):  # it quotes an end user
        assert workspace.evolve("approve", lesson["id"]).returncode == 0
    workspace.learn()
    [held] = workspace.rows("revisions", status="pending_approval")
    assert (held.repair, len(held.sections[0].pitfalls)) == ("a recurring failure", 1)
    workspace.learn(successes(3, start=3, skill="orders"))
    assert workspace.rows("revisions", status="live")[0].id == held.id


def test_a_split_is_suggested_and_never_made(workspace):
    workspace.write_skill("orders")
    workspace.learn(
        successes(3, skill="orders"),
        successes(3, start=3, skill="orders", tools=("get_plant", "water_plant")),
    )
    assert "Consider splitting" in workspace.evolve("effect", "orders").stdout
    assert workspace.skill_names() == ["orders"]


@pytest.mark.parametrize("named", ["the harmful one", "its successor"])
def test_a_small_change_does_not_shelter_a_harmful_revision(workspace, named):
    original, served = improved(workspace)
    workspace.learn(successes(3, start=60, tools=("get_order", "ship_order"), **served))
    assert digest_of(workspace) != served["digest"]
    if named == "its successor":
        served["digest"] = digest_of(workspace)
    workspace.learn(lost(60, **served))
    assert workspace.skill_file("orders").read_bytes() == original


def test_a_revision_that_mends_its_parents_harm_stays(workspace):
    _, served = improved(workspace)
    workspace.learn(successes(3, start=60, tools=("get_order", "ship_order"), **served))
    mended = served | {"digest": digest_of(workspace)}
    workspace.learn(successes(20, start=70, **mended), lost(60, **served))
    assert digest_of(workspace) == mended["digest"]
