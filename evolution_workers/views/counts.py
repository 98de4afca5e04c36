"""The counts behind `status`, `report`, the console and the metrics. No tenant means all."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.work import QUEUES
from ..ledger import jobs, tables
from ..ledger.tables import lessons, revisions, skills, tallies


def daily(db: Connection, name: str, tenant: str | None, first_day: int) -> dict[int, Counter[str]]:
    """A tally's counts for each day that has some."""
    query = sa.select(tallies.c.day, tallies.c.key, sa.func.sum(tallies.c.count)).where(
        tallies.c.name == name, tallies.c.day >= first_day, *tallies.of_tenant(tenant)
    )
    days = defaultdict[int, Counter[str]](Counter)
    for day, key, count in db.execute(query.group_by(tallies.c.day, tallies.c.key)):
        days[day][key] = int(count)
    return days


def totals(db: Connection, *names: str, tenant: str | None = None, day: int = 0) -> Counter[str]:
    """These tallies' counts by key, from `day` on."""
    query = sa.select(tallies.c.key, sa.func.sum(tallies.c.count)).where(
        tallies.c.name.in_(names), tallies.c.day >= day, *tallies.of_tenant(tenant)
    )
    return +Counter({key: int(n) for key, n in db.execute(query.group_by(tallies.c.key))})


def waiting(db: Connection, tenant: str | None) -> int:
    """Revisions and Lessons that need a person's decision."""
    return sum(
        store.count(db, store.c.status == "pending_approval", *store.of_tenant(tenant))
        for store in (revisions, lessons)
    )


def learned(db: Connection, tenant: str | None) -> dict[str, int]:
    """The Lessons and learned Skills that are served."""
    return {
        "lessons": lessons.count(db, lessons.c.status == "active", *lessons.of_tenant(tenant)),
        "skills": skills.count(db, skills.c.present, skills.c.live > 0, *skills.of_tenant(tenant)),
    }


def backlog(db: Connection, tenant: str | None) -> dict[str, Counter[str]]:
    """For each queue, how many jobs are pending, deferred and failed."""
    job = tables.jobs.c
    query = sa.select(job.state, job.queue, sa.func.count()).where(*tables.jobs.of_tenant(tenant))
    queues: dict[str, Counter[str]] = {queue: Counter() for queue in QUEUES}
    for state, queue, count in db.execute(query.group_by(job.state, job.queue)):
        queues[queue]["pending" if state in jobs.PENDING else state] += count
    return queues


def oldest_job(db: Connection, states: Sequence[str], queues: Sequence[str] = QUEUES) -> float:
    """When it was made; now, if there is none. Ids rise with age, so an index finds it."""
    job = tables.jobs.c
    first = sa.select(sa.func.min(job.id)).where(job.state.in_(states), job.queue.in_(queues))
    oldest = sa.select(job.created_at).where(job.id == first.scalar_subquery())
    return db.scalar(oldest) or time.time()
