"""A model reads many episodes in one call: what shares a call, and what is read again."""

import json
from collections import Counter
from functools import partial

import pytest

from evolution_workers import Client
from evolution_workers.contracts.replies import MOST_ITEMS
from tests.support.grouping import items
from tests.support.model_server import Fault, Truncated
from tests.support.outcomes import (
    call,
    failure,
    failures,
    goal_of,
    lesson,
    mended,
    observation,
    outcome,
    sensible,
    successes,
    validation,
)

EXCEEDS = "exceeds the refundable balance"
POLICY = "You work for a shop.\nNever refund an order that has shipped."
WORDS = [a + b for a in "bcdfghklmn" for b in ("olat", "urik", "emop", "anud")]


def unalike(count, start=0, **fields):
    """Failures of which none is a mere repeat."""
    words = WORDS[start : start + count]
    return [failure(w, f"the {w} limit is exceeded", goal=f"Refund {w}", **fields) for w in words]


def talk(task, verdict="failure", tool="refund_order", turns=1, **fields):
    """A task in which nothing raises an error."""
    transcript = [{"role": "system", "text": POLICY}]
    for n in range(turns):
        transcript += [
            {"role": "user", "text": f"Question {n} about {task}. " + "It has shipped. " * turns},
            {"role": "assistant", "text": f"Answer {n}: I will see to it."},
        ]
    transcript.append({"role": "call", "tool": tool, "status": "succeeded", "text": "done"})
    return outcome(task, verdict, [call(tool)], transcript=transcript, **fields)


def readings(model):
    """The episodes of each call that read some."""
    return [[*items(c).values()] for c in model.requests if c.purpose == "assessment"]


def times_read(model):
    return Counter(text.partition("\n")[0] for group in readings(model) for text in group)


def recalled(workspace):
    with Client(workspace.path, **workspace.overrides) as client:
        found = client.recall("Refund an order", ["get_order", "get_balance", "refund_order"])
    return [x.recommendation for x in found.lessons]


def test_the_operators_prompt_is_sent_once(workspace, model):
    workspace.use_model(model).learn([talk(word) for word in WORDS[:6]])
    assert [*map(len, readings(model))] == [6]
    user = model.requests[0].user
    assert user.startswith(f"<operator_prompt>\n{POLICY}\n</operator_prompt>\n")
    assert user.count("Never refund") == 1


def test_a_failed_trial_is_shown_with_a_successful_one_of_its_task(workspace, model):
    workspace.use_model(model).learn(talk("won", "success", "decline_refund", family="a"))
    workspace.learn(talk("lost", family="a"), talk("other", family="b"))
    beside = "a trial of the same task succeeded, using decline_refund"
    shown = {"order lost" in text: beside in text for text in readings(model)[1]}
    assert shown == {True: True, False: False}


@pytest.mark.parametrize("field", ["app", "user", "project"])
def test_tenants_and_projects_never_share_a_call(workspace, model, field):
    def respond(c):
        if c.purpose != "assessment":
            return sensible(c)
        return observation(pattern_summary=f"The {goal_of(c).split()[-1]} refund is too high")

    model.respond, words = respond, ("tulip", "walnut")
    workspace.use_model(model, tenancy="none" if field == "project" else field).learn(
        *(failures(3, 3 * n, goal=f"Refund a {w}", **{field: w}) for n, w in enumerate(words))
    )
    seen = [(c.purpose, *(word for word in words if word in c.user)) for c in model.requests]
    purposes = ("assessment", "synthesis", "validation")
    assert sorted(seen) == [(purpose, word) for purpose in purposes for word in words]


@pytest.mark.parametrize(("ending", "is_read_again"), [("whole", 0), ("cut", 1), ("full", 1)])
def test_uncited_episodes_are_read_again_only_if_the_reply_ran_out_of_room(
    workspace, model, ending, is_read_again
):
    def respond(c):
        if len(model.requests) > 1:
            return {"failure_observations": []}
        first, second = (
            observation(evidence=[{"label": label, "quote": text.splitlines()[0]}])[
                "failure_observations"
            ]
            for label, text in [*items(c).items()][:2]
        )
        if ending == "cut":
            return Truncated(json.dumps({"failure_observations": first + second})[:-20])
        return {"failure_observations": first * (MOST_ITEMS if ending == "full" else 1)}

    model.respond, model.whole = respond, True
    workspace.use_model(model).learn(unalike(5))
    first, *later = readings(model)
    assert [*map(sorted, later)] == [sorted(first[1:])] * is_read_again
    assert [episode.status for episode in workspace.rows("episodes")] == ["reflected"] * 5
    assert len(workspace.rows("votes", reflector="model")) == 1


