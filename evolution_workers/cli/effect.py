"""The command that shows whether what was learned helps."""

from typing import Any

import click

from . import options
from .output import place, say, say_item, say_json
from .scope import Scope


@click.command()
@click.argument("name", metavar="[SKILL]", required=False)
@options.tenant
@options.as_json
def effect(name: str | None, scope: Scope, as_json: bool) -> None:
    """Compare live outcomes before and after each revision and Lesson."""
    from ..views import effect

    with scope.read() as db:
        if name:
            rows = [effect.effect(db, scope.tenant_of_skill(db, name, revised=True), name)]
        else:
            rows = effect.effects(db, scope.tenant())
    if as_json:
        return say_json(rows)
    for row in rows:
        _say_skill(row)
    return say_item(effect.CAVEAT if rows else "Nothing has been served yet.", indent=0, dim=True)


def _say_skill(row: dict[str, Any]) -> None:
    say(
        " ".join(filter(None, (row["skill"] or "Lessons without a Skill", place(row)))),
        bold=True,
    )
    for revision in row["revisions"]:
        say_item(f"Revision {revision['number']} ({revision['status']}): {revision['verdict']}")
        for name, side in (("with it", "after"), (f"with {revision['compared_with']}", "before")):
            say_item(f"{name}: {_measures(revision[side])}", indent=4)
    for lesson in row["lessons"]:
        say_item(f"Lesson {lesson['id']}: {lesson['verdict']}")
        say_item(lesson["failure_mode"], indent=4, dim=True)
        say_item(f"when served it: {_rate(lesson['after'], 'met the failure')}", indent=4)
        say_item(f"before it: {_rate(lesson['before'], 'met the failure')}", indent=4)
    if not row["revisions"] + row["lessons"]:
        say_item("It has no revision and no Lesson.")
    if row["suggestion"]:
        say_item(row["suggestion"], fg="yellow")
    say()


def _rate(rate: dict[str, Any], verb: str) -> str:
    if not rate["tasks"]:
        return "no tasks yet"
    text = f"{rate['count']:,} of {rate['tasks']:,} {verb}"
    if rate["interval"]:
        text += ", {:.0%} ({:.0%} to {:.0%})".format(rate["rate"], *rate["interval"])
    return text


def _measures(measures: dict[str, Any]) -> str:
    text = _rate(measures["success"], "succeeded")
    if interval := measures["tool_calls_interval"]:
        text += "; {:.1f} tool calls ({:.1f} to {:.1f})".format(measures["tool_calls"], *interval)
    return text
