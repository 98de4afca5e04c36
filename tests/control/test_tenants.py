import pytest
from fastapi.testclient import TestClient

from evolution_workers import Client
from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.fleet import local_run
from evolution_workers.server.app import create_app
from tests.control.steering import evolve, files_under
from tests.support.outcomes import (
    STEPS,
    failures,
    lesson,
    observation,
    proposal,
    sensible,
    succeeded,
    successes,
)
from tests.support.workspace import HANDWRITTEN

WORDS = ("tulip", "walnut")


def who(tenancy, word):
    return {"app": word} if tenancy == "app" else {"app": "shop", "user": word}


def echo(call):
    word = next((word for word in WORDS if word in call.user), "")
    if call.purpose == "synthesis":
        return lesson(recommendation=f"Read the refundable balance of the {word} first")
    if call.purpose == "validation":
        return sensible(call)
    if succeeded(call):
        return proposal(steps=[*STEPS, f"Restock the {word}"])
    return observation(pattern_summary=f"The {word} is refunded without reading the balance")


@pytest.mark.parametrize("tenancy", ["app", "user"])
def test_nothing_of_one_tenant_reaches_another(any_workspace, model, tenancy):
    model.respond = echo
    workspace = any_workspace.use_model(model, tenancy=tenancy)
    for make in (failures, successes):
        workspace.learn(
            *(make(3, goal=f"Refund an order of {w}", **who(tenancy, w)) for w in WORDS)
        )
    assert not any(all(word in call.user for word in WORDS) for call in model.requests)
    assert len(workspace.rows("episodes")) == 12 and workspace.skill_names() == []
    with TestClient(create_app(workspace.settings), base_url="http://127.0.0.1:8765") as http:
        for word, other in (WORDS, WORDS[::-1]):
            own, task = who(tenancy, word), f"Refund an order of {other}"
            flags = [part for name, value in own.items() for part in (f"--{name}", value)]
            (folder,) = workspace.path.glob(f"tenants/**/{word}")
            with Client(workspace.path, **own, **workspace.overrides) as client:
                answers = [
                    files_under(folder).values(),
                    client.activate_skill("refund-order", task=task, task_id="t"),
                    client.frozen_lessons("t"),
                    client.recall(task, ["refund_order"]),
                ]
            answers += [
                http.post("/v1/activations", params=own, json={"name": "refund-order"}).text,
                http.post("/v1/recall", params=own, json={"task": task}).text,
                evolve(workspace, "report", "--json", *flags),
                evolve(workspace, "history", "refund-order", "--json", *flags),
            ]
            for answer in map(repr, answers):
                assert f"the {word}" in answer and other not in answer
        assert http.get("/v1/skills").json() == []


def test_a_tenant_that_spends_its_budget_leaves_the_others_theirs(workspace, model):
    workspace.use_model(model, tenancy="app", max_calls=2, max_episodes_per_call=1)
    with workspace.context() as context:  # as a worker does: each tenant has its rolling run
        local_run.take_in(
            context, map(parse_outcome, successes(3, app="a") + successes(3, app="b"))
        )
        local_run.work(context)
    assert sorted(call.tenant for call in workspace.rows("calls")) == ["a", "a", "b", "b"]


def test_any_identifier_makes_a_folder_of_its_own_inside_the_workspace(workspace):
    names = ["../../up", "/abs", "..", "a/b", "a\\b", "CON", "Shop", "shop", "商店", "x" * 200, "-"]
    workspace.set(tenancy="user").learn(*(successes(3, app=name, user=name) for name in names))
    found = [path.relative_to(workspace.path) for path in workspace.path.parent.rglob("SKILL.md")]
    assert len({str(path).lower() for path in found}) == len(names)
    assert {(path.parts[0], len(path.parts)) for path in found} == {("tenants", 7)}


@pytest.fixture
def sharing(workspace):
    """Of a built-in Skill, tenant a has retired it, b has changed it, and c has left it."""
    path = workspace.path / "builtin/refunds/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(HANDWRITTEN.format(name="refunds"))
    workspace.set(tenancy="app", builtin_skills=["builtin"])
    workspace.learn(successes(3, skill="refunds", app="b"))
    evolve(workspace, "retire", "refunds", "--app", "a")
    return workspace


@pytest.mark.parametrize("app", "abc")
def test_a_tenants_say_over_a_builtin_skill_affects_only_it(sharing, app):
    with Client(sharing.path, app=app, **sharing.overrides) as client:
        activated = client.activate_skill("refunds")
        assert bool(activated) == bool(client.recall("handling refunds").skills) == (app != "a")
    assert ("refund_order" in activated.document) == (app == "b")
    folder = sharing.path / "out"
    evolve(sharing, "export", folder, "--app", app)
    exported = [text.decode() for text in files_under(folder / "refunds").values()]
    assert [("refund_order" in text) for text in exported] == {"a": [], "b": [True], "c": [False]}[
        app
    ]
    (listed,) = evolve(sharing, "skills", "--app", app, "--json")
    assert listed["status"] == ("retired" if app == "a" else "active")


def test_the_catalog_omits_a_builtin_skill_for_the_tenant_that_retired_it(sharing):
    for app in "cba":
        with Client(sharing.path, app=app, **sharing.overrides) as client:
            assert len(client.catalog()) == (app != "a")
