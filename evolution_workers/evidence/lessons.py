"""A Lesson's changes of state, and what each means for its cluster, its Skill and candidates."""

import time
from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Cluster, Lesson
from ..learning.repeats import BARREN_REFLECTIONS, topic_of
from ..learning.thresholds import start_round
from ..ledger import journal
from ..ledger.tables import clusters, kinds, lessons
from . import next_steps

_SET_SUPPORT = (
    lessons.table.update()
    .where(lessons.c.id == sa.bindparam("lesson"))
    .values(support=sa.bindparam("count"), **lessons.stamp)
)


def active(
    db: Connection, tenant: str, skills: Collection[str], workflow_keys: Collection[str]
) -> list[Lesson]:
    """Best supported first."""
    query = lessons.select(
        lessons.c.tenant == tenant,
        lessons.c.skill.in_(skills),
        lessons.c.workflow_key.in_(workflow_keys),
        lessons.c.status == "active",
    )
    return lessons.all(db, query.order_by(lessons.c.support.desc(), lessons.c.id))


def activate(db: Connection, lesson: Lesson, actor: str = "") -> None:
    """Serve a stored Lesson, in place of those of its scope that it supersedes."""
    lesson.status, lesson.activated_at = "active", time.time()
    lessons.save(db, lesson)
    journal.record(db, lesson.tenant, "lesson_activated", lesson.id, actor=actor)
    if lesson.skill:
        # Successes that had nothing to teach may now have something to contradict.
        barren = (kinds.c.topic == topic_of(lesson.tenant, lesson.skill), kinds.c.barren > 0)
        db.execute(kinds.table.update().where(*barren).values(barren=BARREN_REFLECTIONS - 1))
    if lesson.supersedes:
        for older in active(db, lesson.tenant, [lesson.skill], [lesson.workflow_key]):
            if older.id in lesson.supersedes:
                older.status, older.superseded_by = "superseded", lesson.id
                lessons.save(db, older)
                journal.record(db, older.tenant, "lesson_superseded", older.id, f"by {lesson.id}")
    next_steps.after_lesson_changed(db, lesson)


def retire(
    db: Connection, lesson_id: str, cause: str, new_round: bool = True, actor: str = ""
) -> None:
    """Stop serving it, and let its cluster collect again."""
    lesson = lessons.get(db, lesson_id)
    if lesson is None or lesson.status in ("retired", "rejected", "superseded"):
        return
    lesson.status, lesson.reason = "retired", cause
    if (cluster := clusters.get(db, lesson.cluster)) and cluster.lesson == lesson.id:
        lesson.support = cluster.support
        reopen(db, cluster, new_round)
    lessons.save(db, lesson)
    journal.record(db, lesson.tenant, "lesson_retired", lesson.id, cause, actor)
    next_steps.after_lesson_changed(db, lesson)


def reopen(db: Connection, cluster: Cluster, new_round: bool = True) -> None:
    cluster.status, cluster.lesson = "collecting", ""
    if new_round:
        start_round(cluster)
    clusters.save(db, cluster)
    journal.record(db, cluster.tenant, "cluster_reopened", cluster.id)


def set_support(db: Connection, cluster: Cluster) -> None:
    db.execute(_SET_SUPPORT, {"lesson": cluster.lesson, "count": cluster.support})


def rebind(db: Connection, tenant: str, workflow_key: str, old: str, new: str) -> None:
    """Move a workflow's unscoped clusters and their Lessons to the Skill made for it, or back."""
    place = {"tenant": tenant, "skill": old, "workflow_key": workflow_key}
    moved = clusters.where(db, scope="", **place)
    their_lessons = [x for x in lessons.where(db, **place) if x.cluster in {c.id for c in moved}]
    for cluster in moved:
        cluster.skill = new
        journal.record(db, tenant, "cluster_bound" if new else "cluster_unbound", cluster.id, new)
    for lesson in their_lessons:
        lesson.skill = new
    clusters.save(db, *moved)
    lessons.save(db, *their_lessons)
