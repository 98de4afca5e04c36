"""A way past an error that the user then forbade."""

from collections.abc import Sequence

from ..contracts.notes import Remedy
from ..learning.inference import is_correction
from ..learning.terms import terms
from ..safety import needs_review
from .acts import Act, Story

_MESSAGE_CHARS, _SOON = 240, 3


def veto(story: Story, failed: Act, working: Act, remedies: Sequence[Remedy]) -> str:
    """The next message, if it complains of the added option, or has the agent undo the result."""
    turn = working.turn + 1
    if not (remedies and story.is_owners and turn < len(story.messages)):
        return ""
    message = story.messages[turn]
    added = {remedy.key for remedy in remedies if remedy.key.startswith("-")}
    names_it = not added.isdisjoint(word.strip(".,!`'\"") for word in message.split())
    answer = [act for act in story.acts if act.turn == turn and not act.looks][:_SOON]
    about = terms(failed.error, *(remedy.key for remedy in remedies)) - terms(failed.name)
    is_undone = any(map(_undoes, answer)) and bool(terms(message) & about)
    is_veto = is_undone or (names_it and (is_correction(message) or any(map(_undoes, answer))))
    return message[:_MESSAGE_CHARS] if is_veto else ""


def _undoes(act: Act) -> bool:
    if act.program != "git":
        return False
    return act.name in ("git revert", "git stash") or bool(needs_review(" ".join(act.words)))
