"""Which episodes a model should read now, which wait for one, and which are only counted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Candidate, Cluster, Lesson
from ..contracts.settings import Settings
from ..contracts.work import FOLLOW_UP, MINING, SAMPLE, SUCCESS, URGENCY_STEP, Job, Kind
from ..learning import repeats
from ..ledger import budget, jobs, journal, tables, votes
from ..ledger.tables import episodes, kinds
from ..runtime.context import Context
from .voting import VoteBatch

_SORTED_AT_ONCE, _PLANNED_AT_ONCE, _COUNTED_AT_ONCE = 2_000, 200, 500

_job = tables.jobs.c
_NEW = tables.jobs.select(_job.state == "new", _job.queue == "reflection", _job.priority > MINING)
_NEW = _NEW.limit(_SORTED_AT_ONCE)
_WAIT = (
    tables.jobs.table.update()
    .where(_job.id.in_(sa.bindparam("ids", expanding=True)))
    .values(state="waiting")
)
_DUE = kinds.select(kinds.c.due == sa.true()).order_by(kinds.c.waiting.desc())
_DUE = _DUE.limit(_PLANNED_AT_ONCE)
_ANY_DUE = sa.select(sa.exists().where(kinds.c.due == sa.true()))
_OF_KIND = tables.jobs.select(
    _job.topic == sa.bindparam("topic"), _job.kind == sa.bindparam("kind")
)
_UNDER_WAY = _OF_KIND.where(_job.state.in_(jobs.UNDER_WAY), _job.priority > MINING)
_WAITING = _OF_KIND.where(_job.state == "waiting").limit(sa.bindparam("limit"))
_COUNTED = (
    episodes.table.update()
    .where(episodes.c.id.in_(sa.bindparam("ids", expanding=True)))
    .values(status="counted", reflector="model", note="")
)
_STRANDED = sa.and_(
    kinds.c.due == sa.false(),
    kinds.c.waiting > 0,
    ~sa.exists().where(
        _job.topic == kinds.c.topic, _job.state.in_(jobs.UNDER_WAY), _job.kind == kinds.c.id
    ),
)


class Read(NamedTuple):
    """An episode's job, and the ids of what it then voted for."""

    job: Job
    targets: Sequence[str]
    meets_lessons: bool = False


def wake_stranded(context: Context) -> None:
    """Look again at episodes that wait for a reflection which has failed or was deferred."""
    with context.ledger.read() as db:
        if not db.scalar(sa.select(sa.exists().where(_STRANDED))):
            return
    with context.ledger.write() as db:
        db.execute(kinds.table.update().where(_STRANDED).values(due=True))
    context.work_changed.set()


def is_due(db: Connection) -> bool:
    return bool(db.scalar(_ANY_DUE))


def groups_at_once(db: Connection, topics: Collection[str]) -> dict[str, int]:
    known = {topic.id: topic for topic in kinds.many(db, topics)}
    return {topic: repeats.groups_at_once(known.get(topic)) for topic in topics}


def note_readings(db: Connection, readings: Sequence[Read]) -> None:
    """A kind's repeats will be counted for what at least half of its episodes voted for."""
    by_kind: defaultdict[str, list[Read]] = defaultdict(list)
    for read in readings:
        by_kind[read.job.kind].append(read)
    asked = Counter(key for read in readings for key in (read.job.kind, read.job.topic))
    found = kinds.many(db, asked)
    for kind in found:
        kind.asked += asked[kind.id]
        if own := by_kind.get(kind.id):
            voted = Counter(target for read in own for target in read.targets)
            kind.barren = 0 if voted else kind.barren + len(own)
            if voted or repeats.is_barren(kind):
                kind.targets = [key for key, count in voted.items() if 2 * count >= len(own)]
            kind.meets_lessons = any(read.meets_lessons for read in own)
            kind.due = kind.waiting > 0
    kinds.save(db, *found, only=["asked", "barren", "targets", "meets_lessons", "due"])


def pass_over(db: Connection, settings: Settings, unread: Sequence[Job]) -> None:
    """Finish jobs that need no model after all."""
    batch, subjects = VoteBatch(db, settings, "model"), [job.subject for job in unread]
    batch.make_way_for_model(subjects)
    batch.close()
    db.execute(_COUNTED, {"ids": subjects})
    jobs.finish(db, unread)
    wake = kinds.c.id.in_({job.kind for job in unread}), kinds.c.waiting > 0
    db.execute(kinds.table.update().where(*wake).values(due=True))


def triage(db: Connection, settings: Settings) -> bool:
    """Take one bounded step, and tell whether there is more to do."""
    if _sort_new(db) == _SORTED_AT_ONCE:
        return True
    due = kinds.all(db, _DUE)
    if due:
        _Planner(db, settings, due).plan()
    return len(due) == _PLANNED_AT_ONCE or any(kind.due for kind in due)


