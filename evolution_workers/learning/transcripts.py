"""Bounds a transcript: each entry is shortened, and those that teach least are left out."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from uuid import UUID

from pydantic import JsonValue

from .. import shell
from ..contracts import limits
from ..contracts.outcome import Entry
from .tools import role

GAP = "…"
SAID_CHARS = {"system": 12_000, "user": 2_000, "assistant": 400}
RESULT_CHARS = 2_000
COMMAND_CHARS = 1_000
WRITTEN_CHARS = 600
_ARGUMENT_CHARS = 400
_ARGUMENTS_CHARS = 2_000
_ARGUMENT_DEPTH = 6
_PRINTABLE = (str, date, Decimal, PurePath, UUID)
_ENTRY_OVERHEAD = 50
_BEFORE_ERROR, _AFTER_ERROR, _AFTER_USER = 2, 5, 5

# Between words: white space, the end of a value in compact JSON, or a Chinese or Japanese stop.
_BREAK = r"""(?:\s|["}\]],(?=["{\[])|[，。；！？、])"""
_LAST_BREAK = re.compile(rf"(?s:.*){_BREAK}")
_FIRST_BREAK = re.compile(_BREAK)


def shortened(text: str, limit: int) -> str:
    """The head and the tail, cut only between words: half a secret would escape redaction."""
    if len(text) <= limit:
        return text
    room = max(limit - len(GAP) - 2, 0)
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
    # Whole lines, where that costs little, keep a value with its label.
    if (line_end := head.rfind("\n")) > len(head) // 2:
        head = head[:line_end]
    else:
        head = found[0] if (found := _LAST_BREAK.match(head)) else ""
    if 0 <= (line_start := tail.find("\n")) < len(tail.rstrip()) - 1:
        tail = tail[line_start:]
    else:
        tail = tail[found.end() :] if (found := _FIRST_BREAK.search(tail)) else ""
    between = "\n" if "\n" in text else " "
    return between.join(filter(None, (head.rstrip(), GAP, tail.strip())))


def short_arguments(arguments: Mapping[str, object]) -> dict[str, JsonValue]:
    """Arguments as JSON values of a bounded size. An object of any other type gives its name."""
    room = _ARGUMENTS_CHARS

    def short(value: object, depth: int) -> JsonValue:
        nonlocal room
        room -= 4
        if type(value) is str:
            return text(value)
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int):
            return value if value.bit_length() < 200 else GAP
        if isinstance(value, Mapping | list | tuple) and depth >= _ARGUMENT_DEPTH:
            return GAP
        if isinstance(value, Mapping):
            pairs = islice(value.items(), _ARGUMENTS_CHARS)
            return {text(str(key)): short(item, depth + 1) for key, item in pairs if room > 0}
        if isinstance(value, list | tuple):
            return [short(item, depth + 1) for item in value[:_ARGUMENTS_CHARS] if room > 0]
        if isinstance(value, Enum):
            return short(value.value, depth + 1)
        return text(str(value) if isinstance(value, _PRINTABLE) else f"<{type(value).__name__}>")

    def text(value: str) -> str:
        nonlocal room
        value = shortened(value, _ARGUMENT_CHARS)
        room -= len(value)
        return value

    kept = short(arguments, 0)
    return kept if isinstance(kept, dict) else {}


def bounded(entries: Sequence[Entry], limit: int = limits.TRANSCRIPT_CHARS) -> list[Entry]:
    """The entries that teach most, in their order, in about `limit` characters. Idempotent."""
    short = [_short(entry) for entry in entries]
    sizes = [_size(entry) for entry in short]
    if sum(sizes) <= limit:
        return short
    ranks, kept = _ranks(short), set()
    for at in sorted(range(len(short)), key=ranks.__getitem__):
        if sizes[at] <= limit:
            limit -= sizes[at]
            kept.add(at)
    found, has_opening = [], False
    for at, entry in enumerate(short):
        has_opening &= entry.joined
        if at in kept:
            # With the start of its script gone, it would seem joined to another call.
            orphan = entry.joined and not has_opening
            found.append(entry.model_copy(update={"joined": False}) if orphan else entry)
            has_opening = True
    return found


def only_looks(entry: Entry) -> bool:
    """Whether a call is a read, a lookup or an aside, and so changes nothing."""
    if entry.path:
        return False
    if entry.command:
        return shell.is_lookup(shell.words(entry.command))
    return role(entry.tool) in ("lookup", "aside")


def _short(entry: Entry) -> Entry:
    fields = {
        "text": shortened(entry.text, SAID_CHARS.get(entry.role, RESULT_CHARS)),
        "tool": shortened(entry.tool, limits.NAME_CHARS),
        "command": shortened(entry.command, COMMAND_CHARS),
        "path": shortened(entry.path, _ARGUMENT_CHARS),
        "written": shortened(entry.written, WRITTEN_CHARS),
        "arguments": entry.arguments and short_arguments(entry.arguments),
    }
    return entry if fields.items() <= vars(entry).items() else entry.model_copy(update=fields)


def _size(entry: Entry) -> int:
    texts = (entry.text, entry.tool, entry.command, entry.path, entry.written, str(entry.arguments))
    return _ENTRY_OVERHEAD + sum(map(len, texts))


def _ranks(entries: Sequence[Entry]) -> list[int]:
    """For each entry, how late it is chosen."""
    ranks = [9] * len(entries)
    acts = [at for at, e in enumerate(entries) if e.role == "call" and not only_looks(e)]
    seen: set[object] = set()

    def promote(positions: Sequence[int], rank: int) -> None:
        for at in positions:
            ranks[at] = min(ranks[at], rank)

    def is_new(*key: object) -> bool:
        known = len(seen)
        seen.add(key)
        return len(seen) > known

    for at in acts:
        entry = entries[at]
        ranks[at] = 4 if is_new(_kind(entry)) else 5 if is_new(entry.command, entry.path) else 7
    passed = 0  # acts before this entry
    failing: dict[object, int] = {}
    for at, entry in enumerate(entries):
        later = passed + (passed < len(acts) and acts[passed] == at)
        if entry.role == "system":
            promote([at], 0 if is_new("system") else 6)
        elif entry.role == "user":
            promote([at], 0 if is_new("user") else 1 if len(entry.text) < 500 else 3)
            promote(acts[later : later + 2], 2)
            promote(acts[later : later + _AFTER_USER], 3)
        elif entry.role == "assistant":
            is_last_word = at + 1 == len(entries) or entries[at + 1].role == "user"
            promote([at], 6 if is_last_word else 8)
        elif entry.status in ("failed", "refused"):
            # An error that has been seen already, or a lookup's, tells less.
            rank = 1 if is_new(_kind(entry), entry.text[:80]) and later > passed else 4
            failing[_kind(entry)] = rank
            promote([at], rank)
            promote(acts[later : later + 2], rank + 1)
            promote(acts[max(passed - _BEFORE_ERROR, 0) : later + _AFTER_ERROR], rank + 2)
        elif failing and entry.status == "succeeded" and _kind(entry) in failing:
            rank = failing.pop(_kind(entry))
            promote([at], rank)
            promote(acts[max(passed - _BEFORE_ERROR, 0) : passed], rank + 1)
        passed = later
    return ranks


def _kind(entry: Entry) -> tuple[str, ...]:
    """What calls of one sort share: the tool, and the start of the command."""
    run = shell.program_words(shell.words(entry.command)) if entry.command else ()
    return (entry.tool, *run[:1], *(word for word in run[1:3] if word.replace(":", "").isalpha()))