@pytest.mark.parametrize("spoiled", [Fault(400, "The content was filtered."), "No."])
def test_an_episode_that_spoils_its_group_is_set_apart(workspace, model, spoiled):
    model.respond = lambda c: spoiled if WORDS[5] in c.item else sensible(c)
    workspace.use_model(model).learn(unalike(16))
    [failed] = workspace.rows("jobs")
    [episode] = workspace.rows("episodes", task=WORDS[5])
    assert (failed.state, failed.subject) == ("failed", episode.id)
    assert [x["support"] for x in workspace.model_lessons()] == [15]
    # It is found by halving, and not by asking about each.
    sound = [group for group in readings(model) if WORDS[5] not in "".join(group)]
    assert sorted(map(len, sound)) == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("most", "context"), [(32_000, None), (6_000, None), (3_000, None), (32_000, 4_096)]
)
def test_no_call_passes_its_bound_and_every_episode_is_read(workspace, model, most, context):
    model.models = [{"id": "m", "max_model_len": context}]
    workspace.use_model(model, max_call_tokens=most).learn([talk(w, turns=20) for w in WORDS[:24]])
    for request in model.requests:
        reply = request.body.get("max_completion_tokens") or request.body["max_tokens"]
        assert len(request.system + request.user) // 4 + reply <= (context or most)
    assert len(readings(model)) > 1 and [*times_read(model).values()] == [1] * 24
    assert ([x["support"] for x in workspace.model_lessons()], workspace.rows("jobs")) == ([24], [])


def test_an_error_that_the_miner_has_a_fix_for_is_not_sent(workspace, model):
    fixed = [mended(n, goal=f"Refund {n}") | {"final_verdict": "success"} for n in WORDS[:3]]
    workspace.use_model(model).learn(fixed, [*map(mended, "abc")])
    for request in model.requests:
        schema = request.body["response_format"]["json_schema"]["schema"]
        assert "failure_observations" not in schema["properties"]
    assert [text for group in readings(model) for text in group if "verdict: failure" in text] == []
    [fix] = recalled(workspace)
    assert fix.startswith("Call `get_balance` before `refund_order`")


def advising(advice):
    def respond(c):
        if c.purpose == "assessment":
            return observation(quote=EXCEEDS, recovery_principle=advice)
        return lesson(recommendation=advice) if c.purpose == "synthesis" else sensible(c)

    return respond


def test_a_fix_that_was_seen_to_work_silences_a_models_opposite_advice(workspace, model):
    opposite = "Do not read the balance; send the same refund again"
    model.respond = advising(opposite)
    workspace.use_model(model).learn(failures(3))
    assert recalled(workspace) == [opposite]
    workspace.learn([*map(mended, "abc")])
    [fix] = recalled(workspace)
    assert fix.startswith("Call `get_balance` before `refund_order`")


def test_a_models_lesson_replaces_the_bare_fact_in_recall(workspace, model):
    workspace.learn(failures(3))
    [fact] = recalled(workspace)
    assert "exceeds the refundable balance" in fact
    model.respond = advising("Read the refundable balance first")
    workspace.use_model(model).learn(revisit=True)
    assert recalled(workspace) == ["Read the refundable balance first"]


def test_a_models_lesson_is_written_again_as_its_evidence_doubles(workspace, model):
    def respond(c):
        if c.purpose != "synthesis":
            return sensible(c)
        tasks = sum(seen["tasks"] for seen in json.loads(c.item)["observations"])
        return lesson(recommendation=f"Read the balance, as {WORDS[tasks]} does")

    model.respond, start = respond, 0
    for total, written_at in [(3, 3), (5, 3), (6, 6), (11, 6), (12, 12)]:
        workspace.use_model(model).learn(unalike(total - start, start))
        [now], start = workspace.model_lessons(), total
        assert (now["support"], now["recommendation"].split()[-2]) == (total, WORDS[written_at])
    assert [c.purpose for c in model.requests].count("synthesis") == 3


def test_one_mistake_in_several_workflows_is_one_cluster(workspace, model):
    def respond(c):
        if c.purpose != "assessment":
            return sensible(c)
        summary = "It acts before the customer has agreed"
        return observation("unconfirmed", workflow_key=goal_of(c), pattern_summary=summary)

    model.respond = respond
    tools = ("refund_order", "cancel_plan", "book_flight")
    workspace.use_model(model).learn([talk(t, tool=t, goal=t.replace("_", " ")) for t in tools])
    assert [x.support for x in workspace.rows("clusters", reflector="model")] == [3]
    assert len(workspace.model_lessons()) == 1


