"""The commands that show a Skill's past, and go back to it."""

import re
from contextlib import closing
from typing import TYPE_CHECKING

import click

from . import options
from .output import say, say_diff, say_rows
from .review import finish_action
from .scope import Scope

if TYPE_CHECKING:
    from ..runtime.context import Context

skill_argument = click.argument("name", metavar="SKILL")
skill_or_lesson = click.argument("name", metavar="SKILL-OR-LESSON-ID")
expected_option = click.option(
    "--if-revision", "expected", type=int, metavar="N", help="Only if revision N is still live."
)


def _opened_for(scope: Scope, name: str) -> "closing[Context]":
    """A Skill can be pinned or retired before the first run; a mistyped folder stays as it is."""
    from ..contracts.tenants import SHARED
    from ..skills import catalog

    known = any(
        name in catalog.on_disk(scope.settings, owner)
        for owner in ("", SHARED, scope.tenant() or "")
    )
    return (
        scope.created()
        if known or (scope.settings.workspace / "tenants").is_dir()
        else scope.opened()
    )


def _holder(scope: Scope, context: "Context", name: str, revised: bool = False) -> str:
    with context.ledger.read() as db:
        return scope.tenant_of_skill(db, name, revised)


def _is_lesson(name: str) -> bool:
    return re.fullmatch(r"le-[0-9a-f]{4,20}", name.lower()) is not None


@click.command()
@skill_argument
@options.tenant
@options.as_json
def history(name: str, scope: Scope, as_json: bool) -> None:
    """List a Skill's revisions. Number 0 is the original."""
    from ..views import review

    with scope.read() as db:
        rows = review.history(db, scope.tenant_of_skill(db, name, revised=True), name)
    columns = {"revision": "number", "status": "status", "from": "origin", "created": "created_at"}
    columns |= {"workflow": "workflow_key", "reviewer": "reviewer", "comment": "comment"}
    say_rows(rows, as_json, columns, f"{name} has never been changed.")


@click.command()
@skill_argument
@click.argument("old", type=click.IntRange(0), required=False)
@click.argument("new", type=click.IntRange(0), required=False)
@options.tenant
def diff(name: str, old: int | None, new: int | None, scope: Scope) -> None:
    """Compare two revisions; by default, the live one and its parent."""
    from ..views import review

    with scope.read() as db:
        tenant = scope.tenant_of_skill(db, name, revised=True)
        say_diff(review.diff(db, tenant, name, old, new) or "They are the same.")


@click.command()
@skill_or_lesson
@click.option("--to", type=click.IntRange(0), metavar="REVISION", help="0 is the original.")
@expected_option
@options.reviewer
@options.tenant
def rollback(
    name: str, to: int | None, expected: int | None, reviewer: str, comment: str, scope: Scope
) -> None:
    """Go back to an earlier revision, or undo a retirement.

    What people wrote outside the managed block stays. The text that is rolled back does not
    return by itself.
    """
    from ..control import undo

    with scope.opened() as context:
        if _is_lesson(name):
            undo.restore_lesson(context, name, reviewer, scope.tenant())
            say(f"The Lesson {name} is active again.")
        else:
            tenant = _holder(scope, context, name, revised=True)
            number = undo.rollback(context, tenant, name, reviewer, to, comment, expected)
            say(f"{name} is back at revision {number}" + ("." if number else ", the original."))
        finish_action(context)


@click.command()
@skill_argument
@click.option("--off", is_flag=True, help="Let it change again.")
@expected_option
@options.reviewer
@options.tenant
def pin(
    name: str, off: bool, expected: int | None, reviewer: str, comment: str, scope: Scope
) -> None:
    """Keep a Skill as it is."""
    from ..control import undo

    with _opened_for(scope, name) as context:
        undo.pin(context, _holder(scope, context, name), name, reviewer, not off, comment, expected)
    say(
        f"{name} may change again."
        if off
        else f"{name} is pinned; `evolve pin {name} --off` frees it."
    )


@click.command()
@skill_or_lesson
@expected_option
@options.reviewer
@options.tenant
def retire(name: str, expected: int | None, reviewer: str, comment: str, scope: Scope) -> None:
    """Stop serving a Skill or a Lesson. Nothing that a person wrote is deleted."""
    from ..control import undo

    with _opened_for(scope, name) as context:
        if _is_lesson(name):
            undo.retire_lesson(context, name, reviewer, comment, scope.tenant())
        else:
            undo.retire_skill(
                context, _holder(scope, context, name), name, reviewer, comment, expected
            )
        say(f"{name} is retired; `evolve rollback {name}` brings it back.")
        finish_action(context)
