"""Which episodes are worth a model call now, which wait for one, and which are only counted."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Candidate, Cluster, Lesson
from ..contracts.settings import Settings
from ..contracts.work import Job, Kind
from ..learning import repeats
from ..ledger import budget, jobs, journal, tables, votes
from ..ledger.tables import episodes, kinds
from ..runtime.context import Context
from .voting import VoteBatch

# Priorities: finish what is begun, then begin with what repeats most, and sample last.
FOLLOW_UP, SCOUTS, SAMPLE = 0, range(1, 1_000), 1_000
_SORTED_AT_ONCE, _PLANNED_AT_ONCE, _COUNTED_AT_ONCE, _WOKEN_AT_ONCE = 2_000, 200, 500, 4

_AMPLE_CALLS = 1_000

_job = tables.jobs.c
_NEW = tables.jobs.select(_job.state == "new", _job.queue == "reflection").limit(_SORTED_AT_ONCE)
_WAIT = (
    tables.jobs.table.update()
    .where(_job.id.in_(sa.bindparam("ids", expanding=True)))
    .values(state="waiting")
)
_DUE = kinds.select(kinds.c.due == sa.true()).order_by(kinds.c.waiting.desc())
_DUE = _DUE.limit(_PLANNED_AT_ONCE)
_ANY_DUE = sa.select(sa.exists().where(kinds.c.due == sa.true()))
_UNDER_WAY = tables.jobs.select(
    _job.topic.in_(sa.bindparam("topics", expanding=True)), _job.state.in_(jobs.UNDER_WAY)
)
_WAITING = tables.jobs.select(
    _job.topic == sa.bindparam("topic"), _job.state == "waiting", _job.kind == sa.bindparam("kind")
).limit(sa.bindparam("limit"))
_COUNTED = (
    episodes.table.update()
    .where(episodes.c.id.in_(sa.bindparam("ids", expanding=True)))
    .values(status="counted", reflector="model", note="")
)
_others = kinds.table.alias()
_WAKE = (
    kinds.table.update()
    .where(
        kinds.c.id.in_(
            sa.select(_others.c.id)
            .where(_others.c.topic == sa.bindparam("of"), _others.c.waiting > 0)
            .where(_others.c.asked == 0)
            .order_by(_others.c.waiting.desc())
            .limit(_WOKEN_AT_ONCE)
        )
        | ((kinds.c.id == sa.bindparam("own")) & (kinds.c.waiting > 0))
    )
    .values(due=True)
)
_STRANDED = sa.and_(
    kinds.c.due == sa.false(),
    kinds.c.waiting > 0,
    ~sa.exists().where(_job.topic == kinds.c.topic, _job.state.in_(jobs.UNDER_WAY)),
)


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


def calls_to_finish(job: Job, settings: Settings) -> int:
    """The calls that this job commits a run to, if it begins something: a whole Lesson's."""
    begins = job.step == "reflect" and job.priority != FOLLOW_UP
    return settings.min_lesson_episodes + 2 if begins else 0


def note_reflection(db: Connection, job: Job, targets: list[str], meets_lessons: bool) -> None:
    found = {kind.id: kind for kind in kinds.many(db, [job.kind, job.topic])}
    for kind in found.values():
        kind.asked += 1
    if kind_of_job := found.get(job.kind):
        kind_of_job.barren = 0 if targets else kind_of_job.barren + 1
        if targets or repeats.is_barren(kind_of_job):
            kind_of_job.targets = targets
        kind_of_job.meets_lessons = meets_lessons
    kinds.save(db, *found.values(), only=["asked", "barren", "targets", "meets_lessons"])
    db.execute(_WAKE, {"of": job.topic, "own": job.kind})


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
        unseen = {kind.topic for kind in due if not kind.asked}
        self._topics = {topic.id: topic for topic in kinds.many(db, unseen)}
        self._families: defaultdict[str, set[str]] = defaultdict(set)  # under way, by kind
        self._scouts = Counter[str]()  # under way, by topic
        self._unsent: dict[str, Job] = {}  # a job that is ready, by kind
        for job in tables.jobs.all(db, _UNDER_WAY, topics=list({kind.topic for kind in due})):
            self._families[job.kind].add(job.family)
            self._scouts[job.topic] += job.priority in SCOUTS
            if job.state == "ready":
                self._unsent[job.kind] = job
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
            self._batch.withdraw(subjects)
            db.execute(_COUNTED, {"ids": subjects})
            jobs.remove(db, self._counted)
            self._batch.close()

    def _plan(self, kind: Kind) -> None:
        targets = [target for key in kind.targets if (target := self._batch.get(key))]
        wanted = repeats.reflections_wanted(kind, targets, self._settings)
        under_way, scouting = self._families[kind.id], not kind.asked
        if wanted and len(under_way) >= wanted:
            if scouting and kind.id in self._unsent:  # its repeats have grown since it was queued
                job = self._unsent[kind.id]
                job.priority = min(job.priority, self._scout_priority(kind, job))
                self._moved.append(job)
            return
        if scouting and self._scouts[kind.topic] >= repeats.scouts_allowed(
            self._topics[kind.topic]
        ):
            return
        limit = 8 * wanted or _COUNTED_AT_ONCE
        waiting = tables.jobs.all(self._db, _WAITING, topic=kind.topic, kind=kind.id, limit=limit)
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
                self._ask(job, self._scout_priority(kind, job) if scouting else FOLLOW_UP)
        left = sum(job.state == "waiting" for job in waiting)
        if len(waiting) < limit:
            kind.waiting = left
        else:
            kind.waiting = max(1, kind.waiting - (len(waiting) - left))
            kind.due = left < len(waiting)

    def _allowance(self, job: Job) -> budget.Allowance:
        payer = job.tenant, job.run
        if payer not in self._allowances:
            self._allowances[payer] = budget.allowance(self._db, self._settings, *payer)
        return self._allowances[payer]

    def _scout_priority(self, kind: Kind, job: Job) -> int:
        """With calls to spare, young topics go first: theirs are the longest chains of calls."""
        left, size = self._allowance(job).left, len(SCOUTS)
        if left is None or left >= _AMPLE_CALLS:
            age = min(self._topics[kind.topic].asked, size // 10 - 1)
            return SCOUTS[10 * age + 9 - min(9, kind.waiting.bit_length())]
        return SCOUTS[-min(max(1, kind.waiting), size)]

    def _ask(self, job: Job, priority: int) -> None:
        job.priority, allowance = priority, self._allowance(job)
        if allowance.left == 0:
            job.state, job.error, job.until = "deferred", "out of budget", allowance.renewed_at
        else:
            job.state = "ready"
            self._families[job.kind].add(job.family)
            self._scouts[job.topic] += priority in SCOUTS
        self._moved.append(job)

    def _count(self, job: Job, targets: Sequence[Candidate | Cluster]) -> None:
        job.state = "running"
        self._counted.append(job)
        for target in targets:
            self._batch.vote(target, job, None)
        self._batch.events.append(journal.event(job.tenant, "episode_counted", job.subject))
