"""The commands that show and decide what waits for a person."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from . import options
from .output import notice, say, say_diff, say_item, say_json
from .scope import Scope

if TYPE_CHECKING:
    from ..runtime.context import Context
    from ..views.review import Held


@click.command()
@click.argument("key", metavar="[ID]", required=False)
@options.tenant
@options.as_json
def review(key: str | None, scope: Scope, as_json: bool) -> None:
    """Show what waits for a decision, with its diff, gates and evidence."""
    from ..views import review

    with scope.read() as db:
        tenant = scope.tenant()
        held = [review.held(db, key, tenant)] if key else review.queue(db, tenant)
    if as_json:
        return say_json([*map(asdict, held)])
    for item in held:
        _say_held(item)
    return None if held else say("Nothing waits for review.")


def _say_held(item: "Held") -> None:
    from ..views.listings import episode_line

    facts = filter(None, (item.status, item.tenant, item.project, f"since {item.since}"))
    say(f"{item.title} ({', '.join(facts)})", bold=True)
    say_diff(item.diff)
    say()
    if passed := [result.gate for result in item.gates if result.verdict == "pass"]:
        say_item(f"Passed: {', '.join(passed)}")
    for result in item.gates:
        if result.verdict != "pass":
            verb = "Held" if result.verdict == "hold" else "Rejected"
            say_item(f"{verb} by the {result.gate} gate: {result.reason}", fg="yellow")
    for episode in item.evidence:
        say_item(episode_line(episode), dim=True)
    if item.status == "shadow":
        say(f"\n  Shadow mode holds it. To keep it back for good: evolve reject {item.id}\n")
    elif item.status in ("pending_approval", "pending_eval", "canary"):
        say(f"\n  evolve approve {item.id}    or    evolve reject {item.id}\n")


@click.command()
@click.argument("keys", metavar="ID...", nargs=-1, required=True)
@options.reviewer
@options.workspace
def approve(keys: tuple[str, ...], reviewer: str, comment: str, scope: Scope) -> None:
    """Publish a held revision or Lesson.

    The ID comes from `evolve review`, and stands for exactly the text that it showed.
    """
    _decide(keys, True, reviewer, comment, scope)


@click.command()
@click.argument("keys", metavar="ID...", nargs=-1, required=True)
@options.reviewer
@options.workspace
def reject(keys: tuple[str, ...], reviewer: str, comment: str, scope: Scope) -> None:
    """Refuse a held revision or Lesson, until there is new evidence."""
    _decide(keys, False, reviewer, comment, scope)


def _decide(
    keys: tuple[str, ...], approved: bool, reviewer: str, comment: str, scope: Scope
) -> None:
    from ..control import review

    with scope.opened() as context:
        for key in keys:
            item = review.decide(context, key, approved, reviewer, comment)
            of_skill = f" of {item.skill}" if item.skill else ""
            say(f"{type(item).__name__} {item.id}{of_skill} is now {item.status}.")
        finish_action(context)


def finish_action(context: "Context") -> None:
    """Bring the exports in step, or say who will write the files."""
    from ..serving import exports

    if not exports.refresh_if_here(context):
        notice("A promotion worker will write the files.")
