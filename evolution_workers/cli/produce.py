"""The commands that hand outcomes and verdicts to the workers."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from . import options
from .learn import Input
from .output import complain, counted, notice, say, say_cost_of_names
from .scope import Scope

if TYPE_CHECKING:
    from ..client.backend import Who
    from ..client.link import Link
    from ..contracts.serving import FeedbackResult
    from ..runtime.context import Context

_OFF = "Learning is off (enabled = false), so nothing was recorded."


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.tenant
def publish(paths: tuple[str, ...], scope: Scope) -> None:
    """Hand outcomes and traces to the workers.

    A PATH is a file, a folder, or - for standard input. Outcomes are redacted, and go to
    server_url or redis_url. Without either, or while it is down, they wait in the spool.
    """
    from ..client.backend import Who
    from ..client.link import BATCH, Link
    from ..client.timeouts import REFUSALS
    from ..contracts.limits import MIB
    from ..fleet.batching import batches

    settings, source, fates = scope.settings, Input(paths), Counter[str]()
    if not settings.enabled:
        notice(_OFF)
        return
    link = Link(settings)
    _deliver_spool(link)
    # A pipe may stay open for long, and what has come through it must not wait for more.
    size = 1 if settings.server_url or "-" in paths else BATCH
    who = Who.of(scope.app, scope.user, scope.project)
    for batch in batches(_entries(source, who, link), size, len, MIB):
        try:
            fates[link.outcomes.post(batch)] += len(batch)
        except REFUSALS as error:
            source.rejected += len(batch)
            complain(f"the server refused an outcome: {error}")
    delivered, total = _deliver_spool(link), fates.total()
    remote = "the server" if settings.server_url else "Redis" if settings.redis_url else ""
    if fates["held"] and not (delivered and remote):
        complain(f"{counted(fates['held'], 'outcome')} could be neither sent nor spooled")
        sys.exit(1)
    if not remote:
        say(f"Spooled {counted(total, 'outcome')} for `evolve run` or `evolve worker`.")
    elif delivered or fates["sent"] == total:
        say(f"Published {counted(total, 'outcome')} to {remote}.")
    else:
        say(f"Published {fates['sent']:,} and spooled {fates['spooled']:,}.")
        notice(f"The next `evolve publish` or Client in this workspace delivers them to {remote}.")
    sys.exit(bool(source.rejected))


def _deliver_spool(link: "Link") -> bool:
    """For as long as the destination takes what it is sent."""
    outbox = link.outcomes
    while not (delivered := outbox.flush(0.5)) and outbox.busy and not outbox.trouble:
        pass
    return delivered


def _entries(source: Input, who: "Who", link: "Link") -> Iterator[bytes]:
    from ..client.client import encoded
    from ..contracts.errors import InvalidInput
    from ..traces.keeping import as_sent

    untold = not (link.settings.evidence or link.sends_transcripts)
    for raw in source.outcomes():
        if untold and raw.transcript:
            untold = False
            say_cost_of_names()
        outcome = as_sent(raw, link.sends_transcripts)
        try:
            yield encoded(who.stamp(outcome))
        except InvalidInput as error:
            source.rejected += 1
            complain(f"task {outcome.task_id}: {error}")


@click.command()
@click.argument("task")
@click.option("--good", is_flag=True, help="The task succeeded.")
@click.option("--bad", is_flag=True, help="The task failed.")
@click.option("--source", help="The outcome's source, if several have this id.")
@options.tenant
def feedback(task: str, good: bool, bad: bool, source: str | None, scope: Scope) -> None:
    """Replace a task's verdict.

    TASK is a task's id or an episode's, as `evolve episodes` lists them. What was learned from
    the old verdict is looked at again.
    """
    from ..client import Client

    if good == bad:
        raise click.UsageError("give either --good or --bad")
    if scope.settings.server_url:
        result = Client(scope.workspace, scope.app, scope.user).feedback(task, good, source)
        if result.error:
            complain(result.error)
            sys.exit(1)
        _say_result(result)
    else:
        _apply(scope, task, good, source)


def _apply(scope: Scope, task: str, good: bool, source: str | None) -> None:

    from ..client.link import Link
    from ..fleet import feedback
    from ..fleet.intake import unread

    settings, tenant = scope.settings, scope.tenant() or ""
    if settings.enabled:
        Link(settings).verdicts.flush(5)  # older verdicts must not follow this one
    # An outcome that is still unread needs a real ledger to go to.
    with scope.created() if unread(settings) else scope.opened() as context:
        result = feedback.give(context, tenant, task, good, source)
        _say_result(result)
        if result.status == "applied":
            _follow_up(context)


def _follow_up(context: "Context") -> None:
    """On a laptop with no worker, do now what costs nothing, such as retracting a Skill."""
    import time

    from ..contracts.work import QUEUES, Queue
    from ..fleet.embedded import embedded_worker
    from ..jobs import dispatch, upkeep
    from ..ledger.tables import runs

    settings = context.settings
    with context.ledger.read() as db:
        if upkeep.live_workers(db):
            return
        # Where a model has been reflecting, the miner must not take over its work.
        paid = settings.model or runs.count(db, runs.c.calls > 0)
    if settings.on_sqlite and not settings.redis_url:
        queues: list[Queue] = ["promotion"] if paid else [*QUEUES]
        with embedded_worker(context, queues, local=True):
            while dispatch.awaited(context, queues):
                time.sleep(0.02)
    if dispatch.jobs_left(context):
        notice("`evolve run` or a worker will learn from the new verdict.")


def _say_result(result: "FeedbackResult") -> None:
    if result.status == "disabled":
        notice(_OFF)
    elif result.status == "pending":
        notice("The server does not answer. The verdict is kept, and the next Client delivers it.")
    else:
        tense = "is now" if result.status == "applied" else "already was"
        say(f"The task {result.task_id} {tense} a verified {result.verdict}.")
