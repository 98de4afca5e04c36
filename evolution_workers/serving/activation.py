"""Serving Skills: the catalog, a document, and an activation with its Lessons."""

import json
import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.errors import InvalidInput, NotFound
from ..contracts.records import Activation, Lesson, Skill
from ..contracts.serving import (
    ActivatedSkill,
    Role,
    ServedLesson,
    SkillDocument,
    SkillSummary,
    check_name,
    check_role,
)
from ..contracts.tenants import SHARED, owner_of, served_in
from ..learning.recall import applicable, topic
from ..ledger import journal
from ..ledger.tables import activations, lessons, skills
from ..library.advice import advice
from ..runtime.context import Context
from ..safety import safe_id
from ..skills.catalog import find, visible
from ..skills.revisions import as_served_to

FROZEN_SECONDS = 30 * journal.DAY
_MOST_WEIGHED = 200

_TENANTS = sa.bindparam("tenants", expanding=True, type_=sa.Text)
_SUMMARIES = sa.select(
    *(skills.c[name] for name in ("tenant", "present", "retired", *SkillSummary.model_fields))
).where(skills.c.tenant.in_(_TENANTS))
_BOUND = (
    lessons.select(
        lessons.c.tenant.in_(_TENANTS),
        lessons.c.skill == sa.bindparam("skill"),
        lessons.c.status == "active",
    )
    .order_by(lessons.c.support.desc(), lessons.c.id)
    .limit(_MOST_WEIGHED)
)
_OF_TASK = activations.select(activations.c.task == sa.bindparam("task")).order_by(activations.c.at)
_EXPIRE = activations.table.delete().where(activations.c.at < sa.bindparam("before"))


def catalog(context: Context, tenant: str) -> list[SkillSummary]:
    """By name. Only the agent can tell which of them are available: see `SkillSummary.missing`."""
    with context.ledger.read() as db:
        rows = db.execute(_SUMMARIES, {"tenants": [*served_in(tenant), SHARED]}).all()
    return [summary(row) for row in visible(rows, tenant).values() if not row.retired]


def activate(
    context: Context,
    tenant: str,
    name: str,
    role: Role = "primary",
    task: str = "",
    task_id: str | None = None,
) -> ActivatedSkill:
    """With a `task_id`, roles and Lessons are frozen for that task."""
    if role not in ("primary", "supporting"):
        raise InvalidInput('the role must be "primary" or "supporting"')
    settings = context.settings
    with context.ledger.read() as db:
        skill = _document(db, tenant, name, task_id or task)
        tenants = served_in(tenant)
        bound = lessons.all(db, _BOUND, tenants=tenants, skill=name) if settings.enabled else []
    chosen = applicable(bound, topic(task))[: settings.max_lessons_per_skill]
    activation = Activation(
        task=_task_key(tenant, task_id) if task_id else ids.fingerprint(tenant, task),
        skill=name,
        tenant=tenant,
        role=role,
        source=skill.source,
        digest=skill.digest,
        lessons=[lesson.id for lesson in chosen],
        at=time.time(),
    )
    if task_id and settings.enabled:
        with context.ledger.write() as db:
            if (frozen := _freeze(db, activation)) != activation.lessons:
                chosen = _in_order(db, frozen)
    given = list(map(served, chosen))
    return ActivatedSkill(
        **vars(skill),
        role=role,
        activation_id=f"ac-{ids.fingerprint(activation.task, name)}",
        lessons=given,
        # What its pitfalls say need not be said again.
        advice=advice([x for x in given if not (x.kind and x.recommendation in skill.document)]),
    )


def frozen_lessons(context: Context, tenant: str, task_id: str) -> list[ServedLesson]:
    """What the task's activations were given, whatever has become of those Lessons since."""
    if not context.settings.enabled:
        return []
    with context.ledger.read() as db:
        held = activations.all(db, _OF_TASK, task=_task_key(tenant, task_id))
        return list(map(served, _in_order(db, (key for a in held for key in a.lessons))))


def summary(skill: Skill | sa.Row[Any]) -> SkillSummary:
    return SkillSummary.model_validate(skill, from_attributes=True)


def served(lesson: Lesson) -> ServedLesson:
    result = ServedLesson.model_validate(lesson, from_attributes=True)
    result.skill_name = lesson.skill
    for name in lesson.details.keys() & {"activity", "position"}:
        setattr(result, name, lesson.details[name])
    return result


def _document(db: Connection, tenant: str, name: str, task: str = "") -> SkillDocument:
    check_name(name)
    skill = find(db, tenant, name)
    if skill is None or skill.retired:
        raise NotFound(f"the Skill {name} is retired" if skill else f"no Skill is named {name}")
    if task:
        skill = as_served_to(db, tenant, skill, task)
    text = skill.document.decode(json.detect_encoding(skill.document), "replace")
    return SkillDocument(**vars(summary(skill)), document=text)


def _task_key(tenant: str, task_id: str) -> str:
    return ids.fingerprint(owner_of(tenant), safe_id(task_id.strip()))


def _freeze(db: Connection, activation: Activation) -> list[str]:
    """The Lessons of the task's first activation of this Skill."""
    db.execute(_EXPIRE, {"before": activation.at - FROZEN_SECONDS})
    held = {a.skill: a for a in activations.all(db, _OF_TASK, task=activation.task)}
    check_role({name: a.role for name, a in held.items()}, activation.skill, activation.role)
    if activation.skill not in held:
        activations.add(db, activation)
    return held.get(activation.skill, activation).lessons


def _in_order(db: Connection, lesson_ids: Iterable[str]) -> list[Lesson]:
    wanted = dict.fromkeys(lesson_ids)
    found = {lesson.id: lesson for lesson in lessons.many(db, wanted)}
    return [found[key] for key in wanted if key in found]
