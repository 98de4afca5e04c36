"""The three requests to a model: fixed instructions first, then users' text as JSON data."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from ..contracts.outcome import LineageItem, Outcome
from ..contracts.records import Lesson
from ..contracts.replies import Assessment, LessonProposal, Observation, Validation, reply_schema
from ..learning.outages import is_outage
from ..learning.policy import Ruling
from ..learning.shortlist import Shortlist
from .provider import Request

REPLY_TOKENS = 1000
MOST_CALLS = 60
MOST_OBSERVATIONS = 8

_SUCCESS_FIELDS = ("reusable", "skill_candidate", "contradicted_lesson_ids", "conflicts")
_schema = cache(reply_schema)


@cache
def _instructions(*names: str) -> str:
    folder = files(__package__) / "prompts"
    return "".join((folder / f"{name}.md").read_text("utf-8") for name in names)


def _request(
    purpose: str,
    prompts: Sequence[str],
    reply: type[BaseModel],
    data: dict[str, Any],
    without: tuple[str, ...] = (),
) -> Request:
    user = json.dumps(_filled(data), ensure_ascii=False, separators=(",", ":"))
    return Request(purpose, _instructions(*prompts), user, _schema(reply, without), REPLY_TOKENS)


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: kept for k, v in value.items() if (kept := _filled(v)) not in (None, "", [], {})}
    return [*map(_filled, value)] if isinstance(value, list) else value


def assessment(outcome: Outcome, ruling: Ruling, known: Shortlist) -> Request:
    """A success is not asked about failures, nor a failure about Skills."""
    prompts, without = ["assess"], list[str]()
    if ruling.failures:
        prompts.append("assess_failure")
    else:
        without.append("failure_observations")
    if ruling.succeeded:
        prompts.append("assess_success")
    else:
        without += _SUCCESS_FIELDS
    data = {"known": _known(known, ruling), "episode": _episode(outcome)}
    return _request("assessment", prompts, Assessment, data, tuple(without))


def _known(known: Shortlist, ruling: Ruling) -> dict[str, Any]:
    workflows: dict[str, dict[str, Any]] = {key: {} for key in known.workflow_keys}
    for rank, candidate in enumerate(known.candidates):
        steps = candidate.steps if ruling.succeeded and rank < 2 else []
        workflows[candidate.workflow_key] = {"description": candidate.description, "steps": steps}
    return {
        "workflows": [{"workflow_key": key} | details for key, details in workflows.items()],
        "failures": [
            {"workflow_key": c.workflow_key, "pattern_key": c.pattern_key, "summary": c.summary}
            for c in known.clusters
            if ruling.failures
        ],
        "skills": [{"name": s.name, "description": s.description[:300]} for s in known.skills],
        "lessons": [_lesson(lesson) for lesson in known.lessons],
    }


def _lesson(lesson: Lesson) -> dict[str, Any]:
    return {"id": lesson.id, "applies_when": lesson.applies_when, "advice": lesson.recommendation}


def _episode(outcome: Outcome) -> dict[str, Any]:
    criteria = dict.fromkeys(outcome.success_criteria, "unknown") | outcome.criteria_statuses
    return {
        "goal": outcome.goal,
        "activated_skills": {a.skill_name: a.role for a in outcome.skill_activations[:8]},
        "calls": _calls(outcome.lineage),
        "user_corrections": outcome.corrections[:5],
        # Unmet criteria first, where there are too many to show.
        "criteria": dict(sorted(criteria.items(), key=lambda c: c[1] == "satisfied")[:10]),
        "verdict": outcome.final_verdict,
        "verdict_is": "guessed from the trace" if outcome.verification == "inferred" else "",
    }


def _calls(lineage: Sequence[LineageItem]) -> list[str]:
    """A long trace keeps its start, its end and the failures between."""
    runs = [(line, len([*same])) for line, same in groupby(map(_call, lineage))]
    lines = [line if count == 1 else f"{line} (x{count})" for line, count in runs]
    if len(lines) <= MOST_CALLS:
        return lines
    edge = MOST_CALLS // 3
    notable = list(dict.fromkeys(line for line in lines[edge:-edge] if " -> " in line))[-edge:]
    return [*lines[:edge], "(calls left out)", *notable, "(calls left out)", *lines[-edge:]]


def _call(item: LineageItem) -> str:
    line = f"{item.action_semantics}({', '.join(item.input_keys[:16])})"
    if item.changed_keys:
        line += f" with changed {', '.join(item.changed_keys[:16])}"
    if item.execution_status == "refused":
        return f"{line} -> the user refused it"
    if item.failed and is_outage(item.reason):
        return f"{line} -> an outage, not the agent's doing"
    result = "error" if item.errored else item.semantic_verdict
    note = ": ".join(filter(None, (result, item.reason[:500], item.verifier_lesson[:500])))
    return f"{line} -> {note}" if note else line


def _observations(observations: Sequence[Observation]) -> list[dict[str, Any]]:
    fields = {"applies_when", "does_not_apply_when", "pattern_summary", "recovery_principle"}
    return [o.model_dump(include=fields) for o in observations[:MOST_OBSERVATIONS]]


def synthesis(observations: Sequence[Observation], lessons: Sequence[Lesson]) -> Request:
    data = {
        "workflow_key": observations[0].workflow_key,
        "observations": _observations(observations),
        "lessons": [_lesson(lesson) for lesson in lessons],
    }
    return _request("synthesis", ["synthesize"], LessonProposal, data)


def validation(proposal: LessonProposal, observations: Sequence[Observation]) -> Request:
    lesson = proposal.model_dump(exclude={"supersedes_lesson_ids", "severity"})
    data = {"lesson": lesson, "observations": _observations(observations)}
    return _request("validation", ["validate"], Validation, data)
