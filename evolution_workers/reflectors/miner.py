"""Reflection without a model. It states only what the traces show."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..contracts.ids import fingerprint, slug
from ..contracts.outcome import Outcome
from ..contracts.records import Lesson
from ..contracts.replies import (
    Assessment,
    Eligibility,
    LessonProposal,
    Observation,
    Recovery,
    Validation,
)
from ..learning.phrases import code, listed
from ..learning.policy import Failure, Ruling, recovery_position
from ..learning.shortlist import Shortlist
from ..learning.task_specific_names import masked, names_in_goal
from ..learning.terms import terms
from ..learning.tools import actions, role, tools_used
from ..safety import mask_values
from .workflows import key_of, workflow

QUOTE_CHARS = 140
MOST_OBSERVATIONS = 16

_RELATED = Eligibility(reason="workflow_related", confidence=1)
_SENTENCE_END = re.compile(r"(?<=\w\w)\.\s+(?=[A-Z])|[。\n]")
_NAMES = re.compile(r"\[name\](?: \[name\])+")
_SAYS_NOTHING = terms(
    "error failed failure exit code status command process exited returned non zero task unknown"
    " 任务失败 错误"
)


class Miner:
    def assess(self, outcome: Outcome, ruling: Ruling, known: Shortlist) -> Assessment:
        observations: dict[str, Observation] = {}
        for failure in ruling.failures:
            if observation := _observe(outcome, ruling, failure):
                key = f"{observation.workflow_key}/{observation.pattern_key}"
                if key not in observations or observation.recovery:
                    observations[key] = observation
        proposal = workflow(outcome) if ruling.succeeded else None
        return Assessment.model_construct(
            rationale="",
            failure_observations=list(observations.values())[:MOST_OBSERVATIONS],
            reusable=proposal is not None,
            skill_candidate=proposal,
            contradicted_lesson_ids=[],
            conflicts=[],
            confidence=1,
        )

    def synthesize(
        self, observations: Sequence[Observation], lessons: Sequence[Lesson]
    ) -> LessonProposal:
        first = observations[0]
        return LessonProposal(
            failure_mode=first.pattern_summary,
            recommendation=_advice(observations),
            applies_when=first.applies_when,
            does_not_apply_when=first.does_not_apply_when,
        )

    def validate(self, proposal: LessonProposal, observations: Sequence[Observation]) -> Validation:
        """A quotation is general when every task gave that very text."""
        shared = all(o.pattern_summary == proposal.failure_mode for o in observations)
        return Validation(reusable=shared, contains_specific_answer=False, confidence=1)


def _observe(outcome: Outcome, ruling: Ruling, failure: Failure) -> Observation | None:
    quote = _quotation(failure.text)
    if names := names_in_goal(outcome, quote):
        quote = _quotation(_NAMES.sub("[name]", masked(names, failure.text)))
    if not quote:
        return None
    if failure.source == "error" and failure.position is not None:
        tool = outcome.lineage[failure.position].action_semantics
        observation = _tool_error(tool, quote)
        recovery = _recovery(outcome, ruling, failure)
        return observation.model_copy(update={"recovery": recovery}) if recovery else observation
    done = tuple(sorted(actions(tools_used(outcome))))[:3]
    primary = outcome.primary.skill_name if outcome.primary else ""
    return _rejection(failure.source, done, primary, quote) if done or primary else None


@lru_cache(maxsize=4096)
def _quotation(text: str) -> str:
    """The first sentence that says something."""
    for sentence in _SENTENCE_END.split(mask_values(text), maxsplit=3)[:3]:
        quote = re.sub(r"(?i)^(?:error|错误)[:：]\s*", "", sentence)
        quote = quote.replace('"', "'").replace("`", "'").strip(" .")
        if len(quote) > QUOTE_CHARS:
            quote = quote[:QUOTE_CHARS].rsplit(" ", 1)[0] + " …"
        if any(not term.isdigit() for term in terms(quote) - _SAYS_NOTHING):
            return quote
    return ""


def _pattern_key(quote: str, *said_by: str) -> str:
    """One key for each summary, or validation would block a cluster that mixes two."""
    return f"{slug(quote)[:48].strip('-')}-{fingerprint(quote, *said_by)[:6]}"


@lru_cache(maxsize=4096)
def _tool_error(tool: str, quote: str) -> Observation:
    return Observation(
        eligibility=_RELATED,
        workflow_key=key_of([tool]),
        pattern_key=_pattern_key(quote, tool),
        pattern_summary=f'{code(tool)} fails with the error "{quote}".',
        applies_when=[f"About to call {code(tool)}"],
        does_not_apply_when=[f"The task does not use {code(tool)}"],
        tools=[tool],
    )


@lru_cache(maxsize=4096)
def _rejection(source: str, done: tuple[str, ...], skill: str, quote: str) -> Observation:
    work = listed(map(code, done)) if done else f"the {skill} Skill"
    said = "the user's correction" if source == "correction" else "the verdict"
    return Observation(
        eligibility=_RELATED,
        workflow_key=key_of(done) if done else skill,
        pattern_key=_pattern_key(quote, work, said),
        pattern_summary=f'Work with {work} meets {said} "{quote}".',
        applies_when=[f"The task uses {work}"],
        does_not_apply_when=[f"The task does not use {work}"],
        recovery_principle="Check for this before you report the task as done.",
        tools=list(done),
    )


def _recovery(outcome: Outcome, ruling: Ruling, failure: Failure) -> Recovery | None:
    """Only where the very next call of the tool worked: otherwise another error was mended."""
    worked = recovery_position(outcome, failure)
    if worked is None or failure.position is None:
        return None
    between = [item.action_semantics for item in outcome.lineage[failure.position + 1 : worked]]
    retry = outcome.lineage[worked]
    if retry.action_semantics in between:
        return None
    return Recovery(
        called=[tool for tool in dict.fromkeys(between) if role(tool) != "aside"][:8],
        changed=retry.changed_keys[:8],
        task_succeeded=ruling.succeeded,
    )


def _advice(observations: Sequence[Observation]) -> str:
    first, total = observations[0], len(observations)
    if first.recovery_principle:
        return f"{first.recovery_principle} It came up in {total} independent tasks."
    tool = code(first.tools[0])
    recoveries = [o.recovery for o in observations if o.recovery]
    if not recoveries:
        return (
            f"Before you call {tool}, make sure that this error cannot arise. "
            f"In none of {total} tasks did the next call work, so do not count on a retry."
        )
    changed = _recurring(recovery.changed for recovery in recoveries)
    called = _recurring(recovery.called for recovery in recoveries)
    done = [f"{n} changed {code(key)}" for key, n in changed]
    done += [f"{n} called {code(name)} first" for name, n in called]
    # An agent follows an instruction more readily than it draws one from the counts.
    orders = [f"first call {listed(code(name) for name, _ in called)}"] if called else []
    if changed:
        orders.append(f"choose {listed(code(key) for key, _ in changed)} so as to avoid this error")
    check = ", and ".join(orders) or "make sure that this error cannot arise"
    how = f"of those, {listed(done)}" if done else "they show no common change"
    if len(recoveries) == 1:
        how = "one case is too few to tell what helps"
    return (
        f"Before you call {tool}, {check}. "
        f"In {len(recoveries)} of {total} tasks the next call worked; {how}."
    )


def _recurring(lists: Iterable[list[str]]) -> list[tuple[str, int]]:
    """What at least two recoveries, and half of them, have in common."""
    each = [set(names) for names in lists]
    counts = Counter(name for names in each for name in names)
    common = [(name, n) for name, n in counts.items() if n >= max(2, len(each) / 2)]
    return sorted(common, key=lambda pair: (-pair[1], pair[0]))[:3]
