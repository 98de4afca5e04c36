"""A job's life: asked for, sent, claimed under a lease, and finished exactly once."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.work import QUEUE_OF, Job, JobState, Step
from . import journal
from .tables import events, jobs

# A strike is a claim that never reported back. One is bad luck; a suspect runs alone.
SUSPECT_STRIKES, MOST_STRIKES = 2, 4
IN_HAND: tuple[JobState, ...] = ("sent", "running")
UNDER_WAY: tuple[JobState, ...] = ("ready", *IN_HAND, "delayed")
TIMED: tuple[JobState, ...] = (*IN_HAND, "delayed")
PENDING: tuple[JobState, ...] = ("new", "waiting", *UNDER_WAY)
_STATE = ("state", "until", "owner", "token", "strikes", "failures", "delays", "again", "error")
_STATE_AND_PLACE = (*_STATE, "priority", "company")

_by_ids = jobs.c.id.in_(sa.bindparam("ids", expanding=True))
_CLAIM = (
    jobs.table.update()
    .where(_by_ids, jobs.c.state == "sent")
    .values(state="running", strikes=jobs.c.strikes + 1, again=False)
    .values({name: sa.bindparam(f"new_{name}") for name in ("owner", "token", "until")})
    .returning(*jobs.c)
)
_HELD = jobs.select(_by_ids, jobs.c.token == sa.bindparam("token"))
_DELETE = jobs.table.delete().where(_by_ids)
_OF_SUBJECT = jobs.select(
    jobs.c.subject == sa.bindparam("subject"), jobs.c.step == sa.bindparam("step")
)


def new(tenant: str, step: Step, subject: str, run: str = "", priority: int = 0) -> Job:
    state: JobState = "new" if step == "reflect" else "ready"
    queue = QUEUE_OF[step]
    return Job(
        tenant=tenant,
        step=step,
        queue=queue,
        subject=subject,
        state=state,
        run=run,
        priority=priority,
    )


def find(db: Connection, step: Step, subject: str) -> Job | None:
    return jobs.first(db, _OF_SUBJECT, step=step, subject=subject)


def enqueue(
    db: Connection, tenant: str, step: Step, subject: str, run: str = "", priority: int = 0
) -> None:
    """At most one job per step and subject. One that is running now will run once more."""
    job = find(db, step, subject)
    if job is None:
        jobs.add(db, new(tenant, step, subject, run, priority))
    elif job.state == "running" and not job.again:
        job.again = True
        jobs.save(db, job, only=["again"])


def mark_sent(
    db: Connection, messages: Sequence[Sequence[Job]], worker: str, lease_seconds: float
) -> None:
    """The jobs of one message share a token. If nobody claims them in time, they are sent again."""
    until = time.time() + lease_seconds
    for message in messages:
        token = secrets.token_hex(8)
        for job in message:
            job.state, job.owner, job.token, job.until = "sent", worker, token, until
    sent = (job for message in messages for job in message)
    jobs.save(db, *sent, only=["state", "owner", "token", "until"])


def claim(db: Connection, ids: Sequence[int], worker: str, lease_seconds: float) -> list[Job]:
    """Those still to be had, under one new token. A repeated message gets none.

    The strike is counted now, since a killed worker counts nothing.
    """
    lease = {"new_owner": worker, "new_token": secrets.token_hex(8)}
    found = jobs.all(db, _CLAIM, ids=ids, new_until=time.time() + lease_seconds, **lease)
    return sorted(found, key=lambda job: job.id)


def add_strikes(db: Connection, held: Sequence[Job], count: int) -> None:
    own = (_by_ids, jobs.c.token == held[0].token)
    update = jobs.table.update().where(*own).values(strikes=jobs.c.strikes + count)
    db.execute(update, {"ids": [job.id for job in held]})


def hand_back(db: Connection, *conditions: sa.ColumnElement[bool]) -> None:
    """Undo the sending or the claim, so that nobody waits for a lease to end."""
    strikes = jobs.c.strikes - sa.case((jobs.c.state == "running", 1), else_=0)
    update = jobs.table.update().where(jobs.c.state.in_(IN_HAND), *conditions)
    db.execute(update.values(state="ready", strikes=strikes, owner="", token=""))


def renew(db: Connection, tokens: Collection[str], lease_seconds: float) -> None:
    held = (jobs.c.state == "running", jobs.c.token.in_(tokens))
    db.execute(jobs.table.update().where(*held).values(until=time.time() + lease_seconds))


def still_held(db: Connection, claimed: Sequence[Job]) -> list[Job]:
    return jobs.all(db, _HELD, ids=[job.id for job in claimed], token=claimed[0].token)


def finish(db: Connection, held: Sequence[Job]) -> None:
    for job in held:
        if job.again:
            job.failures = job.delays = 0
            release(db, [job], "ready")
    remove(db, [job for job in held if job.state != "ready"])


def remove(db: Connection, done: Sequence[Job]) -> None:
    if done:
        db.execute(_DELETE, {"ids": [job.id for job in done]})


def release(
    db: Connection, held: Sequence[Job], state: JobState, until: float = 0, error: str = ""
) -> None:
    """Give jobs back in good order, which shows that they did not kill their worker."""
    for job in held:
        job.state, job.until, job.error = state, until, error
        job.owner, job.token, job.strikes, job.again = "", "", 0, False
    jobs.save(db, *held, only=_STATE_AND_PLACE)
    if state == "failed":
        for job in held:
            journal.record(db, job.tenant, "job_failed", job.subject, f"{job.step}: {error}")


def recover(db: Connection, dead_workers: Collection[str] = ()) -> None:
    """Make ready what is due, lost in Redis or left by a dead worker."""
    late = jobs.c.state.in_(TIMED) & (
        (jobs.c.until <= time.time()) | jobs.c.owner.in_(dead_workers)
    )
    killers = jobs.all(db, jobs.select(late, jobs.c.strikes >= MOST_STRIKES))
    release(db, killers, "failed", error=f"its worker died {MOST_STRIKES} times while running it")
    db.execute(jobs.table.update().where(late).values(state="ready", owner="", token=""))


def restart(db: Connection, *conditions: sa.ColumnElement[bool], run: str) -> int:
    """Start jobs afresh on another run. Episodes go through triage again."""
    state = sa.case((jobs.c.step == "reflect", "new"), else_="ready")
    cleared = {"failures": 0, "delays": 0, "company": 0, "error": "", "owner": "", "token": ""}
    update = jobs.table.update().where(*conditions).values(state=state, run=run, **cleared)
    return db.execute(update).rowcount


def note_deferrals(db: Connection, deferred: Sequence[Job]) -> None:
    events.add(db, *(journal.event(j.tenant, "deferred", j.subject, j.error) for j in deferred))
    for tenant, count in Counter(job.tenant for job in deferred).items():
        journal.tally(db, "deferrals", tenant, {"": count})
