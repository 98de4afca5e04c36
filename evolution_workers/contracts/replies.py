"""What a reflector answers. Names and nesting are PhyAgentOS's, less what code can supply."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from .notes import Sighting
from .outcome import Keyword, Lenient


def _roomy(bound: str, asked: int) -> Any:
    """For what a cut would falsify: a server without schemas may give twice what is asked."""
    return Field(max_length=2 * asked, json_schema_extra={bound: asked})


def _cut(most: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value[:most] if isinstance(value, str) else value)


def _first(most: int | None) -> BeforeValidator:
    """Blanks are left out, and a lone item is a list of one."""

    def trimmed(value: object) -> object:
        items = value if isinstance(value, list) else [value]
        return [item for item in items if item is not None and str(item).strip()][:most]

    return BeforeValidator(trimmed)


Key = Annotated[str, Field(max_length=160), _cut(160)]
Remark = Annotated[str, Field(max_length=1000), _cut(1000)]
Sentence = Annotated[str, _roomy("maxLength", 400)]
Summary = Annotated[str, _roomy("maxLength", 600)]
Prose = Annotated[str, _roomy("maxLength", 1000)]
Few = Annotated[list[Sentence], Field(max_length=6), _first(6)]
Some = Annotated[list[Sentence], Field(min_length=1, max_length=6), _first(6)]
Keys = Annotated[list[Key], Field(max_length=8), _first(8)]
Confidence = Annotated[float, Field(ge=0, le=1)]
Reason = Literal[
    "workflow_related",
    "task_unsatisfiable",
    "verifier_limit",
    "evidence_limit",
    "external_or_infrastructure",
    "user_constraint",
    "unknown",
]


class Eligibility(Lenient):
    reason: Annotated[Reason, Keyword]
    confidence: Confidence
    decision: SkipJsonSchema[Annotated[str, Keyword]] = Field(default="related", exclude=True)

    @model_validator(mode="after")
    def _heed_decision(self) -> Self:
        if self.reason == "workflow_related" and self.decision != "related":
            self.reason = "unknown"
        return self


class Recovery(BaseModel):
    """In votes of ledger format 0001: what came between an error and the call that worked."""

    called: list[str]
    changed: list[str]
    task_succeeded: bool


class Observation(Lenient):
    eligibility: Eligibility
    skill_name: Key = ""
    workflow_key: Key = ""
    pattern_key: Key = ""
    pattern_summary: Summary = ""
    applies_when: Few = Field(default_factory=list)
    does_not_apply_when: Few = Field(default_factory=list)
    recovery_principle: Prose = ""
    tools: SkipJsonSchema[list[str]] = Field(default_factory=list)
    recovery: SkipJsonSchema[Recovery | None] = None
    seen: SkipJsonSchema[Sighting | None] = None  # the miner's


class WorkflowProposal(Lenient):
    skill_name: Key = ""
    workflow_key: Key
    description: Prose
    preconditions: Few = Field(default_factory=list)
    steps: Annotated[list[Sentence], _roomy("maxItems", 16), _first(None)]
    verification_checkpoints: Few = Field(default_factory=list)
    recovery_guidance: Few = Field(default_factory=list)
    applicability_boundaries: Few = Field(default_factory=list)


class Assessment(Lenient):
    rationale: Remark = ""
    failure_observations: Annotated[list[Observation], Field(max_length=4), _first(4)] = Field(
        default_factory=list
    )
    reusable: bool = False
    skill_candidate: WorkflowProposal | None = None
    contradicted_lesson_ids: Keys = Field(default_factory=list)
    conflicts: Few = Field(default_factory=list)
    confidence: Confidence


class LessonProposal(Lenient):
    failure_mode: Summary
    recommendation: Prose
    applies_when: Some
    does_not_apply_when: Some
    severity: Annotated[Literal["advisory", "important"], Keyword] = "advisory"
    supersedes_lesson_ids: Keys = Field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        scope = [*self.applies_when, *self.does_not_apply_when]
        return [self.failure_mode, self.recommendation, *scope]


class Validation(Lenient):
    rationale: Remark = ""
    unsupported_literals: Keys = Field(default_factory=list)
    contains_specific_answer: bool
    reusable: bool
    confidence: Confidence


def reply_schema(reply: type[BaseModel], without: Collection[str] = ()) -> dict[str, Any]:
    """A strict, self-contained schema with no prose: the prompt describes the fields."""
    schema = reply.model_json_schema()
    definitions = schema.pop("$defs", {})

    def strict(node: dict[str, Any]) -> dict[str, Any]:
        node = definitions[node["$ref"].rsplit("/", 1)[1]] if "$ref" in node else node
        node = {k: v for k, v in node.items() if k not in ("title", "description", "default")}
        if "items" in node:
            node["items"] = strict(node["items"])
        if "anyOf" in node:
            node["anyOf"] = [strict(choice) for choice in node["anyOf"]]
        if "properties" in node:
            fields = {k: strict(v) for k, v in node["properties"].items() if k not in without}
            node |= {"properties": fields, "required": [*fields], "additionalProperties": False}
        return node

    return strict(schema)
