"""Reduce an outcome to what may be stored or sent."""

from typing import Any, TypeVar

from pydantic import BaseModel

from ..contracts import limits
from ..contracts.outcome import CriterionStatus, LineageItem, Outcome, means_failure
from .error_lines import error_line
from .names import argument_name, safe_id, status_name, tool_name
from .redaction import redact
from .text import cut, settle

_Model = TypeVar("_Model", bound=BaseModel)
_IDENTIFIERS = ("task_id", "root_task_id", "family", "source", "run_id", "app", "user", "project")
_WORST_FIRST = ("unsatisfied", "unknown", "satisfied")


def scrub(outcome: Outcome) -> Outcome:
    """Redact and shorten every text. Idempotent; the argument is left as it was."""
    criteria = {
        text: _prose(text) for text in {*outcome.success_criteria, *outcome.criteria_statuses}
    }
    statuses: dict[str, CriterionStatus] = {}
    for text, status in outcome.criteria_statuses.items():
        other = statuses.setdefault(criteria[text], status)
        if other != status:
            statuses[criteria[text]] = min(other, status, key=_WORST_FIRST.index)
    fields: dict[str, Any] = {
        "goal": _prose(outcome.goal, limits.GOAL_CHARS),
        "success_criteria": [criteria[text] for text in outcome.success_criteria],
        "criteria_statuses": statuses,
        "lineage": list(map(_scrub_item, outcome.lineage)),
        "corrections": list(map(_prose, outcome.corrections)),
        # Redacting would mask the digest that a Lesson's id is.
        "lesson_ids": list(map(safe_id, outcome.lesson_ids)),
        "skill_activations": [
            used
            for used in outcome.skill_activations
            if safe_id(used.skill_name) == used.skill_name
        ],
    }
    for name in _IDENTIFIERS:
        if identifier := getattr(outcome, name):
            fields[name] = safe_id(identifier)
    return _with(outcome, fields)


def _scrub_item(item: LineageItem) -> LineageItem:
    status = item.execution_status and status_name(item.execution_status)
    fields: dict[str, Any] = {
        "action_semantics": tool_name(item.action_semantics),
        "input_keys": list(map(argument_name, item.input_keys)),
        "execution_status": status or None,
    }
    if item.changed_keys:
        fields["changed_keys"] = list(map(argument_name, item.changed_keys))
    if item.reason:
        fields["reason"] = (error_line if means_failure(status) else _prose)(item.reason)
    if item.verifier_lesson:
        fields["verifier_lesson"] = _prose(item.verifier_lesson)
    return _with(item, fields)


def _with(model: _Model, fields: dict[str, Any]) -> _Model:
    return model if fields.items() <= vars(model).items() else model.model_copy(update=fields)


def _prose(text: str, limit: int = limits.TEXT_CHARS) -> str:
    """Redact first: a cut could leave half a secret that no rule knows."""
    redacted = redact(text)
    short = cut(redacted, limit)
    return short if short == redacted else settle(lambda rest: cut(redact(rest), limit), short)
