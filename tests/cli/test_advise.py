"""`evolve recall` and `evolve backtest`."""

import json

from tests.support.histories import ran, task, tasks
from tests.support.outcomes import failures

COLD = ran("oven bake", "oven: OV-17 chamber is cold")
MENDED = [COLD, "oven preheat", "oven bake"]


def test_recall_prints_the_projects_advice_and_nothing_elsewhere(workspace):
    workspace.learn(tasks(3, *MENDED))
    here = workspace.evolve("recall", "Bake", "--project", "bakery", "--tools", "Bash,Read")
    assert "Run `oven preheat` before `oven bake`" in here.stdout
    for options in (["--project", "dairy"], ["--project", "bakery", "--tools", "search"]):
        elsewhere = workspace.evolve("recall", "Bake", *options)
        assert (elsewhere.returncode, elsewhere.stdout) == (0, "")


def test_recall_names_the_projects_that_may_have_been_meant(workspace):
    workspace.learn(failures(1, project="shop"), failures(1, start=1, project="shop~3f9a1c"))
    unknown, twin, plain = (
        workspace.evolve("recall", "Bake", "--project", name)
        for name in ("shpo", "shop", "shop~3f9a1c")
    )
    assert (unknown.returncode, unknown.stdout) == (0, "")
    assert "no project shpo. There are: shop, shop~3f9a1c." in unknown.stderr
    assert "of this name: shop~3f9a1c." in twin.stderr
    assert plain.stderr == ""


def test_a_backtest_learns_only_from_the_past_and_stores_nothing(workspace):
    late = [ran("till sync", "till: not signed in"), "till login", "till sync"]
    history = [task(day, *MENDED, "flour order --bulk", day=day) for day in range(1, 7)]
    history += [task(day, *MENDED, *late, day=day) for day in range(7, 11)]
    path = workspace.write_outcomes(history[::-1])
    [result] = json.loads(workspace.evolve("backtest", path, "--json").stdout)
    assert (result["project"], result["earlier"], result["later"]) == ("bakery", 6, 4)
    assert result["errors"] == {"met": 8, "recurring": 4, "remedied": 4}
    assert (result["lines_served"], result["lines_unused"]) == (12, 4)
    assert "4 of 8 errors had the remedy" in workspace.evolve("backtest", path).stdout
    assert list(workspace.path.iterdir()) == []


def test_a_backtest_of_too_little_says_so(workspace):
    done = workspace.evolve("backtest", workspace.write_outcomes(tasks(1, COLD)))
    assert (done.returncode, "too few tasks" in done.stdout) == (0, True)
