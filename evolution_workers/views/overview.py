"""What a person browses, a page at a time and always within one tenant and its projects."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.errors import NotFound
from ..contracts.outcome import parse_outcome
from ..contracts.records import Candidate, Cluster, Event, Lesson, Revision, Row
from ..contracts.settings import Settings
from ..contracts.tenants import SEPARATOR, owner_of
from ..jobs import upkeep
from ..learning.thresholds import needed
from ..ledger import budget, journal, tables, votes
from ..ledger.store import Record, Store
from ..skills import catalog, revisions
from . import counts, effect, listings, queries, report, review

Item = TypeVar("Item")

PAGE_SIZE = 30
DIFFS_PER_PAGE = 10
MOST_SHOWN = 10


@dataclass(slots=True)
class Page(Generic[Item]):
    items: list[Item]
    number: int
    more: bool


def _window(query: sa.Select[Any], number: int, size: int = PAGE_SIZE) -> sa.Select[Any]:
    """One row more than a page says whether there is a next one, without a count."""
    return query.offset((number - 1) * size).limit(size + 1)


def _page(found: list[Item], number: int, size: int = PAGE_SIZE) -> Page[Item]:
    return Page(found[:size], number, len(found) > size)


def _slice(everything: list[Item], number: int, size: int = PAGE_SIZE) -> Page[Item]:
    return _page(everything[(number - 1) * size :], number, size)


def _one(db: Connection, store: Store[Record], key: str, tenant: str, noun: str) -> Record:
    if found := store.first(db, store.select(store.c.id == key, *store.of_tenant(tenant))):
        return found
    raise NotFound(f"no {noun} has the id {key}")


def tenants(db: Connection, app: str | None, search: str, number: int) -> Page[Row]:
    """Those with work for a reviewer first. With `app`, only that app and its users."""
    tally = tables.tallies.c
    outcomes = sa.select(tally.tenant, sa.func.sum(tally.count)).where(tally.name == "outcomes")
    episodes, waiting = Counter[str](), Counter[str]()
    for tenant, count in db.execute(outcomes.group_by(tally.tenant)):
        episodes[owner_of(tenant)] += int(count)
    for store in (tables.revisions, tables.lessons):
        held = sa.select(store.c.tenant).where(store.c.status == "pending_approval")
        waiting.update(map(owner_of, db.scalars(held)))
    rows = [
        {"app": own, "user": user, "episodes": episodes[name], "waiting": waiting[name]}
        for name in sorted(
            episodes.keys() | waiting.keys() | set(map(owner_of, catalog.tenants(db)))
        )
        for own, _, user in [name.partition(SEPARATOR)]
        if app in (None, own) and search.casefold() in f"{own}/{user}".casefold()
    ]
    return _slice(sorted(rows, key=lambda row: (-row["waiting"], -row["episodes"])), number)


def dashboard(db: Connection, settings: Settings, tenant: str, days: int) -> Row:
    """Each series covers the `days` up to its own latest activity; 0 is all of them."""
    first = _period_start(db, "outcomes", tenant, days)
    first_call = _period_start(db, "calls", tenant, days)
    outcomes = counts.daily(db, "outcomes", tenant, first)
    return {
        "outcomes": outcomes,
        "totals": sum(outcomes.values(), Counter()),
        "calls": counts.daily(db, "calls", tenant, first_call),
        "tokens": counts.totals(db, "tokens", tenant=tenant, day=first_call),
        "failing_tools": report.failing_tools(db, first, tenant),
        **counts.learned(db, tenant),
        # Without tenants an index alone gives the counts.
        "backlog": counts.backlog(db, None if settings.tenancy == "none" else tenant),
        "workers": len(upkeep.live_workers(db)),
        "paused": budget.current_pause(db, settings) is not None,
    }


def _period_start(db: Connection, name: str, tenant: str, days: int) -> int:
    """Imported outcomes keep their own dates, so the last 30 days may well be empty."""
    tally, tomorrow = tables.tallies.c, journal.day_of(time.time()) + 1
    own = (tally.name == name, *tables.tallies.of_tenant(tenant), tally.count > 0)
    if days and (
        last := db.scalar(sa.select(sa.func.max(tally.day)).where(*own, tally.day <= tomorrow))
    ):
        return int(last) - days + 1
    return db.scalar(sa.select(sa.func.min(tally.day)).where(*own)) or 0


def queue(db: Connection, tenant: str, number: int) -> Page[review.Held]:
    keys = db.scalars(_window(queries.held(tenant), number, DIFFS_PER_PAGE)).all()
    items = [review.held(db, key, tenant) for key in keys[:DIFFS_PER_PAGE]]
    return Page(items, number, len(keys) > DIFFS_PER_PAGE)


def skills(db: Connection, tenant: str, search: str, number: int) -> Page[Row]:
    words = search.casefold()
    rows = listings.skills(db, tenant)
    return _slice(
        [r for r in rows if words in f"{r['name']} {r['description']}".casefold()], number
    )


def skill(db: Connection, tenant: str, name: str) -> Row:
    """`skill` is None while a new Skill's first revision waits."""
    own = tables.skills.get(db, ids.skill_id(tenant, name))
    served = catalog.find(db, tenant, name)
    stores: tuple[Store[Any], ...] = (tables.revisions, tables.candidates, tables.lessons)
    known = any(s.count(db, *s.of_tenant(tenant), s.c.skill == name) for s in stores)
    if not (own or served or known):
        raise NotFound(f"no Skill is named {name}")
    entry = served or own
    if served and own and not own.present:  # inherited, but the tenant's entry holds the decisions
        entry = replace(served, pinned=own.pinned, live=own.live)
    return {
        "name": name,
        "skill": listings.skill_row(entry, 0) if entry else None,
        "document": served.document.decode("utf-8-sig", "replace") if served else None,
        "unwritten": bool(own and own.live != own.written),
    }


