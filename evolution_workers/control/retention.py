"""Old episodes lose their transcript, and later their text.

Their votes stay, and so does the protection against replay.
"""

import time
from typing import Any

import sqlalchemy as sa

from ..contracts.errors import SettingsError
from ..ledger import journal, tables, transcripts
from ..ledger.store import Store
from ..runtime.context import Context

_AT_ONCE = 2_000

_episode, _transcript = tables.episodes.c, tables.transcripts.c
_OLD = (
    sa.select(_episode.id)
    .where(_episode.body.is_not(None), _episode.received_at < sa.bindparam("before"))
    .where(_episode.status != "pending")
    .limit(_AT_ONCE)
)
_OLD_TRANSCRIPTS = (
    sa.select(_transcript.id)
    .join(tables.episodes.table, _episode.id == _transcript.id)
    .where(_transcript.stored_at < sa.bindparam("before"), _episode.status != "pending")
    .limit(_AT_ONCE)
)


def expire(context: Context, days: float | None = None) -> int:
    """By default after `retention_days`, where 0 keeps them for ever. Returns how many."""
    settings = context.settings
    if days is not None and not days >= 0:
        raise SettingsError("the number of days must be 0 or more")
    if days is None:
        days = settings.retention_days or None
    if limits := [n for n in (days, settings.transcript_retention_days or None) if n is not None]:
        _expire_transcripts(context, time.time() - min(limits) * journal.DAY)
    if days is None:
        return 0
    before, count = time.time() - days * journal.DAY, 0
    _expire_records(context, before)
    # A run expires after its worker has stopped; only a stop that comes meanwhile cuts it short.
    stopped = context.stopping.is_set()
    while stopped or not context.stopping.is_set():
        with context.ledger.read() as db:
            old = db.scalars(_OLD, {"before": before}).all()
        if not old:
            break
        with context.ledger.write() as db:
            still = (
                _episode.id.in_(old),
                _episode.status != "pending",
                _episode.received_at < before,
            )
            emptied = tables.episodes.table.update().where(*still).values(body=None, note="")
            count += db.execute(emptied).rowcount
    if count:
        with context.ledger.write() as db:
            journal.record(db, "", "episodes_expired", "retention", f"{count} episodes")
    return count


def _expire_transcripts(context: Context, before: float) -> None:
    while True:
        with context.ledger.read() as db:
            if not db.scalar(_OLD_TRANSCRIPTS.limit(1), {"before": before}):
                return
        with context.ledger.write() as db:
            transcripts.erase(db, db.scalars(_OLD_TRANSCRIPTS, {"before": before}).all())


def _expire_records(context: Context, before: float) -> None:
    # The last day's calls still count towards the rate limits.
    old: list[tuple[Store[Any], sa.ColumnElement[bool]]] = [
        (tables.calls, tables.calls.c.at < min(before, time.time() - journal.DAY)),
        (tables.rejects, tables.rejects.c.at < before),
        (tables.drafts, tables.drafts.c.created_at < before),
    ]
    with context.ledger.read() as db:
        old = [(store, due) for store, due in old if db.scalar(sa.select(sa.exists().where(due)))]
    for store, due in old:
        with context.ledger.write() as db:
            store.delete(db, due)
