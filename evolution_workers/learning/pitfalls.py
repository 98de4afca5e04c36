"""What a workflow's active Lessons mean for its Skill: a pitfall, and a block until heeded."""

from collections.abc import Sequence

from ..contracts.records import Lesson, Vote
from .consensus import Success

MOST_PITFALLS = 3


def has_remedy(lesson: Lesson) -> bool:
    """False for a bare fact, which blocks nothing and explains no failure."""
    return lesson.details.get("kind") not in ("command", "error")


def text(lesson: Lesson) -> str:
    """A mined Lesson's recommendation tells of the failure itself."""
    if "kind" in lesson.details:
        return lesson.recommendation
    return f"{lesson.failure_mode} {lesson.recommendation}"


def of(active: Sequence[Lesson]) -> list[str]:
    """Remedies before bare errors, and otherwise in the given order."""
    warnings = [lesson for lesson in active if lesson.details.get("kind") != "command"]
    warnings.sort(key=has_remedy, reverse=True)
    return [*dict.fromkeys(filter(None, map(text, warnings)))][:MOST_PITFALLS]


def heeded_by(lesson: Lesson, votes: Sequence[Vote], successes: Sequence[Success]) -> int:
    """The successes that were served it, came after it, or already did what it says."""
    return sum(
        lesson.id in success.lessons
        or vote.completed_at > (lesson.activated_at or 0)
        or _did_as_advised(lesson, success)
        for vote, success in zip(votes, successes, strict=True)
    )


def _did_as_advised(lesson: Lesson, success: Success) -> bool:
    """A vote knows a command by its name, which the advised command's words begin with."""
    advised = lesson.details.get("advises") or []
    return bool(advised) and all(
        any(f"{command} ".startswith(f"{tool} ") for tool in success.tools) for command in advised
    )
