"""A way of writing code that users keep having replaced, in whichever file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from ..contracts.notes import Deed, Sighting
from ..learning.inference import is_correction
from ..learning.phrases import code
from ..safety import is_servable
from . import quotes
from .acts import Act, Story
from .conventions import quotation
from .keys import key_of
from .note import Note

_NAME = re.compile(r"[A-Za-z_]\w{2,}(?:\.[A-Za-z_]\w*)*", re.ASCII)
_MESSAGE_CHARS, _MOST_FILES, _MOST_LINES, _MOST_NAMES = 240, 3, 4, 4


def rewrites(story: Story) -> Iterator[Sighting]:
    """Names that the agent wrote, and took out again when the user spoke."""
    written: dict[str, Act] = {}
    answers = Counter[int]()
    for act in story.acts if story.is_owners else ():
        if act.kind != "file" or not act.worked:
            continue
        answers[act.turn] += 1
        old, written[act.name] = written.get(act.name), act
        is_answer = old and old.turn == act.turn - 1 and answers[act.turn] <= _MOST_FILES
        if old and is_answer and 0 < len(act.words) <= _MOST_LINES:
            yield from _compared(story, old, act)


def _compared(story: Story, old: Act, new: Act) -> Iterator[Sighting]:
    message, after = story.messages[new.turn], _names(new.words)
    if len(message) > _MESSAGE_CHARS:
        return
    mentioned = _names([message])
    # In a long text, only the user's words tell which name was at fault.
    gone = [x for x in _names(old.words) if x not in after]
    gone = [x for x in gone if x in mentioned] or gone * (len(old.words) <= _MOST_LINES)
    added = [x for x in after if x not in _names(old.words)][: 2 * _MOST_NAMES]
    files = f"*{PurePosixPath(new.name).suffix}"
    for name in gone[:_MOST_NAMES]:
        yield Sighting(
            kind="rewrite",
            deed=Deed(kind="file", name=files, words=added),
            other=Deed(kind="file", name=name),
            said=message,
            links=[name] * (name in mentioned),
            objects=is_correction(message),
            cost=4,
            position=story.position(new.at),
            keys=[key_of("files", name, files, "rewritten")],
        )


def _names(lines: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(_NAME.findall(" ".join(lines))) if is_servable(name)]


def rewrite(seen: Sequence[Sighting]) -> Note | None:
    named = [one for one in seen if one.links]
    if len(named) < max(2, len(seen) / 3):
        return None
    old, files = named[0].links[0], named[0].deed
    added = Counter(name for one in seen for name in one.deed.words)
    usual = [name for name, count in added.most_common(2) if 3 * count >= 2 * len(seen)]
    if not usual and 2 * sum(one.objects for one in seen) < len(seen):
        return None
    write = f"write {code(usual[0])}, not" if usual else "do not write"
    quote = quotation(named)
    text = f"In {code(files.name)} files, {write} {code(old)}. {quotes.users_words(quote)}".rstrip()
    return Note("convention", f"The user has {code(old)} replaced.", text, files, actions=[quote])
