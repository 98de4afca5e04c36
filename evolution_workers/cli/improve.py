"""The commands that have a model write Skill text."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from . import options
from .output import complain, counted, notice, say, say_json
from .scope import Scope

if TYPE_CHECKING:
    from ..evaluation.optimization import Optimized


@click.command()
@click.argument("skill")
@click.option("--workflow", metavar="KEY", help="The section to improve, if there are several.")
@click.option("--rounds", type=click.IntRange(1), default=20, help="Texts to try.  [default: 20]")
@options.model
@options.tenant
@options.as_json
def optimize(skill: str, workflow: str | None, rounds: int, scope: Scope, as_json: bool) -> None:
    """Search for a better text of a Skill, on your cases.

    Needs a model, and the settings evaluator and eval_cases. A text that beats the live one on
    the holdout waits for `evolve approve`.
    """
    from ..evaluation import optimization

    scope.tenant()
    with scope.created() as context:
        with context.ledger.read() as db:
            tenant = scope.tenant_of_skill(db, skill)
        result = optimization.optimize(context, tenant, skill, workflow, rounds)
    if as_json:
        say_json(asdict(result))
    else:
        _say_optimized(result)
    if result.out_of_budget:
        notice("The search ended when its budget did (--max-calls).")
    if result.error:
        complain(result.error)
        sys.exit(1)


def _say_optimized(result: "Optimized") -> None:
    say(f"Cases: {', '.join(f'{count} {name}' for name, count in result.splits.items())}.")
    say(
        f"{counted(result.rounds, 'round')} ({result.refused} refused), "
        f"{counted(result.calls, 'model call')}, {counted(result.evaluations, 'evaluator run')}."
    )
    if result.holdout:
        say(f"Validation: {result.validation}.\nHoldout: {result.holdout}.")
    if result.revision:
        say(f"Submitted: {result.verdict}. To see it: evolve review {result.revision}", fg="green")
    else:
        say(f"Nothing was submitted: {result.verdict}.")


@click.command()
@click.argument("requirement")
@click.option("--task", metavar="ID", help="Whose draft it is.  [default: one for this goal]")
@click.option("--run", metavar="ID", help="A run keeps the version that it got first.")
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="A tool that the agent has.")
@options.model
@options.tenant
@options.as_json
def draft(
    requirement: str,
    task: str | None,
    run: str | None,
    tools: tuple[str, ...],
    scope: Scope,
    as_json: bool,
) -> None:
    """Print a Skill for one task that has none yet.

    It is private to that task, and rests on no evidence. Asking again costs nothing.
    """
    from ..client.backend import Who, as_text
    from ..client.local import LocalBackend
    from ..contracts.serving import DraftRequest, checked

    request = checked(
        DraftRequest, requirement=as_text(requirement), task_id=task, run_id=run, tools=tools
    )
    drafted = LocalBackend(scope.settings).draft(
        Who.of(scope.app, scope.user, scope.project), request, 0
    )
    if as_json:
        return say_json(drafted.model_dump(exclude={"error", "refused"}))
    say(drafted.document.rstrip())
    state = "frozen for this run, though the goal changed" if drafted.outdated else "unchanged"
    notice(
        f"Version {drafted.version} for {drafted.task_id}: {state if drafted.reused else 'new'}."
    )
    return None
