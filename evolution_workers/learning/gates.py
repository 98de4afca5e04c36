"""What a revision or a Lesson must pass before any agent sees it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from ..contracts.ids import SKILL_NAME
from ..contracts.records import SECTION_LISTS, GateResult, Lesson, Section, Vote
from ..contracts.replies import LessonProposal, Validation
from ..safety import has_mask, needs_review
from . import pitfalls
from .consensus import PROPOSAL_LISTS, Success, shared_names
from .screening import breaches
from .tools import named_in, short_name

MIN_SCORE = 0.8
OUTSIDERS = "it rests on an end user's words"
MIN_VALIDATION_CONFIDENCE = 0.8
NEW_SECTION_CHARS = 3_000
# About 1,000 tokens. Growth is suspect only when it is large both in share and in size.
GROWTH_CHARS = 4_000
SECTION_GROWTH, DOCUMENT_GROWTH = 1.25, 1.2
_VOUCHED_FOR = {"fixed_assignment", "executable_id", "absolute_path"}
_NEVER_IN_CODE = {"prompt_injection", "managed_block_marker", "personal_data"}


def sentences(section: Section) -> list[str]:
    return [section.description, *(s for name in SECTION_LISTS for s in getattr(section, name))]


def _policy(texts: Iterable[str]) -> str:
    broken = frozenset[str]().union(*map(breaches, texts))
    return f"content policy: {', '.join(sorted(broken))}" if broken else ""


def structure(name: str, section: Section) -> GateResult:
    problem = ""
    if not SKILL_NAME.fullmatch(name):
        problem = "the name is not hyphen-case"
    elif not section.description:
        problem = "there is no description"
    elif len(section.steps) < 2:
        problem = "a workflow needs at least two steps"
    return GateResult(gate="structure", verdict="fail" if problem else "pass", reason=problem)


def safety(section: Section) -> GateResult:
    problem = _policy([section.workflow_key.replace("-", " "), *sentences(section)])
    if not problem and any(map(has_mask, section.steps)):
        problem = "a step holds the mask of one task's value"
    return GateResult(gate="safety", verdict="fail" if problem else "pass", reason=problem)


def risk(section: Section, earlier: Section | None, successes: Sequence[Success]) -> GateResult:
    """A new line that needs review, other than for a tool that most of its tasks asked for."""
    counts = Counter(tool for success in successes for tool in success.asked)
    asked = [tool for tool, count in counts.items() if 2 * count > len(successes)]
    served = sentences(earlier) if earlier else []
    for line in (line for name in PROPOSAL_LISTS for line in getattr(section, name)):
        rest = line
        for tool in named_in(line, asked):
            names = "|".join(map(re.escape, (tool, short_name(tool))))
            rest = re.sub(rf"(?<!\w)(?:{names})(?!\w)", "it", rest)
        if line not in served and (why := needs_review(rest)):
            return GateResult(gate="risk", verdict="hold", reason=f"a step needs review: {why}")
    return GateResult(gate="risk", verdict="pass")


def length(section: Section, earlier: Section | None, before: int, after: int) -> GateResult:
    """`before` and `after` are the sizes of the whole document."""
    size = sum(map(len, sentences(section)))
    old = sum(map(len, sentences(earlier))) if earlier else 0
    problem = ""
    if earlier is None and size > NEW_SECTION_CHARS:
        problem = f"a new workflow of {size} characters, over {NEW_SECTION_CHARS}"
    elif size - old > GROWTH_CHARS and size > old * SECTION_GROWTH:
        problem = f"the workflow grows by {size - old} characters"
    elif before and after - before > GROWTH_CHARS and after > before * DOCUMENT_GROWTH:
        problem = f"the Skill grows by {after - before} bytes"
    return GateResult(gate="length", verdict="hold" if problem else "pass", reason=problem)


def effectiveness(votes: Sequence[Vote], successes: Sequence[Success], need: int) -> GateResult:
    verified = sum(vote.verified for vote in votes)
    scores = [success.score for success in successes if success.score is not None]
    problem = ""
    if verified < need:
        problem = f"only {verified} of its {len(votes)} successes are verified; {need} are needed"
    elif scores and fmean(scores) < MIN_SCORE:
        problem = f"its successes score {fmean(scores):.2f} on average, under {MIN_SCORE}"
    return GateResult(
        gate="effectiveness",
        verdict="hold" if problem else "pass",
        reason=problem or f"{verified} verified successes in independent tasks",
    )


def generality(successes: Sequence[Success]) -> GateResult:
    named = bool(shared_names(successes))
    reason = "it holds a name that all its tasks share, which may be private" if named else ""
    return GateResult(gate="generality", verdict="hold" if named else "pass", reason=reason)


def conflicts(successes: Sequence[Success], need: int) -> GateResult:
    """`successes` are newest first: a full round without a conflict settles an earlier one."""
    open_conflict = any(success.conflicted for success in successes[:need])
    reason = f"a reflection reported a conflict; {need} successes without one settle it"
    return GateResult(
        gate="conflicts",
        verdict="hold" if open_conflict else "pass",
        reason=reason if open_conflict else "",
    )


def lessons(
    active: Sequence[Lesson], votes: Sequence[Vote], successes: Sequence[Success], need: int
) -> GateResult:
    """Successes that did not heed a Lesson say nothing of whether the workflow avoids it."""
    for lesson in filter(pitfalls.has_remedy, active):
        if (since := pitfalls.heeded_by(lesson, votes, successes)) < need:
            reason = f"Lesson {lesson.id} is active, with {since} of {need} successes since"
            return GateResult(gate="lessons", verdict="hold", reason=reason)
    return GateResult(gate="lessons", verdict="pass")


def lesson_content(proposal: LessonProposal) -> str:
    """Why the content policy refuses a Lesson, or nothing."""
    return _policy(proposal.sentences)


def lesson_validation(validation: Validation) -> str:
    """Why validation refuses a Lesson, or nothing."""
    if not validation.reusable:
        return "validation: not reusable"
    if validation.contains_specific_answer:
        return "validation: it holds one task's answer"
    if any(validation.unsupported_literals):
        return "validation: it holds details that the evidence does not support"
    if validation.confidence < MIN_VALIDATION_CONFIDENCE:
        return (
            f"validation: confidence {validation.confidence:g}, under {MIN_VALIDATION_CONFIDENCE}"
        )
    return ""


def note_content(text: str) -> str:
    """Why the content policy refuses a mined Lesson, or nothing.

    Its literals are vouched for by its tasks, and a risky command waits for a person instead.
    """
    prose = re.sub(r"`[^`]*`", "it", text)
    broken = (breaches(prose) | (breaches(text) & _NEVER_IN_CODE)) - _VOUCHED_FOR
    return f"content policy: {', '.join(sorted(broken))}" if broken else ""
