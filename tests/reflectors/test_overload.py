"""An overloaded or failing provider is named as the cause, and an overload costs no calls."""

from tests.support.model_server import Fault
from tests.support.outcomes import failures, sensible


def test_an_overload_spends_none_of_the_budget(workspace, model):
    overloaded = Fault(529, "Overloaded", headers={"Retry-After": "0.05"})
    model.respond = lambda call: overloaded if len(model.requests) <= 6 else sensible(call)
    workspace.use_model(model, max_calls=3).learn(failures(3))
    assert (len(workspace.model_lessons()), workspace.status()["calls"]) == (1, 3)
    assert len(model.requests) == 6 + 3


def test_a_budget_lost_to_an_outage_blames_the_provider(workspace, model):
    model.respond = lambda call: Fault(502, "Bad gateway")
    workspace.use_model(model, max_calls=6)
    done = workspace.evolve("run", workspace.write_outcomes(failures(6)))
    assert done.returncode == 1
    assert "The provider is failing" in done.stderr and "--model" not in done.stderr
