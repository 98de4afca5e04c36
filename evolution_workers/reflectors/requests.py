"""The three requests to a model: fixed instructions first, then users' text as data."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from ..contracts.records import Lesson
from ..contracts.replies import (
    Assessment,
    LessonProposal,
    Observation,
    Synthesis,
    Validations,
    reply_schema,
)
from ..learning.shortlist import Shortlist
from .pages import Page, plain
from .provider import Request

MOST_OBSERVATIONS = 8
# Tokens of a reply: for any at all, for an item, and for a citation.
_LEAST, _FINDING, _LESSON, _VALIDATION, _CITATION = 500, 220, 220, 90, 35

_schema = cache(reply_schema)


@dataclass(slots=True)
class Case:
    """A cluster, as synthesis and validation see it."""

    observations: list[Observation]
    others: list[Lesson]  # active in its workflow
    proposal: LessonProposal | None = None


@cache
def _instructions(*names: str) -> str:
    folder = files(__package__) / "prompts"
    return "".join((folder / f"{name}.md").read_text("utf-8") for name in names)


def number_in(label: str) -> str:
    """Of a label as a model gives it back: `E2` may come as `e2`, `2` or `Episode 2`."""
    return re.sub(r"\D", "", label)


def assessment(pages: Sequence[Page], kinds: int, known: Shortlist, operator: str) -> Request:
    """`kinds` is how many sorts of episode there are. Nothing is asked that none can show."""
    prompts, without = ["assess"], list[str]()
    if any(page.ruling.failures for page in pages):
        prompts.append("assess_failure")
    else:
        without.append("failure_observations")
    if any(page.ruling.succeeded for page in pages):
        prompts.append("assess_success")
    else:
        without += ["skill_candidates", "contradictions"]
    parts = [("operator_prompt", plain(operator)), ("known", "\n".join(_known(known)))]
    user = "".join(f"<{tag}>\n{text}\n</{tag}>\n" for tag, text in parts if text) + "".join(
        f'<episode label="E{n}">\n{page.text}\n</episode>\n' for n, page in enumerate(pages, 1)
    )
    reply = _LEAST + _FINDING * kinds + _CITATION * len(pages)
    schema = _schema(Assessment, tuple(without))
    return Request("assessment", _instructions(*prompts), user, schema, reply)


def _known(known: Shortlist) -> Iterator[str]:
    lines = [
        f"workflow {c.workflow_key}: {' | '.join([c.description, *c.steps])}"
        for c in known.candidates
    ]
    lines += [f"mistake {c.pattern_key} in {c.workflow_key}: {c.summary}" for c in known.clusters]
    lines += [f"Skill {skill.name}: {skill.description[:300]}" for skill in known.skills]
    lines += [f"Lesson {x.id}: {x.recommendation}" for x in known.lessons]
    return (plain(" ".join(line.split())) for line in lines)


def synthesis(cases: Sequence[Case]) -> Request:
    clusters = [
        {
            "observations": _observations(case.observations),
            "workflow_key": case.observations[0].workflow_key,
            "lessons": [{"id": x.id, "advice": x.recommendation} for x in case.others],
        }
        for case in cases
    ]
    return _about("synthesis", "synthesize", Synthesis, clusters, _LESSON)


def validation(cases: Sequence[Case]) -> Request:
    unjudged = {"supersedes_lesson_ids", "severity", "label"}
    clusters = [
        {
            "lesson": case.proposal and case.proposal.model_dump(exclude=unjudged),
            "observations": _observations(case.observations),
            "quotes": [*dict.fromkeys(o.quote for o in case.observations if o.quote)][:4],
        }
        for case in cases
    ]
    return _about("validation", "validate", Validations, clusters, _VALIDATION)


def _observations(observations: Sequence[Observation]) -> list[dict[str, Any]]:
    """Episodes that were read together share one wording."""
    fields = {
        "applies_when",
        "does_not_apply_when",
        "pattern_summary",
        "rule",
        "recovery_principle",
    }
    tasks = Counter(o.model_dump_json(include=fields) for o in observations)
    return [{"tasks": n} | json.loads(text) for text, n in tasks.most_common(MOST_OBSERVATIONS)]


def _about(
    purpose: str, prompt: str, reply: type[BaseModel], clusters: list[dict[str, Any]], tokens: int
) -> Request:
    data = {"clusters": [{"label": f"C{n}"} | cluster for n, cluster in enumerate(clusters, 1)]}
    request = of_data(purpose, prompt, reply, _unquoted(data))
    return replace(request, reply_tokens=_LEAST + tokens * len(clusters))


def of_data(
    purpose: str, prompt: str, reply: type[BaseModel], data: Any, without: tuple[str, ...] = ()
) -> Request:
    user = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return Request(purpose, _instructions(prompt), user, _schema(reply, without), 2 * _LEAST)


def _unquoted(value: Any) -> Any:
    """Without what is empty. No text has a quotation mark left, so none can pass for a label."""
    if isinstance(value, dict):
        return {
            k: kept for k, v in value.items() if (kept := _unquoted(v)) not in (None, "", [], {})
        }
    if isinstance(value, list):
        return [*map(_unquoted, value)]
    return plain(value) if isinstance(value, str) else value
