"""The records of a JSON file, one at a time, each with its line.

Lines, concatenated values and the elements of an array all pass through one sliding window. The
standard decoder does the parsing: unlike an event parser it tells where a value starts, so reading
can go on after a broken one. A sound object on a line of its own goes to pydantic's quicker parser.
"""

import codecs
import json
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from ..contracts import limits
from ..contracts.outcome import TOO_DEEP
from .values import Fields, fields

_CHUNK_BYTES = 256 * 1024
# An object longer than this is read field by field, and these fields element by element.
_WHOLE_OBJECT_CHARS = 4 * limits.MIB
_LONG_LISTS = frozenset({"simulations", "resourceSpans", "resource_spans", "batches"})
_LONGEST_TOKEN = 16
_OVERLAP = 512

_GAP = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_COLON = re.compile(r"\s*:\s*")
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]{1,80}"')
_CONTINUED_LINE = re.compile(r"[^\n]*[{\[,][ \t\r]*\n")
_HALF_TOKEN = re.compile(r"[\w\\.+-]*\s*")
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    line: int
    value: Any
    chars: int
    array: int  # Which of the file's arrays holds it, counting from 1; 0 outside any.
    element: int


class Broken(NamedTuple):
    line: int
    cause: str
    opening: str = ""  # To guess what it was meant to be; never to be shown.
    cut_short: bool = False
    over_limit: bool = False


class _Unreadable(Exception):
    def __init__(self, cause: str, *, cut_short: bool = False) -> None:
        self.cause, self.cut_short = cause, cut_short


class _TooLong(_Unreadable):
    pass


def records(
    stream: IO[bytes], on_bytes: Callable[[int], None] | None = None
) -> Iterator[Record | Broken]:
    window = _Window(stream, on_bytes)
    arrays = 0
    while opener := window.peek():
        if opener == "[":
            arrays += 1
            yield from _elements(window, arrays)
        else:
            yield from _record(window)


def objects_in(path: Path) -> Iterator[Fields]:
    """The readable objects of a file that accompanies the one being read."""
    with path.open("rb") as stream:
        for record in records(stream):
            if isinstance(record, Record) and isinstance(record.value, dict):
                yield fields(record.value)


def _elements(window: "_Window", array: int) -> Iterator[Record | Broken]:
    line, element, intact = window.line, 0, True
    window.advance(window.at + 1)
    while (opener := window.peek()) not in ("]", ""):
        element += 1
        intact &= yield from _record(window, array, element)
    if opener:
        window.advance(window.at + 1)
    elif intact:
        yield Broken(line, "the file ends before this array is closed", cut_short=True)


def _record(
    window: "_Window", array: int = 0, element: int = 0
) -> Generator[Record | Broken, None, bool]:
    line, indent = window.line, window.indent
    if indent == 0 and not array and (whole := window.whole_line()):
        yield Record(line, *whole, array, element)
        return True
    try:
        try:
            is_document = not array and window.text[window.at] == "{"
            value, chars = window.value(_WHOLE_OBJECT_CHARS if is_document else limits.TRACE_BYTES)
        except _TooLong:
            if not is_document:
                raise
            yield from _long_object(window)
        else:
            yield Record(line, value, chars, array, element)
    except _Unreadable as error:
        opening = window.text[window.at : window.at + 2_000]
        window.skip_broken(indent, in_array=bool(array))
        cause = f"element {element}: {error.cause}" if array else error.cause
        over_limit = isinstance(error, _TooLong) or error.cause == TOO_DEEP
        yield Broken(line, cause, opening, error.cut_short and not window.peek(), over_limit)
        return False
    return True


def _long_object(window: "_Window") -> Iterator[Record | Broken]:
    """Each element of a long list comes as a document of its own, with the fields before it."""
    line, start, total, split = window.line, window.offset, 0, False
    head: dict[str, Any] = {}
    window.advance(window.at + 1)
    while window.peek() != "}":
        key, _ = window.value(limits.TRACE_BYTES - total)
        colon = window.peek() and _COLON.match(window.text, window.at)
        if not colon or not isinstance(key, str):
            raise _Unreadable("not valid JSON: expecting a name and a colon")
        window.advance(colon.end())
        if window.peek() == "[" and key in _LONG_LISTS:
            split = True
            for item in _elements(window, 1):
                if isinstance(item, Record):
                    item = item._replace(value={**head, key: [item.value]})
                yield item
            if not window.peek():
                return
        else:
            head[key], chars = window.value(limits.TRACE_BYTES - total)
            total += chars
    window.advance(window.at + 1)
    if not split:
        yield Record(line, head, window.offset - start, 0, 0)


