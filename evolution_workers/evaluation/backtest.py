"""Replays the later part of a history against what the earlier part taught."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import mining
from ..contracts import ids
from ..contracts.notes import Sighting
from ..contracts.outcome import Outcome
from ..contracts.records import Lesson
from ..contracts.tenants import project_of, tenant_of
from ..learning.policy import rule
from ..ledger import tables
from ..mining.acts import Story
from ..runtime.context import Context
from ..serving.recall import recall

MOST_EXAMPLES = 3


class Task(NamedTuple):
    """What splitting needs of an outcome, and where the outcome is kept."""

    project: str
    family: str
    completed_at: float
    place: int


@dataclass(slots=True)
class Tally:
    met: int = 0
    recurring: int = 0  # the earlier part had shown it
    remedied: int = 0  # its remedy was served before the task began


@dataclass(slots=True)
class Result:
    project: str
    earlier: int = 0
    later: int = 0
    errors: Tally = field(default_factory=Tally)
    corrections: Tally = field(default_factory=Tally)
    lines_served: int = 0
    lines_unused: int = 0
    most_useful: list[tuple[str, int]] = field(default_factory=list)


def split(tasks: Sequence[Task], share: float) -> tuple[list[Task], list[Task]]:
    """Each project's earlier and later tasks. A family stays together: a retry proves nothing."""
    families: defaultdict[str, dict[str, list[Task]]] = defaultdict(dict)
    for task in sorted(tasks, key=lambda task: (task.completed_at, task.place)):
        families[task.project].setdefault(task.family, []).append(task)
    earlier, later = list[Task](), list[Task]()
    for of_project in families.values():
        for at, family in enumerate(of_project.values()):
            (earlier if at < round(share * len(of_project)) else later).extend(family)
    return earlier, later


def replay(
    context: Context, earlier: Sequence[Task], later: Iterable[Outcome], tools: Sequence[str]
) -> list[Result]:
    """`context` has learned from `earlier`. The projects with the most later tasks come first."""
    results = {p: Result(p, n) for p, n in Counter(task.project for task in earlier).items()}
    useful: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for outcome in later:
        tenant = tenant_of(context.settings, outcome.app, outcome.user, outcome.project)
        result = results.setdefault(project_of(tenant), Result(project_of(tenant)))
        served = recall(context, tenant, outcome.goal, tools).lessons
        with context.ledger.read() as db:
            lessons = tables.lessons.many(db, [lesson.id for lesson in served])
        used = _replay_one(context, tenant, outcome, lessons, result)
        useful[result.project].update(x.recommendation for x in used if x.kind != "error")
        called = {name for act in Story(outcome).acts for name in act.names}
        idle = [
            x for x in lessons if x not in used and called.isdisjoint(x.details.get("advises", ()))
        ]
        result.later += 1
        result.lines_served += len(lessons)
        result.lines_unused += len(idle)
    for project, lines in useful.items():
        results[project].most_useful = lines.most_common(MOST_EXAMPLES)
    return sorted(results.values(), key=lambda result: (-result.later, result.project))


def _replay_one(
    context: Context, tenant: str, outcome: Outcome, lessons: list[Lesson], result: Result
) -> list[Lesson]:
    """Count the task's errors and corrections, and return the Lessons that foretold any."""
    found = {id(one.seen): one for one in mining.observe(outcome, rule(outcome))}
    used: dict[str, Lesson] = {}
    for observation in found.values():
        seen = observation.seen
        if seen is None or seen.kind == "command" or seen.asked:
            continue
        scopes = {"", observation.skill_name}
        keys = {ids.cluster_id(tenant, scope, *key) for key in seen.keys for scope in scopes}
        with context.ledger.read() as db:
            recurring = any(cluster.support for cluster in tables.clusters.many(db, keys))
        about = [x for x in lessons if x.cluster in keys or _has_its_substitute(x, seen)]
        remedied = any(lesson.kind != "error" for lesson in about)
        # Most later messages are further requests.
        is_literal = any(not link.isalnum() for link in seen.links)
        corrects = seen.links and (seen.objects or (recurring and is_literal))
        if seen.kind not in ("correction", "rewrite") or corrects or remedied:
            tally = result.errors if seen.kind == "error" else result.corrections
            tally.met += 1
            tally.recurring += recurring or remedied
            tally.remedied += remedied
        used |= {lesson.id: lesson for lesson in about}
    return [*used.values()]


def _has_its_substitute(lesson: Lesson, seen: Sighting) -> bool:
    instead = {remedy.key for remedy in seen.remedies if remedy.how == "instead"}
    return bool(lesson.details.get("avoids")) and not instead.isdisjoint(lesson.details["advises"])
