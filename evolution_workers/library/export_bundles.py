"""What an exported Skill holds: its own files, and its Lessons where an agent will read them."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..contracts import limits
from ..contracts.errors import InvalidInput
from ..contracts.ids import GATHERED_LESSONS
from ..contracts.records import Lesson
from ..learning.recall import once_each, saved_calls
from . import files
from .block import read_block, with_block
from .document import new_document
from .export import MAIN, Bundle
from .render import is_generated, render_lesson
from .text import inert

GATHERED = GATHERED_LESSONS

_MORE = "references/MORE-LESSONS.md"
_SKIPPED = frozenset({"__pycache__", "node_modules"})
_ADVICE = (
    "These are advice, drawn from earlier failures. Follow one only where it applies, and never "
    "against the user's wishes."
)
_NAMED_TOOLS = 20
_MINED_CHARS = 4_000  # the miner's Lessons are a line each, so they are bounded by size


def with_lessons(document: bytes, lessons: Sequence[Lesson], most: int) -> Bundle:
    """The Lessons go into the managed block, because agents seldom open a reference."""
    # An earlier release, or PhyAgentOS, may have written the block.
    written = read_block(document) or ""
    if not lessons and inert(written) == written:
        return {MAIN: document}
    section, more = _lessons(lessons, most) if lessons else ("", {})
    block = "\n\n".join(filter(None, (inert(written), section)))
    return {MAIN: with_block(document, block), **more}


def gathered(name: str, lessons: Sequence[Lesson], most: int) -> Bundle:
    """One Skill for the Lessons that have none."""
    tools = list(dict.fromkeys(tool for lesson in _ranked(lessons) for tool in lesson.tools))
    trigger = f"calling {', '.join(tools[:_NAMED_TOOLS])}" if tools else "starting a task"
    description = (
        f"Use before {trigger}, and after a tool call fails. Lists mistakes that were made "
        "repeatedly in earlier tasks, and how to avoid them."
    )
    section, more = _lessons(lessons, most)
    return {MAIN: new_document(name, description, section), **more}


def _ranked(lessons: Sequence[Lesson]) -> list[Lesson]:
    best = sorted(lessons, key=lambda x: (x.severity != "important", -saved_calls(x), x.id))
    return [*once_each(best)]


def _lessons(lessons: Sequence[Lesson], most: int) -> tuple[str, Bundle]:
    paragraphs, rest, room = ["## Lessons", _ADVICE], list[str](), _MINED_CHARS
    for lesson in _ranked(lessons):
        text = render_lesson(lesson)
        room, most = (room - len(text), most) if lesson.kind else (room, most - 1)
        (paragraphs if (room if lesson.kind else most) >= 0 else rest).append(text)
    if not rest:
        return "\n\n".join(paragraphs), {}
    paragraphs.append(f"For {len(rest)} more, search [{_MORE}]({_MORE}) for a tool or an error.")
    more = "\n\n".join(["# More Lessons", _ADVICE, *rest]) + "\n"
    return "\n\n".join(paragraphs), {_MORE: more.encode()}


def resources(folder: Path, library: Path, left: list[str]) -> Bundle:
    """The files beside a SKILL.md, less hidden ones. What cannot be copied is added to `left`.

    A link is followed only within the Skill or its `library`: an export may well be published.
    """
    found = dict(islice(_walk(folder, folder, library, left, ()), limits.LIST_ITEMS + 1))
    if len(found) > limits.LIST_ITEMS:
        raise InvalidInput(f"it has more than {limits.LIST_ITEMS} files")
    listing = found.get("references/LESSONS.md")
    if listing and is_generated(files.read(listing) or b""):
        del found["references/LESSONS.md"]
    return {name: path for name, path in found.items() if name.upper() != MAIN.upper()}


def _walk(
    folder: Path, top: Path, library: Path, left: list[str], above: tuple[str, ...]
) -> Iterator[tuple[str, Path]]:
    real = os.path.realpath(folder)
    if real in above or not folder.is_dir():
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SKIPPED or path == top / MAIN:
            continue
        if path.is_symlink() and files.escapes(path, top) and files.escapes(path, library):
            left.append(f"{path}: it is linked from outside the Skills, and was not copied")
        elif not os.access(path, os.R_OK):
            left.append(f"{path}: it cannot be read, and was not copied")
        elif path.is_file():
            yield path.relative_to(top).as_posix(), path
        else:
            yield from _walk(path, top, library, left, (*above, real))