class _Window:
    def __init__(self, stream: IO[bytes], on_bytes: Callable[[int], None] | None) -> None:
        self.text, self.at, self.line = "", 0, 1
        self.indent: int | None = 0  # Of the next value; None if it does not open its line.
        self._stream, self._on_bytes = stream, on_bytes
        self._decoder: codecs.IncrementalDecoder | None = None
        self._dropped = 0

    @property
    def offset(self) -> int:
        """In characters, from the start of the file."""
        return self._dropped + self.at

    def _extend(self, at_least: int = 0) -> bool:
        data = self._stream.read(max(at_least, _CHUNK_BYTES))
        if not data:
            return False
        if self._on_bytes:
            self._on_bytes(len(data))
        if self._decoder is None:
            encoding = json.detect_encoding(data)
            self._decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        self._dropped += self.at
        self.text, self.at = self.text[self.at :] + self._decoder.decode(data), 0
        return True

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at, self.indent = to, None

    def peek(self) -> str:
        """Move to the next value, and give its first character; nothing at the end."""
        while True:
            text, start = self.text, self.at
            self.at = end = _GAP.match(text, start).end()  # type: ignore[union-attr]
            if breaks := text.count("\n", start, end):
                self.line += breaks
                self.indent = end - text.rfind("\n", start, end) - 1
            elif self.indent is not None:
                self.indent += end - start
            if end + _LONGEST_TOKEN < len(text) or not self._extend():
                return text[end : end + 1]

    def whole_line(self) -> tuple[Any, int] | None:
        """Like `value`, if the line is one object and nothing is wrong with it."""
        while (end := self.text.find("\n", self.at)) < 0:
            held = len(self.text) - self.at
            if 2 * held > _WHOLE_OBJECT_CHARS or not self._extend(held):
                return None
        source = self.text[self.at : end].rstrip(" \r")
        if source[:1] != "{" or len(source) > _WHOLE_OBJECT_CHARS:
            return None
        try:
            # It refuses what could not be decoded, and has our limit on nesting.
            value = from_json(source, cache_strings="keys")
        except (ValueError, TypeError):
            return None
        self.at, self.indent = self.at + len(source), None
        return value, len(source)

    def value(self, limit: int) -> tuple[Any, int]:
        """The next value and its length. After an error, the window still stands before it."""
        value, end = self._parse(limit)
        source = self.text[self.at : end]
        if not _is_text(source):
            raise _Unreadable("the text is not UTF-8; save the file as UTF-8")
        if source.count("{") + source.count("[") > limits.NESTING and _too_deep(value):
            raise _Unreadable(TOO_DEEP)
        if not isinstance(value, dict | list) and self.indent == 0 and source[0] != '"':
            raise _Unreadable("not a JSON object")
        self.advance(end)
        return value, len(source)

    def _parse(self, limit: int) -> tuple[Any, int]:
        while True:
            try:
                return _decode(self.text, self.at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated")
                if not unfinished and error.pos + _LONGEST_TOKEN < len(self.text):
                    raise _Unreadable(self._explain(error)) from None
                cause = self._explain(error)
                at_end = unfinished or _HALF_TOKEN.fullmatch(self.text, error.pos) is not None
            except RecursionError:
                raise _Unreadable(TOO_DEEP) from None
            except ValueError:
                raise _Unreadable("a number has too many digits") from None
            held = len(self.text) - self.at
            if held > limit:
                raise _TooLong(f"the record is larger than {limits.TRACE_BYTES} bytes")
            if not self._extend(min(held, limit - held + 1)):
                ending = "; the file ends in the middle of this record" if at_end else ""
                raise _Unreadable(cause + ending, cut_short=at_end)

    def _explain(self, error: json.JSONDecodeError) -> str:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        later = self.text.count("\n", self.at, error.pos)
        place = f" on line {self.line + later}" if later else ""
        return f"not valid JSON: {problem[0].lower()}{problem[1:]}{place}"

    def skip_broken(self, indent: int | None, *, in_array: bool) -> None:
        """Move to where the next record is likely to start, judging by the layout."""
        sibling = _FIRST_KEY.match(self.text, self.at)
        if indent is None and in_array and sibling:
            resume = rf"(?<=[,\s])(?={re.escape(sibling[0])})"
        elif _CONTINUED_LINE.match(self.text, self.at):
            starts = r"[{\]]" if in_array else r"[{\[]"
            resume = rf"(?=\n[ \t]{{0,{indent or 0}}}{starts})"
        else:
            resume = r"(?=\n)"
        self.advance(min(self.at + 1, len(self.text)))
        while not (found := re.compile(resume).search(self.text, self.at)):
            self.advance(max(self.at, len(self.text) - _OVERLAP))
            if not self._extend():
                self.advance(len(self.text))
                return
        self.advance(found.start())


def _is_text(text: str) -> bool:
    """False if some bytes could not be decoded, and stand in it as surrogates."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _too_deep(value: object) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
