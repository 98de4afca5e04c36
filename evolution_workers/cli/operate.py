"""The commands that operate a fleet."""

from dataclasses import asdict

import click

from . import options
from .main import leave
from .output import (
    Columns,
    counted,
    notice,
    say,
    say_if_cut,
    say_item,
    say_json,
    say_rows,
)
from .scope import Scope


@click.command()
@options.limit
@options.workspace
@options.as_json
def runs(limit: int | None, scope: Scope, as_json: bool) -> None:
    """List the runs with their calls, tokens and deferred work."""
    from ..jobs import spending

    with scope.read() as db:
        rows = spending.runs(db, scope.settings, limit)
    columns: Columns = {
        "started": lambda run: run["started_at"] or "not yet",
        "kind": "kind",
        "calls": lambda run: f"{run['calls']:,}",
        "budget": lambda run: f"{run['max_calls']:,}" if run["max_calls"] else "unlimited",
        "tokens": lambda run: f"{run['prompt_tokens'] + run['completion_tokens']:,}",
        "deferred": lambda run: f"{run['deferred']:,}",
        "run": lambda run: run["name"] + (run["tenant"] and f" ({run['tenant']})"),
    }
    say_rows(rows, as_json, columns, "No runs yet.", limit)


@click.command()
@click.option(
    "--max-calls", type=int, help="The new run's budget; 0 is unlimited.  [default: the setting]"
)
@options.workspace
@options.as_json
def resume(scope: Scope, as_json: bool) -> None:
    """Give deferred work a new run, for the workers to do now."""
    from ..jobs import spending

    budget = scope.settings.max_evolution_calls_per_run
    with scope.opened() as context:
        resumed = spending.resume(context, budget)
    if as_json:
        say_json(asdict(resumed))
    elif resumed.run:
        calls = counted(budget, "call") if budget else "unlimited calls"
        say(f"Gave {counted(resumed.jobs, 'deferred job')} to {resumed.run}, with {calls}.")
    else:
        say("Nothing is deferred.")
    for obstacle in resumed.obstacles:
        notice(obstacle)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--retry", is_flag=True, help="Run these failed jobs again; without IDs, all.")
@click.option("--discard", is_flag=True, help="Delete these failed jobs and rejected entries.")
@click.option("--all", "everything", is_flag=True, help="With --discard, in place of IDs.")
@options.limit
@options.workspace
@options.as_json
def jobs(
    ids: tuple[str, ...],
    retry: bool,
    discard: bool,
    everything: bool,
    limit: int | None,
    scope: Scope,
    as_json: bool,
) -> None:
    """List failed jobs and rejected entries; retry or discard them."""
    from ..jobs import failures

    if retry and discard:
        raise click.UsageError("choose --retry or --discard")
    if (everything and ids) or (discard and not (everything or ids)):
        raise click.UsageError("give either IDs or --all")
    with scope.opened() as context:
        if retry or discard:
            done = (failures.retry if retry else failures.discard)(context, ids)
            return _say_done("retried" if retry else "discarded", done.count, done.notes, as_json)
        with context.ledger.read() as db:
            rows = failures.listing(db, ids, limit)
    if as_json:
        return say_json(rows)
    for row in rows:
        what = f"{row['step']} {row['subject']}" if row["state"] == "failed" else row["origin"]
        say(f"{row['id']}  {row['state']}: {what}, from {row['at']}", bold=True)
        say_item(row["cause"])
        if excerpt := row.get("excerpt"):
            say_item(excerpt if ids else excerpt[:200], dim=True)
    say_if_cut(rows, limit)
    if not rows:
        say("No failed jobs and no rejected entries.")
    return None


def _say_done(verb: str, count: int, notes: list[str], as_json: bool) -> None:
    if as_json:
        say_json({verb: count, "notes": notes})
    else:
        say(f"{verb.capitalize()} {count:,}.")
    for note in notes:
        notice(note)


@click.command()
@click.option("--model", help="Check this model in place of the setting's.")
@click.option("--base-url", metavar="URL", help="Another server that speaks that API.")
@options.workspace
@options.as_json
def doctor(scope: Scope, as_json: bool) -> None:
    """Check Redis, the ledger, the workspace, workers and the model."""
    from ..fleet.doctor import examine

    findings = examine(scope.settings)
    if as_json:
        say_json([*map(asdict, findings)])
    else:
        colours = {"ok": "green", "warning": "yellow", "broken": "red"}
        for finding in findings:
            say(
                f"{finding.status:<9}{finding.check:<11}{finding.detail}",
                fg=colours[finding.status],
            )
            if finding.remedy:
                say_item(finding.remedy, indent=20)
    if any(finding.status == "broken" for finding in findings):
        raise click.exceptions.Exit(1)


@click.command()
@click.option("--address", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--port", type=click.IntRange(0, 65_535), default=5555, show_default=True)
@options.workspace
def flower(address: str, port: int, scope: Scope) -> None:
    """Watch the workers and their tasks in a browser.

    The user is evolve. The password is the setting flower_password, or else a new one.
    """
    settings = scope.settings

    from ..fleet import logs
    from ..fleet.flower import USER, Dashboard

    logs.configure(settings)
    dashboard = Dashboard(settings, address, port)
    say(f"Flower: {dashboard.url}")
    say(f"User: {USER}")
    if not settings.flower_password:
        say(f"Password: {dashboard.password}")
    if not dashboard.on_loopback:
        notice("Other hosts can reach this address, over plain HTTP. Put TLS in front of it.")
    dashboard.serve()
    leave(0)
