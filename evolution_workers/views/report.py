"""A period in figures: what was learned, which tools fail, what waits, and what it cost."""

import re
import time
from collections import Counter
from dataclasses import asdict
from functools import partial

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.dates import iso, parse_moment
from ..contracts.errors import SettingsError
from ..contracts.records import Row
from ..contracts.tenants import labels
from ..ledger import journal
from ..ledger.tables import events, lessons, revisions
from . import counts, listings, queries
from .counts import daily

MOST_TOOLS = 10
MOST_LEARNED = 50
_UNITS = {"m": 60, "h": 3600, "d": journal.DAY, "w": 7 * journal.DAY}
# Two standard errors: a smaller change of the error rate may well be chance.
_CLEAR_CHANGE = 2


def parse_since(text: str) -> float:
    """A span such as `7d` or `12 hours`, or a date."""
    if span := re.fullmatch(
        r"(\d{1,5}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)", text.strip().lower()
    ):
        return time.time() - int(span[1]) * _UNITS[span[2][0]]
    try:
        return parse_moment(text).timestamp()
    except ValueError as error:
        raise SettingsError(f"--since takes a span such as 7d, or a date: {error}") from None


def report(db: Connection, since: float, tenant: str | None = None) -> Row:
    """Counts are kept by day, so they start with the UTC day of `since`."""
    first = journal.day_of(since)
    total = partial(counts.totals, db, tenant=tenant, day=first)

    learned = queries.lessons(tenant).where(lessons.c.activated_at >= since)
    served = (revisions.c.was_served, revisions.c.number > 0, revisions.c.decided_at >= since)
    changed = revisions.select(*served, *revisions.of_tenant(tenant))
    changed = changed.order_by(revisions.c.decided_at.desc())
    tokens = total("tokens")
    return {
        "since": iso(since),
        "outcomes": dict(total("outcomes")),
        "lessons": [*map(listings.lesson_row, lessons.all(db, learned.limit(MOST_LEARNED)))],
        "revisions": [*map(listings.revision_row, revisions.all(db, changed.limit(MOST_LEARNED)))],
        "failing_tools": failing_tools(db, first, tenant),
        "waiting": counts.waiting(db, tenant),
        "calls": total("calls").total(),
        "prompt_tokens": tokens["prompt"],
        "completion_tokens": tokens["completion"],
    }


def failing_tools(db: Connection, first_day: int, tenant: str | None) -> list[Row]:
    """Most errors first. The trend compares the later half of the active days with the earlier."""
    calls, errors = (daily(db, name, tenant, first_day) for name in ("tool_calls", "tool_errors"))
    days = sorted(calls)
    halves = days[: len(days) // 2], days[len(days) // 2 :]
    rows = []
    for tool, failed in sum(errors.values(), Counter()).most_common(MOST_TOOLS):
        early, late = [
            (sum(errors[day][tool] for day in half), sum(calls[day][tool] for day in half))
            for half in halves
        ]
        made = max(failed, early[1] + late[1])
        trend = _trend(*early, *late)
        rows.append({"tool": tool, "errors": failed, "calls": made, "trend": trend})
    return rows


def _trend(old_errors: int, old_calls: int, new_errors: int, new_calls: int) -> str:
    if min(old_calls, new_calls) < 10:
        return "too few calls to tell"
    pooled = (old_errors + new_errors) / (old_calls + new_calls)
    spread = (pooled * (1 - pooled) * (1 / old_calls + 1 / new_calls)) ** 0.5
    change = new_errors / new_calls - old_errors / old_calls
    if abs(change) <= _CLEAR_CHANGE * spread:
        return "steady"
    return "rising" if change > 0 else "falling"


def audit_log(
    db: Connection,
    tenant: str | None = None,
    subject: str | None = None,
    since: float = 0,
    limit: int | None = None,
    holder: str = "",
) -> list[Row]:
    """The latest events, oldest first. `subject` is an id or the name of `holder`'s Skill."""
    subjects = (subject, ids.skill_id(holder or tenant or "", subject)) if subject else ()
    found = events.all(
        db, queries.events(tenant, *subjects).where(events.c.at >= since).limit(limit)
    )
    return [
        asdict(event) | {"at": iso(event.at), **labels(event.tenant)} for event in reversed(found)
    ]