def history(db: Connection, tenant: str, name: str, number: int) -> Page[Revision]:
    return _slice(revisions.history(db, tenant, name), number, DIFFS_PER_PAGE)


def lessons(
    db: Connection, tenant: str, number: int, status: str = "", skill: str = "", search: str = ""
) -> Page[Lesson]:
    query = queries.lessons(tenant, skill, status, search)
    return _page(tables.lessons.all(db, _window(query, number)), number)


def lesson_counts(db: Connection, tenant: str) -> Counter[str]:
    lesson = tables.lessons.c
    query = sa.select(lesson.status, sa.func.count()).where(*tables.lessons.of_tenant(tenant))
    return Counter(dict(db.execute(query.group_by(lesson.status)).all()))


def lesson(db: Connection, tenant: str, key: str, number: int) -> Row:
    found = _one(db, tables.lessons, key, tenant, "Lesson")
    against = [vote.episode for vote in votes.latest(db, found.id, MOST_SHOWN)]
    return {
        "lesson": found,
        "effect": effect.of_lesson(db, found) if found.activated_at else None,
        "evidence": _evidence(db, found.cluster, number),
        "against": [*map(listings.episode_row, tables.episodes.many(db, against))],
        "events": events(db, tenant, 1, found.id).items,
    }


def _evidence(db: Connection, target: str, number: int) -> Page[Row]:
    """One episode for each family that votes, those that were reflected on first."""
    vote = tables.votes.c
    query = sa.select(vote.episode).where(vote.target == target, vote.seated == sa.true())
    query = query.order_by(vote.reflected.desc(), vote.completed_at.desc())
    keys = _page([*db.scalars(_window(query, number))], number)
    return Page(listings.evidence_rows(db, target, keys.items), number, keys.more)


def _progress(target: Cluster | Candidate, settings: Settings) -> Row:
    kind = type(target).__name__.lower()
    return {"target": target, "kind": kind, "needed": needed(target, settings)}


def targets(db: Connection, settings: Settings, tenant: str, kind: str, number: int) -> Page[Row]:
    """Clusters or candidates: the undecided first, and of those the nearest to the threshold."""
    store: Store[Any] = tables.clusters if kind == "clusters" else tables.candidates
    query = store.select(*store.of_tenant(tenant), store.c.support > 0).order_by(
        store.c.status.in_(("activated", "promoted")),
        store.c.status == "collecting",
        store.c.fresh.desc(),
        store.c.id,
    )
    return _page([_progress(t, settings) for t in store.all(db, _window(query, number))], number)


def target(db: Connection, settings: Settings, tenant: str, key: str, number: int) -> Row:
    store: Store[Any] = tables.clusters if key.startswith("cl-") else tables.candidates
    found = _one(db, store, key, tenant, "cluster or candidate")
    return _progress(found, settings) | {
        "evidence": _evidence(db, found.id, number),
        "events": events(db, tenant, 1, found.id).items,
    }


def episodes(db: Connection, tenant: str, number: int) -> Page[Row]:
    found = tables.episodes.all(db, _window(queries.episodes(tenant), number))
    return _page([*map(listings.episode_row, found)], number)


def episode(db: Connection, tenant: str, key: str) -> Row:
    found = _one(db, tables.episodes, key, tenant, "episode")
    cast = {vote.target: vote.seated for vote in tables.votes.where(db, episode=found.id)}
    return {
        "episode": listings.episode_row(found),
        "outcome": parse_outcome(found.body) if found.body else None,
        "votes": [
            {"target": each, "kind": type(each).__name__.lower(), "seated": cast[each.id]}
            for store in tables.voted.values()
            for each in store.many(db, cast)
        ],
        "events": events(db, tenant, 1, found.id).items,
    }


def events(db: Connection, tenant: str, number: int, *subject: str, only: str = "") -> Page[Event]:
    """`only` may be "decisions" (none about an episode) or "people"."""
    query, event = queries.events(tenant, *subject), tables.events.c
    if only == "people":
        query = query.where(event.actor != "")
    elif only == "decisions":
        query = query.where(~event.subject.startswith("ep-"))
    return _page(tables.events.all(db, _window(query, number)), number)


def skill_names(db: Connection, found: list[Event]) -> dict[str, str]:
    """Of the Skills that these events are about, by id."""
    skill = tables.skills.c
    query = sa.select(skill.id, skill.name).where(skill.id.in_({e.subject for e in found}))
    return dict(db.execute(query).all())
