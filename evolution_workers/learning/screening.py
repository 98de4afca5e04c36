"""From a reflector's reply, which is untrusted, to the evidence that may be counted."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache

from ..contracts.ids import fingerprint, slug
from ..contracts.outcome import Outcome
from ..contracts.records import Reflector
from ..contracts.replies import Observation, WorkflowProposal
from ..safety import HOSTILE, redact, violations
from .consensus import PROPOSAL_LISTS, Success
from .outages import is_outage
from .policy import Ruling
from .task_specific_names import held, key_without, masked
from .terms import terms
from .tools import MOST_TOOLS, actions, asked_for, follows_trace, tools_used

MIN_CONFIDENCE = 0.5


@dataclass(slots=True)
class Reading:
    """What a reflector found in one episode."""

    names: set[str]  # of the task, which no other may be taught
    observations: list[Observation] = field(default_factory=list)
    proposal: WorkflowProposal | None = None
    conflicted: bool = False
    contradicted: list[str] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)
    borrowed: set[int] = field(default_factory=set)  # others in its call whose words it may hold
    is_cited: bool = False


@dataclass(slots=True)
class Findings:
    observations: list[Observation] = field(default_factory=list)
    success: Success | None = None
    contradicted: list[str] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)  # event name, cause


@lru_cache(maxsize=20_000)
def breaches(text: str) -> frozenset[str]:
    return frozenset(violations(text))


@lru_cache(maxsize=20_000)
def tidy(text: str) -> str:
    """One redacted line of printable text."""
    return " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())


def screen(
    reading: Reading,
    outcome: Outcome,
    ruling: Ruling,
    reflector: Reflector,
    lessons_shown: Collection[str] = (),
) -> Findings:
    """One bad part of a reply does not spoil the others."""
    findings, names = Findings(refusals=[*reading.refusals]), reading.names
    for observation in reading.observations:
        if cause := _ineligible(observation, ruling) or _gives_orders(observation):
            findings.refusals.append(("observation_refused", cause))
        else:
            observation = _with_facts(observation, outcome, ruling)
            findings.observations.append(_normalised(observation, outcome, names))
    if not ruling.succeeded:
        return findings
    if outcome.verification == "verified":
        findings.contradicted = sorted({*reading.contradicted} & {*lessons_shown})
    if proposal := reading.proposal:
        cause = _unusable(proposal, names)
        if not cause and reflector == "model" and not follows_trace(proposal.steps, outcome):
            cause = "its steps are not in the order of the trace"
        if cause:
            findings.refusals.append(("proposal_refused", cause))
        else:
            goal = outcome.goal if reflector == "model" else ""
            findings.success = _success(proposal, reading.conflicted, outcome, names, goal)
    return findings


def _ineligible(observation: Observation, ruling: Ruling) -> str:
    if observation.eligibility.reason != "workflow_related":
        return observation.eligibility.reason
    if not ruling.failures:
        return "nothing failed that the workflow could have avoided"
    if observation.eligibility.confidence < MIN_CONFIDENCE:
        return "unknown"
    if not (observation.workflow_key and observation.pattern_key and observation.pattern_summary):
        return "the observation is incomplete"
    if is_outage(observation.pattern_summary) and not any(f.text for f in ruling.failures):
        return "external_or_infrastructure"
    return ""


def _gives_orders(observation: Observation) -> str:
    """Later prompts show it. Its account of a mistake may tell of harm, but its advice may not."""
    told = [
        _as_words(observation.workflow_key),
        observation.pattern_summary,
        *observation.applies_when,
        *observation.does_not_apply_when,
    ]
    hostile = frozenset[str]().union(*map(breaches, told)) & {"prompt_injection"}
    hostile |= breaches(observation.recovery_principle) & HOSTILE
    return f"content policy: {', '.join(sorted(hostile))}" if hostile else ""


def _as_words(key: str) -> str:
    return key.replace("-", " ").replace("_", " ")


def _with_facts(observation: Observation, outcome: Outcome, ruling: Ruling) -> Observation:
    """Which tools a failure concerns comes from the trace, not from the model."""
    erring = [
        outcome.lineage[failure.position].action_semantics
        for failure in ruling.failures
        if failure.source == "error" and failure.position is not None
    ]
    used = tools_used(outcome)
    named = [
        tool
        for tool in used
        if tool in observation.pattern_summary + observation.recovery_principle
    ]
    tools = list(dict.fromkeys([*named, *observation.tools] or erring or actions(used)))[:8]
    return observation.model_copy(update={"tools": tools})


def _normalised(observation: Observation, outcome: Outcome, names: set[str]) -> Observation:
    def clean(text: str) -> str:
        return masked(names, tidy(text))

    activated = {activation.skill_name for activation in outcome.skill_activations}
    primary = outcome.primary.skill_name if outcome.primary else ""
    pattern = observation.pattern_key
    if "prompt_injection" in breaches(_as_words(pattern)):
        # `ignore-user-instructions` may well name a mistake, so it loses its words, not its vote.
        pattern = f"x{fingerprint(_slug(pattern))[:10]}"
    prose = " ".join([observation.pattern_summary, *observation.applies_when])
    return observation.model_copy(
        update={
            "skill_name": observation.skill_name
            if observation.skill_name in activated
            else primary,
            "workflow_key": _key(observation.workflow_key, names, prose),
            "pattern_key": _key(pattern, names, prose),
            "pattern_summary": clean(observation.pattern_summary),
            "quote": clean(observation.quote),
            "rule": tidy(observation.rule),
            "recovery_principle": clean(observation.recovery_principle),
            "applies_when": [*map(clean, observation.applies_when)],
            "does_not_apply_when": [*map(clean, observation.does_not_apply_when)],
        }
    )


def _key(key: str, names: set[str], prose: str) -> str:
    key = _slug(key)
    return key_without(names, key, prose) if names else key


@lru_cache(maxsize=20_000)
def _slug(key: str) -> str:
    key = tidy(key)
    if not any(c.isalpha() and not c.isascii() for c in key):
        return slug(key)
    # Its Latin letters alone would make one key of `csv清洗` and `csv导出`.
    latin = re.sub(r"[^\x00-\x7f]", " ", key)[:48]
    return slug(f"{latin} x{fingerprint(key)[:10]}")


def _sentences(proposal: WorkflowProposal) -> list[str]:
    return [proposal.description, *(s for name in PROPOSAL_LISTS for s in getattr(proposal, name))]


def _unusable(proposal: WorkflowProposal, names: set[str]) -> str:
    # A line about this task's own people was a side request, and is dropped by itself.
    general = [text for text in _sentences(proposal) if not held(names, text)]
    texts = [*general, *map(_as_words, (proposal.skill_name, proposal.workflow_key))]
    if hostile := HOSTILE & frozenset[str]().union(*map(breaches, texts)):
        return f"content policy: {', '.join(sorted(hostile))}"
    return "" if len(proposal.steps) >= 2 else "a fragment, with fewer than two steps"


def _success(
    proposal: WorkflowProposal, conflicted: bool, outcome: Outcome, names: set[str], goal: str
) -> Success:
    tools = tools_used(outcome)

    def kept(sentences: list[str]) -> list[str]:
        # A tool's bare name tells an agent nothing.
        said = (text for text in sentences if text and text.strip("`.") not in tools)
        return [tidy(text) for text in said if not breaches(text)]

    prose = " ".join(_sentences(proposal))
    workflow_key = _key(proposal.workflow_key, names, prose)
    named = proposal.skill_name and proposal.skill_name.isascii()
    return Success(
        skill_name=_key(proposal.skill_name, names, prose) if named else workflow_key,
        workflow_key=workflow_key,
        description="".join(kept([proposal.description])),
        lists={name: kept(getattr(proposal, name)) for name in PROPOSAL_LISTS},
        tools=tools[:MOST_TOOLS],
        asked=asked_for(outcome.goal, tools[:MOST_TOOLS]),
        names=sorted(held(names, tidy(prose))) if names else [],
        echoes=sorted(terms(goal) & terms(tidy(prose))) if goal else [],
        conflicted=conflicted,
        activated=outcome.primary is not None,
        lessons=outcome.lesson_ids,
        score=outcome.score,
    )
