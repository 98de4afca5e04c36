"""Which jobs a worker sends next: no more than it can run, so the backlog stays in the ledger."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.settings import Settings
from ..contracts.tenants import owner_of
from ..contracts.work import Job, JobState, Queue
from ..ledger import budget, jobs, tables
from ..runtime.context import Context
from .metering import misconfiguration

MINED_AT_ONCE = 250
QUICK_JOBS_AT_ONCE = 20
# The miner only computes, so further threads would hold episodes in memory and add nothing.
MINER_SLOTS = 2
# A provider that has failed every call for this long gets only a few, until one succeeds.
OUTAGE_SECONDS, PROBES = 10, 2

_job = tables.jobs.c
_queues = _job.queue.in_(sa.bindparam("queues", expanding=True))
_EXISTS = sa.exists().where(_job.state.in_(sa.bindparam("states", expanding=True)), _queues)
_ANY = sa.select(_EXISTS)
_OWN = sa.select(_EXISTS.where((_job.run == sa.bindparam("run")) | (_job.queue == "promotion")))
_IN_HAND = (
    sa.select(_job.token, _job.owner, _job.queue, _job.tenant, _job.run)
    .where(_job.state.in_(jobs.IN_HAND))
    .distinct()
)
_NEXT = (
    tables.jobs.select(_job.state == sa.bindparam("state"), _job.queue == sa.bindparam("queue"))
    .order_by(_job.priority, _job.id)
    .limit(sa.bindparam("limit"))
)


class Triage(Protocol):
    """Decides which episodes get a model call. Dispatch only asks."""

    def is_due(self, db: Connection) -> bool: ...

    def triage(self, db: Connection, settings: Settings) -> bool: ...

    def calls_to_finish(self, job: Job, settings: Settings) -> int: ...


def has_work(context: Context, queues: Sequence[Queue], triage: Triage) -> bool:
    """A cheap look, for a worker that is idle."""
    model = context.settings.model
    states = ["new", "ready"] if model else ["new", "waiting", "ready"]
    with context.ledger.read() as db:
        ready = db.scalar(_ANY, {"states": states, "queues": queues})
        return bool(ready or (model and "reflection" in queues and triage.is_due(db)))


def any_pending(db: Connection, queues: Sequence[Queue]) -> bool:
    return bool(db.scalar(_ANY, {"states": jobs.PENDING, "queues": queues}))


def next_messages(
    context: Context, queues: Sequence[Queue], triage: Triage, threads: int, in_phases: bool
) -> list[list[Job]]:
    """Mark the next jobs as sent, a list per Celery message.

    `in_phases` is for input that has an end: free steps wait for all the evidence, so that
    each Skill is written once and the order of the input does not matter.
    """
    settings = context.settings
    with context.ledger.write() as db:
        if settings.model and "reflection" in queues and triage.triage(db, settings):
            context.work_changed.set()
        picker = _Picker(context, db, triage, threads)
        # Later stages first, so that a backlog of reflections never starves them.
        stages: list[Queue] = ["promotion", "synthesis", "reflection"]
        for at, queue in enumerate(stages):
            paid = bool(settings.model) and queue != "promotion"
            if queue not in queues or picker.free <= 0 or (paid and picker.paused):
                continue
            earlier = [stage for stage in stages[at + 1 :] if stage in queues]
            if not (in_phases and not paid and earlier and any_pending(db, earlier)):
                picker.pick(queue, paid)
        jobs.mark_sent(db, picker.messages, context.worker, settings.lease_seconds)
    return picker.messages


class _Picker:
    def __init__(self, context: Context, db: Connection, triage: Triage, threads: int) -> None:
        self._db, self._settings, self._triage = db, context.settings, triage
        in_hand = db.execute(_IN_HAND).all()
        self._busy = len({row.token for row in in_hand if row.owner == context.worker})
        self.free = (threads if self._settings.model else min(threads, MINER_SLOTS)) - self._busy
        self.paused = bool(
            self._settings.model
            and (misconfiguration(context) or budget.current_pause(db, self._settings))
        )
        self._failing = (trouble := context.trouble) and time.time() - trouble[1] > OUTAGE_SECONDS
        self.messages: list[list[Job]] = []
        self._calls = Counter(
            (owner_of(row.tenant), row.run) for row in in_hand if row.queue != "promotion"
        )
        self._left: dict[tuple[str, str], int | None] = {}

    def pick(self, queue: Queue, paid: bool) -> None:
        mining = queue == "reflection" and not paid
        size = 1 if paid else MINED_AT_ONCE if mining else QUICK_JOBS_AT_ONCE
        states: list[JobState] = ["ready", "new", "waiting"] if mining else ["ready"]
        if paid and self._failing:
            self.free = min(self.free, PROBES - self._busy - len(self.messages))
        for state in states:
            if self.free > 0:
                where = {"state": state, "queue": queue, "limit": self.free * size}
                self._pack(tables.jobs.all(self._db, _NEXT, **where), size, paid)

    def _pack(self, found: list[Job], size: int, paid: bool) -> None:
        """A message holds jobs of one step. A job that has failed before goes alone."""
        batches: dict[str, list[Job]] = {}
        for job in found:
            alone = bool(job.strikes or job.failures)
            batch = batches.get(job.step)
            if batch and not alone and len(batch) < size:
                batch.append(job)
            elif self.free > 0 and (not paid or self._affordable(job)):
                self.free -= 1
                self.messages.append([job])
                if not alone:
                    batches[job.step] = self.messages[-1]

    def _affordable(self, job: Job) -> bool:
        """Begin no more than the budget can finish."""
        payer = owner_of(job.tenant), job.run
        if payer not in self._left:
            self._left[payer] = budget.allowance(self._db, self._settings, *payer).left
        left = self._left[payer]
        calls = self._triage.calls_to_finish(job, self._settings)
        if left and calls and self._calls[payer] >= max(1, left // calls):
            return False
        self._calls[payer] += 1
        return True


def unsend(context: Context, messages: Sequence[Sequence[Job]]) -> None:
    """These never reached the broker, so nobody need wait for them to be missed."""
    tokens = [message[0].token for message in messages]
    with context.ledger.write() as db:
        jobs.hand_back(db, _job.state == "sent", _job.token.in_(tokens))


def awaited(context: Context, queues: Sequence[Queue]) -> bool:
    """Whether this process's own run still has work in these queues."""
    with context.ledger.read() as db:
        return bool(db.scalar(_OWN, {"states": jobs.PENDING, "queues": queues, "run": context.run}))


def jobs_left(context: Context) -> int:
    with context.ledger.read() as db:
        return tables.jobs.count(db, _job.state.in_(jobs.PENDING))