def _sort_new(db: Connection) -> int:
    new = tables.jobs.all(db, _NEW)
    if not new:
        return 0
    known = {k.id: k for k in kinds.many(db, {j.kind for j in new} | {j.topic for j in new})}
    found = dict(known)
    for job in new:
        found.setdefault(job.topic, Kind(id=job.topic, tenant=job.tenant, topic=""))
        kind = found.setdefault(job.kind, Kind(id=job.kind, tenant=job.tenant, topic=job.topic))
        kind.waiting, kind.due = kind.waiting + 1, True
    kinds.add(db, *(kind for kind in found.values() if kind.id not in known))
    kinds.save(db, *(kind for kind in known.values() if kind.topic), only=["waiting", "due"])
    db.execute(_WAIT, {"ids": [job.id for job in new]})
    return len(new)


class _Planner:
    def __init__(self, db: Connection, settings: Settings, due: list[Kind]) -> None:
        self._db, self._settings, self._due = db, settings, due
        self._batch = VoteBatch(db, settings, "model")
        self._batch.load([target for kind in due for target in kind.targets])
        self._allowances: dict[tuple[str, str], budget.Allowance] = {}
        self._moved: list[Job] = []
        self._counted: list[Job] = []

    def plan(self) -> None:
        db = self._db
        for kind in self._due:
            kind.due = False
            self._plan(kind)
        kinds.save(db, *self._due, only=["waiting", "due"])
        tables.jobs.save(db, *self._moved, only=["state", "priority", "until", "error"])
        jobs.note_deferrals(db, [job for job in self._moved if job.state == "deferred"])
        if subjects := [job.subject for job in self._counted]:
            self._batch.make_way_for_model(subjects)
            db.execute(_COUNTED, {"ids": subjects})
            jobs.remove(db, self._counted)
            self._batch.close()

    def _plan(self, kind: Kind) -> None:
        targets = [target for key in kind.targets if (target := self._batch.get(key))]
        wanted = repeats.reflections_wanted(kind, targets, self._settings)
        place = {"topic": kind.topic, "kind": kind.id}
        under_way = {job.family for job in tables.jobs.all(self._db, _UNDER_WAY, **place)}
        if wanted and len(under_way) >= wanted:
            return
        limit = 8 * wanted or _COUNTED_AT_ONCE
        waiting = tables.jobs.all(self._db, _WAITING, **place, limit=limit)
        voted = set()
        if wanted and targets:
            # An episode that is read again must not be taken for a repeat of itself.
            again = {job.subject for job in waiting}
            cast = votes.read_by_model(self._db, {job.family for job in waiting})
            voted = {(vote.family, vote.target) for vote in cast if vote.episode not in again}
        blocked = [t for t in targets if isinstance(t, Candidate) and t.lifts_wanted]
        for job in waiting:
            lifts = [t.lifts_wanted for t in blocked if job.completed_at > t.blocked_since]
            room = max([wanted, *lifts])
            if not room and repeats.is_sample(kind, job.subject):
                self._ask(job, SAMPLE)
            elif not room or (targets and all((job.family, t.id) in voted for t in targets)):
                self._count(job, [t for t in targets if not isinstance(t, Lesson)])
            elif len(under_way) < room and job.family not in under_way:
                self._ask(job, _priority(kind, job))
                under_way |= {job.family} if job.state == "ready" else set()
        left = sum(job.state == "waiting" for job in waiting)
        if len(waiting) < limit:
            kind.waiting = left
        else:
            kind.waiting = max(1, kind.waiting - (len(waiting) - left))
            kind.due = left < len(waiting)

    def _ask(self, job: Job, priority: int) -> None:
        payer = job.tenant, job.run
        if payer not in self._allowances:
            self._allowances[payer] = budget.allowance(self._db, self._settings, *payer)
        job.state, job.priority, allowance = "ready", priority, self._allowances[payer]
        if allowance.left == 0:
            job.state, job.error, job.until = "deferred", "out of budget", allowance.renewed_at
        self._moved.append(job)

    def _count(self, job: Job, targets: Sequence[Candidate | Cluster]) -> None:
        job.state = "running"
        self._counted.append(job)
        for target in targets:
            self._batch.vote(target, job, None)
        self._batch.events.append(journal.event(job.tenant, "episode_counted", job.subject))


def _priority(kind: Kind, job: Job) -> int:
    """Within its urgency, what repeats most goes first."""
    urgency = job.priority - job.priority % URGENCY_STEP
    if kind.targets and urgency != SUCCESS and kind.asked > 1:
        return FOLLOW_UP
    return urgency + URGENCY_STEP // 2 - kind.waiting.bit_length() + min(kind.asked, 20)