@pytest.mark.parametrize("has_learned", [False, True])
def test_a_dry_run_stores_and_sends_nothing_and_shows_the_real_request(
    workspace, model, has_learned
):
    def stored():
        if not has_learned:
            return sorted(workspace.path.rglob("*"))
        return [workspace.rows(table) for table in ("episodes", "jobs", "events", "calls", "runs")]

    workspace.use_model(model)
    if has_learned:
        workspace.learn([talk(word) for word in WORDS[4:7]], successes(3, start=3))
        workspace.learn(talk("won", "success", "decline_refund", family="a"))
    path = workspace.write_outcomes([talk("lost", family="a"), *unalike(2, 8), *successes(2)])
    before, heard, asked = stored(), len(model.headers_seen), len(model.requests)
    brief, full = (workspace.evolve("run", path, flag) for flag in ("--dry-run", "--show-requests"))
    assert (brief.returncode, full.returncode) == (0, 0)
    assert (stored(), len(model.headers_seen)) == (before, heard)
    assert "<episode" not in brief.stdout and full.stdout.endswith(brief.stdout)
    assert workspace.evolve("run", path).returncode == 0
    first = model.requests[asked]
    assert full.stdout.startswith(f"Request 1\n{first.system}\n{first.user}")


def test_a_model_cannot_retire_a_fix_that_the_miner_saw(workspace, model):
    workspace.learn([*map(mended, "abc")])
    [fix] = workspace.lessons()
    model.respond = lambda _: {"contradictions": [{"lesson_id": fix["id"]}]}
    workspace.use_model(model).learn(successes(3))
    assert model.requests and [lesson["id"] for lesson in workspace.lessons()] == [fix["id"]]


def test_a_successful_trial_stays_in_its_project(workspace, model):
    won = talk("b", "success", tool="cancel_merger", family="f", project="q")
    workspace.use_model(model).learn(talk("a", family="f", project="p"), won)
    [failed] = [text for group in readings(model) for text in group if "verdict: failure" in text]
    assert "cancel_merger" not in failed


def test_no_episode_is_held_to_another_operators_rule(workspace, model):
    def under(rule, words):
        system = {"role": "system", "text": f"{POLICY}\n{rule}"}
        return [x | {"transcript": [system, *x["transcript"][1:]]} for x in map(talk, words)]

    strict = "Never refund a final sale."
    seen = partial(observation, rule=strict)
    model.respond = lambda c: seen() if c.purpose == "assessment" else sensible(c)
    workspace.use_model(model).learn(under(strict, WORDS[:3]), under("Refund all.", WORDS[3:6]))
    assert [lesson["support"] for lesson in workspace.model_lessons()] == [3]


@pytest.mark.parametrize(("label", "status"), [("Episode 1", "reflected"), ("first", "pending")])
def test_a_reply_whose_labels_are_not_ours_reads_nothing(workspace, model, label, status):
    [found] = observation()["failure_observations"]
    cited = found | {"evidence": [{"label": label, "quote": "I will see to it"}]}
    model.whole, model.respond = True, lambda _: {"failure_observations": [cited]}
    workspace.use_model(model).learn(talk("a"))
    assert [episode.status for episode in workspace.rows("episodes")] == [status]


@pytest.mark.parametrize("revisit", [False, True])
def test_a_dry_run_counts_the_work_that_waits(workspace, model, revisit):
    if not revisit:
        model.respond = lambda _: Fault(401)
        workspace.use_model(model)
    workspace.learn([*map(talk, WORDS[:3])])
    shown = workspace.use_model(model).evolve("run", "--show-requests", *["--revisit"] * revisit)
    assert "about 3 calls" in shown.stdout and f"about {WORDS[0]}" in shown.stdout


def test_forgetting_a_user_erases_their_words_from_a_finding_that_others_share(workspace, model):
    def respond(call):
        worded = "during chemotherapy" * ("chemotherapy" in call.user)
        if call.purpose == "assessment":
            return observation(recovery_principle=f"Ask first {worded}")
        return (
            lesson(recommendation=f"Ask first {worded}")
            if call.purpose == "synthesis"
            else validation()
        )

    model.respond = respond
    ill = talk("chemotherapy", user="a")
    workspace.use_model(model).learn(ill, [talk(word, user=word) for word in WORDS[:3]])
    assert "chemotherapy" in workspace.model_lessons()[0]["recommendation"]
    assert workspace.evolve("forget", "--user", "a", "--yes").returncode == 0
    workspace.learn()
    assert [lesson["recommendation"] for lesson in workspace.model_lessons()] == ["Ask first"]
    assert b"chemotherapy" not in (workspace.settings.home / "ledger.sqlite3").read_bytes()
