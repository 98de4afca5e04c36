"""A model that writes Skill text on request: a task's draft, or one part for the optimizer."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from ..contracts.ids import slug
from ..contracts.outcome import Lenient
from ..contracts.records import Section
from ..contracts.replies import Sentence, WorkflowProposal
from ..learning import gates
from ..learning.consensus import PROPOSAL_LISTS
from ..learning.screening import tidy
from ..safety import redact
from .model import BadReply, ModelReflector
from .requests import of_data

SKILL_CHARS, FIELD_CHARS = 12_000, 2_000


class Part(Lenient):
    lines: list[Sentence] = Field(max_length=16)


def excerpt(text: str, chars: int = FIELD_CHARS) -> str:
    # The margin keeps a secret that straddles the cut whole, so that it is recognised.
    return redact(text[: 4 * chars])[:chars]


class Writer(ModelReflector):
    """What it returns has passed the structure and safety gates."""

    def draft(self, requirement: str, tools: Sequence[str], lessons: Sequence[str]) -> Section:
        data = {"requirement": requirement, "tools": [*tools], "lessons": [*lessons]}
        request = of_data("draft", "draft", WorkflowProposal, data, ("skill_name",))
        reply = self.ask_for_one(request, WorkflowProposal)
        lists = {name: _lines(getattr(reply, name)) for name in PROPOSAL_LISTS}
        key, description = slug(tidy(reply.workflow_key)), tidy(reply.description)
        return self._checked(Section(workflow_key=key, description=description, **lists))

    def rewrite(
        self, document: str, section: Section, part: str, trials: Sequence[dict[str, Any]]
    ) -> list[str]:
        data = {
            "skill": excerpt(document, SKILL_CHARS),
            "part": part,
            "current": [*map(excerpt, getattr(section, part))],
            "trials": [*trials],
        }
        lines = _lines(self.ask_for_one(of_data("rewrite", "rewrite", Part, data), Part).lines)
        lists = {name: getattr(section, name) for name in PROPOSAL_LISTS} | {part: lines}
        self._checked(
            Section(workflow_key=section.workflow_key, description=section.description, **lists)
        )
        return lines

    def _checked(self, section: Section) -> Section:
        for result in (gates.structure("any", section), gates.safety(section)):
            if result.verdict != "pass":
                self._complaint = result.reason
                raise BadReply(f"the model's text was refused: {result.reason}")
        return section


def _lines(sentences: Sequence[str]) -> list[str]:
    return [*filter(None, map(tidy, sentences))]
