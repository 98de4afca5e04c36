"""What happened: an event for each decision, and daily tallies."""

import time
from collections import Counter

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Event
from .tables import events

DAY = 86_400

# Both databases share this syntax; SQLAlchemy has only a construct for each.
_ADD = sa.text(
    'INSERT INTO tallies (name, tenant, day, "key", count) VALUES (:name, :tenant, :day, :key, :n) '
    'ON CONFLICT (name, tenant, day, "key") DO UPDATE SET count = tallies.count + excluded.count'
)

Tallies = Counter[tuple[str, str, int, str]]  # name, tenant, day, key


def day_of(moment: float) -> int:
    return int(moment // DAY)


def event(tenant: str, name: str, subject: str, detail: str = "", actor: str = "") -> Event:
    return Event(
        tenant=tenant, at=time.time(), name=name, subject=subject, detail=detail, actor=actor
    )


def record(
    db: Connection, tenant: str, name: str, subject: str, detail: str = "", actor: str = ""
) -> None:
    events.add(db, event(tenant, name, subject, detail, actor))


def add_tallies(db: Connection, counts: Tallies) -> None:
    columns = ("name", "tenant", "day", "key")
    if rows := [dict(zip(columns, key, strict=True), n=n) for key, n in counts.items() if n]:
        db.execute(_ADD, rows)


def tally(db: Connection, name: str, tenant: str, counts: dict[str, int]) -> None:
    """Add to today's counts."""
    today = day_of(time.time())
    add_tallies(db, Counter({(name, tenant, today, key): n for key, n in counts.items()}))


def last_event(db: Connection) -> int:
    return db.scalar(sa.select(sa.func.max(events.c.id))) or 0
