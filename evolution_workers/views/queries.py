"""The selections that both the CLI's listings and the console's pages show."""

from typing import Any

import sqlalchemy as sa

from ..ledger import tables
from ..skills.revisions import WAITING

Query = sa.Select[Any]


def lessons(tenant: str | None, skill: str | None = "", status: str = "", text: str = "") -> Query:
    """Active ones first, then by support."""
    store = tables.lessons
    wanted = {name: value for name, value in (("status", status), ("skill", skill)) if value}
    query = store.select(*store.of_tenant(tenant)).filter_by(**wanted)
    if text:
        wording = store.c.failure_mode + " " + store.c.recommendation
        query = query.where(wording.icontains(text, autoescape=True))
    return query.order_by(store.c.status != "active", store.c.support.desc(), store.c.id)


def episodes(tenant: str | None) -> Query:
    """Newest first."""
    store = tables.episodes
    own = store.of_tenant(tenant)
    return store.select(store.c.status != "forgotten", *own).order_by(store.c.received_at.desc())


def events(tenant: str | None, *subjects: str) -> Query:
    """Newest first."""
    store = tables.events
    about = [store.c.subject.in_(subjects)] if subjects else []
    return store.select(*store.of_tenant(tenant), *about).order_by(store.c.id.desc())


def held(tenant: str | None) -> Query:
    """The ids of the revisions and Lessons that wait, oldest first."""
    waiting = sa.union_all(
        *(
            sa.select(store.c.id, store.c.created_at).where(
                store.c.status.in_(WAITING), *store.of_tenant(tenant)
            )
            for store in (tables.revisions, tables.lessons)
        )
    ).subquery()
    return sa.select(waiting.c.id).order_by(waiting.c.created_at, waiting.c.id)
