"""Reduce an outcome to what may be stored or sent."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from ..contracts import limits
from ..contracts.outcome import CriterionStatus, LineageItem, Outcome, means_failure
from . import transcripts
from .error_lines import error_line
from .names import argument_name, safe_id, status_name, tool_name
from .private import PrivateValues
from .redaction import redact
from .signs import Words
from .text import BETWEEN_TEXTS, cut, settle, visible

_Model = TypeVar("_Model", bound=BaseModel)
_IDENTIFIERS = ("task_id", "root_task_id", "family", "source", "run_id", "app", "user", "project")
_WORST_FIRST = ("unsatisfied", "unknown", "satisfied")


def scrub(outcome: Outcome) -> Outcome:
    """Redact and shorten every text. Idempotent; the argument is left as it was.

    A secret that is given anywhere is masked everywhere. With a transcript, so is personal data.
    """
    return _shortened(_without_private_values(outcome))


def masked(outcome: Outcome, values: PrivateValues) -> Outcome:
    """The outcome without values that were noticed elsewhere, such as in the rest of its trace."""
    if not values:
        return outcome
    texts = transcripts.texts_of(outcome.transcript, values)
    return _with_texts(outcome, values.mask_all([*_prose_of(outcome), *texts]), values)


def _without_private_values(outcome: Outcome) -> Outcome:
    values, prose = PrivateValues(personal=bool(outcome.transcript)), _prose_of(outcome)
    if not outcome.transcript:
        values.notice_words(Words(BETWEEN_TEXTS.join(map(visible, prose))))
        return masked(outcome, values)
    clean = transcripts.cleaned([*prose, *transcripts.texts_of(outcome.transcript, values)], values)
    outcome = _with_texts(outcome, clean, values)
    return _with(outcome, {"goal": cut(outcome.goal, limits.GOAL_CHARS)})


def _prose_of(outcome: Outcome) -> list[str]:
    reasons = (text for item in outcome.lineage for text in (item.reason, item.verifier_lesson))
    criteria = [*outcome.success_criteria, *outcome.criteria_statuses]
    return [outcome.goal, *outcome.corrections, *criteria, *filter(None, reasons)]


def _with_texts(outcome: Outcome, clean: dict[str, str], values: PrivateValues) -> Outcome:
    def item_with_texts(item: LineageItem) -> LineageItem:
        if not (item.reason or item.verifier_lesson):
            return item
        texts = {"reason": item.reason, "verifier_lesson": item.verifier_lesson}
        return _with(item, {name: clean[text] for name, text in texts.items() if text})

    fields = {
        "goal": clean[outcome.goal],
        "corrections": [clean[text] for text in outcome.corrections],
        "success_criteria": [clean[text] for text in outcome.success_criteria],
        "criteria_statuses": _renamed(outcome.criteria_statuses, clean.__getitem__),
        "lineage": list(map(item_with_texts, outcome.lineage)),
        "transcript": [transcripts.with_texts(e, clean, values) for e in outcome.transcript],
    }
    return outcome.model_copy(update=fields)


def _renamed(
    statuses: dict[str, CriterionStatus], rename: Callable[[str], str]
) -> dict[str, CriterionStatus]:
    """Criteria that come to read the same keep the worst of their statuses."""
    renamed: dict[str, CriterionStatus] = {}
    for text, status in statuses.items():
        name = rename(text)
        renamed[name] = min(renamed.get(name, status), status, key=_WORST_FIRST.index)
    return renamed


def _shortened(outcome: Outcome) -> Outcome:
    criteria = {
        text: _prose(text) for text in {*outcome.success_criteria, *outcome.criteria_statuses}
    }
    fields: dict[str, Any] = {
        "goal": _prose(outcome.goal, limits.GOAL_CHARS),
        "success_criteria": [criteria[text] for text in outcome.success_criteria],
        "criteria_statuses": _renamed(outcome.criteria_statuses, criteria.__getitem__),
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
