"""The few Skills and Lessons that fit a task."""

import json
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Lesson, Skill
from ..contracts.serving import Recalled, ServedLesson
from ..contracts.tenants import SHARED, served_in
from ..learning import recall as fitting
from ..learning.terms import Terms
from ..ledger.tables import candidates, episodes, votes
from ..library.advice import advice
from ..runtime.context import Context
from ..runtime.knowledge import ANY_SKILL, Knowledge
from ..shell import is_shell_tool
from ..skills.catalog import find
from .activation import served, summary

MOST_SKILLS, MOST_LESSONS, MOST_CHARS = 3, 5, 4_000
_WEIGHED, _GOALS_READ, _TOPICS_KEPT = 16, 5, 50_000
_BY_GOALS = 0.5  # a match with the evidence's goals counts for less than one with the wording
_BY_TOOL = 0.1  # the fit of a Lesson that is served only because the agent has its tool


def _goals_of(voted_for: sa.ColumnElement[bool]) -> sa.Select[str | None]:
    seated = (voted_for, votes.c.seated == sa.true(), votes.c.reflected == sa.true())
    query = sa.select(episodes.c.body).join(votes.table, votes.c.episode == episodes.c.id)
    return query.where(*seated).limit(_GOALS_READ)


_BEHIND_LESSON = _goals_of(votes.c.target == sa.bindparam("cluster"))
_BEHIND_SKILL = _goals_of(
    votes.c.target.in_(
        sa.select(candidates.c.id).where(
            candidates.c.tenant == sa.bindparam("tenant"),
            candidates.c.skill == sa.bindparam("skill"),
        )
    )
)


def recall(context: Context, tenant: str, task: str, tools: Sequence[str] = ()) -> Recalled:
    """`tools` are all that the agent has; none means that they are not known."""
    settings, knowledge = context.settings, context.knowledge
    with context.ledger.read() as db, knowledge.lock:
        knowledge.refresh(db, ["skills", "lessons"] if settings.enabled else ["skills"])
        search = _Search(db, knowledge, tenant, task, tools)
        skills = [*map(summary, search.skills()[:MOST_SKILLS])]
        found = search.lessons([skill.name for skill in skills]) if settings.enabled else []
    lessons: list[ServedLesson] = []
    text = advice(lessons, skills)
    for lesson in map(served, found[: min(MOST_LESSONS, settings.max_lessons_per_skill)]):
        if len(longer := advice([*lessons, lesson], skills)) <= MOST_CHARS:
            lessons.append(lesson)
            text = longer
    return Recalled(skills=skills, lessons=lessons, text=text)


class _Search:
    """The miner words what it learns in tool names, which a request need not use, least of all
    one in Chinese. So a task is also compared with the goals that the evidence had in common.
    """

    def __init__(
        self, db: Connection, knowledge: Knowledge, tenant: str, task: str, tools: Sequence[str]
    ) -> None:
        self._db, self._knowledge, self._tenant = db, knowledge, tenant
        self._task = fitting.topic(task)
        self._tools = {fitting.tool_key(tool) for tool in tools if tool}
        if any(map(is_shell_tool, tools)):
            self._tools.add(fitting.SHELL)

    def skills(self) -> list[Skill]:
        shelf = self._knowledge.skills
        places = [shelf.under(tenant, ANY_SKILL) for tenant in served_in(self._tenant)]
        near = [skill for index in places for skill in index.best(self._task, _WEIGHED)]
        near += shelf.under(SHARED, ANY_SKILL).search(self._task, _WEIGHED)
        fits = [(fit, skill) for skill in near if (fit := self._skill_fit(skill))]
        fits.sort(key=lambda pair: (-pair[0], pair[1].name))
        return [skill for _, skill in fits if not self._overridden(skill)]

    def lessons(self, skills: Sequence[str]) -> list[Lesson]:
        near = {lesson.id: lesson for lesson in self._near(skills)}.values()
        scored = ((self._lesson_fit(lesson, skills), lesson) for lesson in near)
        return fitting.ranked(
            (fit, x) for fit, x in scored if fit and not fitting.is_excluded(x, self._task)
        )

    def _overridden(self, skill: Skill) -> bool:
        winner = find(self._db, self._tenant, skill.name) if skill.tenant != self._tenant else skill
        return winner is None or winner.id != skill.id

    def _near(self, skills: Sequence[str]) -> Iterator[Lesson]:
        shelf, tenants = self._knowledge.lessons, served_in(self._tenant)
        for tenant in tenants:
            yield from shelf.under(tenant, ANY_SKILL).best(self._task, _WEIGHED)
        places = [shelf.under(t, name) for name in (*skills, *sorted(self._tools)) for t in tenants]
        places = [index for index in places if index.items]
        for index in places:
            yield from index.best(self._task, max(1, 2 * _WEIGHED // len(places)))

    def _skill_fit(self, skill: Skill) -> float:
        fit = fitting.skill_fit(skill, self._task)
        if fit or not skill.learned:
            return fit
        usual = self._usual_topic(skill)
        return _BY_GOALS * fitting.phrase_fit(usual, self._task) if len(usual) > 1 else 0

    def _lesson_fit(self, lesson: Lesson, skills: Sequence[str]) -> float:
        task = self._task
        has_tool = not self._tools.isdisjoint(fitting.tool_keys(lesson))
        if lesson.tools and self._tools and not has_tool and lesson.skill not in skills:
            return 0
        if fit := fitting.lesson_fit(lesson, task):
            return fit + _BY_TOOL * has_tool
        usual = self._usual_topic(lesson)
        if fit := fitting.phrase_fit(usual, task):
            return _BY_TOOL * has_tool + _BY_GOALS * fit
        if has_tool:
            # Evidence from tasks of all kinds makes it a Lesson about the tool, for any task.
            related = not (task and usual) or usual & task or fitting.touches(lesson, task)
            return _BY_TOOL * bool(related)
        return _BY_TOOL * (lesson.skill in skills)

    def _usual_topic(self, record: Lesson | Skill) -> Terms:
        topics = self._knowledge.topics
        version = record.support if isinstance(record, Lesson) else record.live
        key = record.id, min(version, _GOALS_READ)
        if key not in topics:
            if len(topics) >= _TOPICS_KEPT:
                topics.clear()
            if isinstance(record, Lesson):
                bodies = self._db.scalars(_BEHIND_LESSON, {"cluster": record.cluster})
            else:
                place = {"tenant": record.tenant, "skill": record.name}
                bodies = self._db.scalars(_BEHIND_SKILL, place)
            topics[key] = fitting.common_topic([json.loads(b)["goal"] for b in bodies if b])
        return topics[key]
