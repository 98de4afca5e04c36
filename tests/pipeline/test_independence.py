import pytest

from evolution_workers.evidence.independence import rests_on_one_user
from tests.support.outcomes import failure, success


@pytest.mark.parametrize(
    ("voters", "bystander", "alone"),
    [
        (["mia"] * 3, "ada", True),
        (["mia"] * 3, "zoe", True),
        (["mia"] * 3, "mia", False),
        (["mia"] * 3, None, False),
        (["mia", "mia", "ada"], "zoe", False),
        ([None] * 3, "ada", False),
    ],
)
def test_one_user_is_alone_only_among_other_named_users(any_workspace, voters, bystander, alone):
    theirs = [success(n, user=user) for n, user in enumerate(voters)]
    any_workspace.set(tenancy="app").learn(theirs, failure("other", user=bystander))
    [candidate] = any_workspace.rows("candidates")
    with any_workspace.context() as context, context.ledger.read() as db:
        assert rests_on_one_user(db, candidate.tenant, candidate.id) is alone


@pytest.mark.parametrize("with_model", [False, True])
def test_one_users_workflow_waits_until_another_user_shares_it(workspace, model, with_model):
    if with_model:
        workspace.use_model(model)
    others = success("other", tools=("get_order",), user="ada", final_verdict="inconclusive")
    workspace.set(tenancy="app").learn(others, [success(n, user="mia") for n in range(6)])
    assert workspace.skill_names() == []
    assert "one user" in workspace.rows("candidates")[0].reason
    workspace.learn(success(7, user="ada"))
    assert workspace.skill_names() == ["refund-order"]
