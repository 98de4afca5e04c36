import json
import subprocess

import pytest

from evolution_workers import Client
from evolution_workers.contracts.tenants import in_project
from evolution_workers.control import forgetting
from evolution_workers.ledger import budget
from tests.support.outcomes import failures, success, successes
from tests.support.sessions import write_session

TASK = "Refund order 7 for the customer"
SHOPS, EVERYONES = "the till is locked", "the card has expired"


def served(workspace, project, skill=None, **who):
    with Client(workspace.path, project=project, **who, **workspace.overrides) as client:
        found = client.activate_skill(skill, task=TASK) if skill else client.recall(TASK)
    assert not found.error
    return found.text


def listed(workspace, *words):
    return json.loads(workspace.evolve(*words, "--json").stdout)


@pytest.mark.parametrize("skill", [None, "orders"])
def test_a_project_is_served_its_own_lessons_and_its_owners(any_workspace, skill):
    any_workspace.write_skill("orders")
    any_workspace.learn(
        failures(3, error=SHOPS, project="shop", skill=skill),
        failures(3, start=3, error=EVERYONES, skill=skill),
    )
    texts = [served(any_workspace, project, skill) for project in ("shop", "blog", None)]
    assert [(SHOPS in text, EVERYONES in text) for text in texts] == [
        (True, True),
        (False, True),
        (False, True),
    ]


def test_evidence_of_several_projects_does_not_add_up(workspace):
    workspace.learn(failures(2, project="shop"), failures(2, start=2, project="blog"))
    assert workspace.lessons() == []


def test_a_project_improves_its_own_copy_of_the_workspaces_skill(workspace):
    original = workspace.write_skill("orders")
    (original.parent / "check.sh").write_text("true\n")
    before = original.read_bytes()
    workspace.learn(successes(3, skill="orders", project="shop"))
    copy = workspace.path / "project-skills/shop/skills/orders"
    assert original.read_bytes() == before and (copy / "check.sh").exists()
    assert "check_policy" in served(workspace, "shop", "orders")
    assert "check_policy" not in served(workspace, "blog", "orders")

    assert workspace.evolve("rollback", "orders").returncode == 0
    assert not (copy / "SKILL.md").exists()
    original.write_bytes(before + b"Be brief.\n")
    assert "Be brief." in served(workspace, "shop", "orders")


def test_a_pin_on_the_workspaces_skill_holds_in_its_projects(workspace):
    workspace.write_skill("orders")
    assert workspace.evolve("pin", "orders").returncode == 0
    workspace.learn(successes(3, skill="orders", project="shop"))
    assert [c.reason for c in workspace.rows("candidates")] == ["the Skill is pinned"]


def test_listings_name_every_project_and_an_ambiguous_action_asks_for_one(workspace):
    workspace.learn(successes(3, project="shop"))
    [skill] = listed(workspace, "skills")
    assert workspace.evolve("pin", skill["name"]).returncode == 0
    workspace.learn(successes(3, start=3, project="blog"))
    states = {row["project"]: row["status"] for row in listed(workspace, "skills")}
    assert states == {"shop": "pinned", "blog": "active"}
    assert {row["project"] for row in listed(workspace, "episodes", "--project", "blog")} == {
        "blog"
    }
    refused = workspace.evolve("retire", skill["name"])
    assert refused.returncode == 1 and "add --project: blog, shop" in refused.stderr


def test_an_export_serves_the_repository_that_it_runs_in(workspace, tmp_path):
    for name in ("shop", "blog"):
        (tmp_path / name / ".git").mkdir(parents=True)
        (tmp_path / name / "web").mkdir()
    for name in "abc":
        write_session(tmp_path / "sessions", name, tmp_path / "shop")
    workspace.evolve("run", tmp_path / "sessions")

    def exported(cwd, folder):
        subprocess.run(workspace.command("export", folder), cwd=cwd, check=True)
        return "".join(path.read_text() for path in (cwd / folder).rglob("*.md"))

    assert "lock file" in exported(tmp_path / "shop/web", tmp_path / "elsewhere")
    assert exported(tmp_path / "blog", ".claude/skills") == ""
    assert exported(tmp_path / "shop", tmp_path / "blog/.agents/skills") == ""


def test_a_client_stamps_its_project_and_refuses_another(workspace):
    with Client(workspace.path, project="shop") as client:
        assert client.publish(success("a")).status == "spooled"
        assert client.publish(success("b", project="blog")).refused
    workspace.evolve("run")
    assert [row["project"] for row in listed(workspace, "episodes")] == ["shop"]


def test_projects_share_their_owners_run():
    assert budget.slot_of(in_project("app", "shop"), "") == budget.slot_of("app", "")
    assert budget.slot_of(in_project("app", "shop"), "") != budget.slot_of("other", "")


def test_forgetting_an_app_reaches_its_projects(any_workspace):
    any_workspace.set(tenancy="app").learn(
        successes(3, app="acme", project="shop"), failures(3, app="other", project="shop")
    )
    assert list(any_workspace.path.glob("tenants/acme/project-skills/shop/skills/*/SKILL.md"))
    with any_workspace.context() as context:
        assert forgetting.forget(context, forgetting.Subject(app="acme"), "me") == 3
    assert not (any_workspace.path / "tenants/acme").exists()
    left = {row.tenant for name in ("skills", "tallies") for row in any_workspace.rows(name)}
    assert left == {in_project("other", "shop")}
