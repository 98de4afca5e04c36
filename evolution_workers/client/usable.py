"""Narrows what any backend serves to what this agent can use.

Only the agent's machine knows whether it has a Skill's programs, and whether learning is on there.
"""

from ..contracts.serving import (
    ActivatedSkill,
    ActivationRequest,
    Recalled,
    RecallRequest,
    SkillSummary,
)
from ..library.advice import advice
from .backend import Backend, Who

_MOST_REPEATS = 5


def skills(found: list[SkillSummary]) -> list[SkillSummary]:
    return [skill for skill in found if not skill.missing()]


def recall(backend: Backend, who: Who, request: RecallRequest, enabled: bool) -> Recalled:
    found = backend.recall(who, request)
    for _ in range(_MOST_REPEATS):
        # Skills that are unavailable here must not take the places of others.
        if not (missing := [skill.name for skill in found.skills if skill.missing()]):
            break
        request = request.model_copy(update={"without": [*request.without, *missing]})
        found = backend.recall(who, request)
    kept, lessons = skills(found.skills), found.lessons if enabled else []
    return Recalled(skills=kept, lessons=lessons, text=advice(lessons, kept))


def activate(
    backend: Backend, who: Who, request: ActivationRequest, enabled: bool
) -> ActivatedSkill:
    # Without the id first: a Skill that is unavailable here must not take the task's role.
    skill = backend.activate(who, request.model_copy(update={"task_id": None}))
    skill.check_available()
    if not enabled:
        return skill.model_copy(update={"lessons": [], "advice": ""})
    return backend.activate(who, request) if request.task_id else skill
