"""What a reflector answers. Names and nesting are PhyAgentOS's, less what code can supply."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, TypeVar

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
MOST_ITEMS = 32  # in one list of a reply
Item = TypeVar("Item")
Items = Annotated[list[Item], Field(max_length=MOST_ITEMS), _first(MOST_ITEMS)]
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
    rule: Prose = ""  # the operator's words that were broken
    recovery_principle: Prose = ""
    quote: SkipJsonSchema[str] = ""  # the episode's words that show it
    outsider: SkipJsonSchema[bool] = False  # only an end user says that anything was wrong
    borrowed_from: SkipJsonSchema[list[str]] = Field(default_factory=list)  # episodes, for `forget`
    same_as: SkipJsonSchema[list[str]] = Field(default_factory=list)  # the miner's clusters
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


class Citation(Lenient):
    label: Key = ""
    quote: Remark = ""


class Cited(Lenient):
    evidence: Annotated[list[Citation], _first(None)] = Field(default_factory=list)


class CitedObservation(Cited, Observation):
    pass


class CitedWorkflow(Cited, WorkflowProposal):
    conflicts: Few = Field(default_factory=list)


class Contradiction(Cited):
    lesson_id: Key


class Assessment(Lenient):
    """Of a group of episodes."""

    failure_observations: Items[CitedObservation] = Field(default_factory=list)
    skill_candidates: Items[CitedWorkflow] = Field(default_factory=list)
    contradictions: Items[Contradiction] = Field(default_factory=list)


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


class Labelled(Lenient):
    label: Key


class LabelledLesson(LessonProposal, Labelled):
    pass


class LabelledValidation(Validation, Labelled):
    pass


class Synthesis(Lenient):
    lessons: Items[LabelledLesson] = Field(default_factory=list)


class Validations(Lenient):
    validations: Items[LabelledValidation] = Field(default_factory=list)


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
