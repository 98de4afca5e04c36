"""The commands that look back over a period."""

import click

from . import options
from .output import Row, counted, place, say, say_item, say_json, say_rows, say_table
from .scope import Scope

SINCE_HELP = "A span such as 7d or 12h, or a date."


@click.command()
@click.option("--since", help=f"{SINCE_HELP}  [default: all time]")
@options.tenant
@options.as_json
def report(since: str | None, scope: Scope, as_json: bool) -> None:
    """Sum up what was learned, what fails, what waits and what it cost."""
    from ..views.report import parse_since, report

    start = parse_since(since) if since else 0
    with scope.read() as db:
        found = report(db, start, scope.tenant())
    if as_json:
        return say_json(found)
    outcomes = found["outcomes"]
    classes = ", ".join(f"{n:,} {name}" for name, n in sorted(outcomes.items()))
    period = f" completed since {found['since']}" if since else ""
    say(
        f"{counted(sum(outcomes.values()), 'episode')}{period}"
        + (f": {classes}" if classes else "")
    )
    say("\nLearned", bold=True)
    for row in found["revisions"]:
        say_item(f"- Skill {row['skill']}, revision {row['number']} ({_state(row)})")
    for row in found["lessons"]:
        say_item(f"- {row['failure_mode']} ({counted(row['support'], 'task')}, {_state(row)})")
    if not found["revisions"] + found["lessons"]:
        say_item("Nothing.")
    if tools := found["failing_tools"]:
        say("\nTools that fail most", bold=True)
        say_table(
            ("TOOL", "ERRORS", "CALLS", "RATE", "TREND"),
            [
                (t["tool"], t["errors"], t["calls"], f"{t['errors'] / t['calls']:.0%}", t["trend"])
                for t in tools
            ],
        )
    say(
        f"\nWaiting for a person: {found['waiting']:,}"
        + "; see `evolve review`" * bool(found["waiting"])
    )
    return say(
        f"Cost: {counted(found['calls'], 'model call')}, {found['prompt_tokens']:,} prompt and "
        f"{found['completion_tokens']:,} completion tokens"
    )


def _state(row: Row) -> str:
    return ", ".join(filter(None, (row["status"], place(row))))


@click.command()
@click.argument("subject", metavar="[SKILL-OR-ID]", required=False)
@click.option("--since", help=SINCE_HELP)
@options.limit
@options.tenant
@options.as_json
def events(
    subject: str | None, since: str | None, limit: int | None, scope: Scope, as_json: bool
) -> None:
    """Show the audit log: every decision, and who made it."""
    from ..views.report import audit_log, parse_since

    start = parse_since(since) if since else 0
    with scope.read() as db:
        holder = scope.tenant_of_skill(db, subject, revised=True) if subject else ""
        rows = audit_log(db, scope.tenant(), subject, start, limit, holder)
    columns = {name: name for name in ("at", "name", "subject", "actor", "detail")}
    say_rows(rows, as_json, columns, "No events.", limit)
