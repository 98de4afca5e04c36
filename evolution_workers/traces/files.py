"""From paths to outcomes: files, folders and standard input."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import harbor, phyagentos
from .formats import FileReader, Item, Reading
from .records import records
from .reports import Notice, Rejected

_STDIN = "-"
_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__"})
_FIELD_NAME = re.compile(r"[^\W\d][^\W\d]*(?:[ .-][^\W\d]+){0,4}\d{0,2}")
_NAMED_FIELDS = 20
_NAMED_FILES = 5


def read(
    paths: Sequence[str | Path], on_bytes: Callable[[int], None] | None = None
) -> Iterator[Item]:
    """Every outcome in these files and folders, not yet redacted; "-" is standard input.

    `on_bytes` is told the length of each piece read. The pieces add up to `size(paths)`.
    """
    reading = Reading()
    for given in paths:
        if str(given) == _STDIN:
            reader = FileReader(reading, None, named=True)
            yield from _guarded(reader.name, reader.read(records(sys.stdin.buffer, on_bytes)))
            continue
        root, empty = Path(given), True
        for found in _files(root):
            empty = False
            if isinstance(found, Rejected):
                yield found
            else:
                reader = FileReader(reading, found, named=found == root)
                yield from _guarded(str(found), _file(found, reader, on_bytes))
        if empty:
            yield Notice(f"{root}: no .json, .jsonl or .ndjson files in this folder")
    for closed in reading.spans.finish():
        yield from reading.converted(*closed)
    if where := reading.first_unread_time:
        yield Notice(f"{where}: left out times that are ambiguous or no dates; write YYYY-MM-DD")
    if reading.skipped:
        yield Notice(f"Skipped, as they hold no outcomes or traces: {_some(reading.skipped)}")
    if reading.unknown_fields:
        yield _ignored(reading.unknown_fields)


def size(paths: Sequence[str | Path]) -> int | None:
    """The bytes that `read` will read, or None if some come from a pipe."""
    total = 0
    for given in paths:
        if str(given) == _STDIN:
            return None
        for found in _files(Path(given)):
            try:
                if isinstance(found, Path):
                    total += found.stat().st_size
                    if not found.is_file():
                        return None
            except (OSError, ValueError):
                continue
    return total


def _file(path: Path, reader: FileReader, on_bytes: Callable[[int], None] | None) -> Iterator[Item]:
    with path.open("rb") as stream:
        if not stream.peek().startswith(phyagentos.MAGIC):
            yield from reader.read(records(stream, on_bytes))
            return
    yield from phyagentos.episodes(path)
    if on_bytes:
        on_bytes(path.stat().st_size)


def _guarded(name: str, items: Iterator[Item]) -> Iterator[Item]:
    try:
        yield from items
    except OSError as error:
        yield _unreadable(name, error)
    except UnicodeError:
        yield Rejected(name, "the text is not UTF-8; save the file as UTF-8")


def _unreadable(name: str, error: OSError) -> Rejected:
    return Rejected(name, f"cannot be read: {(error.strerror or type(error).__name__).lower()}")


def _files(root: Path) -> Iterator[Path | Rejected]:
    if not os.path.isdir(root):  # noqa: PTH112 - Path.is_dir raises where it may not look.
        yield root
        return
    try:
        # The rest of a Harbor trial tells the same run again, in the agent's own format.
        if (root / harbor.TRAJECTORY).is_file() and harbor.is_trial(root):
            yield root / harbor.TRAJECTORY
            return
        with os.scandir(root) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            path = root / entry.name
            if entry.name == phyagentos.STORE.parts[0] and (root / phyagentos.STORE).is_file():
                yield root / phyagentos.STORE
            if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(path)
            elif _is_data(path) and entry.is_file():
                yield path
    except OSError as error:
        yield _unreadable(str(root), error)


def _is_data(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or path.name == phyagentos.STORE.name


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_FILES} more" if len(names) > _NAMED_FILES else ""
    return ", ".join(names[:_NAMED_FILES]) + more


def _ignored(names: set[str]) -> Notice:
    """A key can be data too, so only those that look like a field's name are shown."""
    plain = sorted(name for name in names if len(name) <= 32 and _FIELD_NAME.fullmatch(name))
    shown = plain[:_NAMED_FIELDS]
    if len(names) > len(shown):
        shown.append(f"{len(names) - len(shown)} not shown")
    return Notice(f"Ignored unknown fields: {', '.join(shown)}")
