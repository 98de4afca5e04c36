"""Masks, invisible characters and cutting: what every cleaning step shares."""

import re
from collections.abc import Callable
from functools import cached_property

_PERSONAL = "name|email|phone|address|dob|id"
PSEUDONYM = rf"\[({_PERSONAL})-(\d{{1,6}})\]"
MASK = rf"\[(?:secret|email|url|path|id|number|name|value|(?:{_PERSONAL})-\d{{1,6}})\]"
# Joins texts that are cleaned together. No visible text holds a NUL, and no mask spans one.
BETWEEN_TEXTS = "\n\0 "
_PASSES = 8
_REMEMBERED, _REMEMBERED_CHARS = 16_384, 200


class Lazy:
    """A pattern that is compiled on first use, so that a producer pays only for what it meets."""

    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def re(self) -> re.Pattern[str]:
        """Its classes are those of ASCII, unless it begins with `(?u)`."""
        return re.compile(self.source, 0 if self.source.startswith("(?u)") else re.ASCII)


_MASK = Lazy(MASK)
_TERMINAL_CODE = Lazy(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\([A-Z])")
_LINE_BREAK = Lazy(r"\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_USUAL_BYTES = bytes([9, 10, *range(32, 127)])
_INVISIBLE = Lazy(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    r"\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\ufff9-\ufffb\U000e0000-\U000e0fff]+"
)
# Full-width letters and digits, but not the punctuation that Chinese prose is written with.
_DISGUISED = Lazy(r"[０-９Ａ-Ｚａ-ｚ＠＿－．／＋＝\xa0\u2007\u2009\u202f]")


def has_mask(text: str) -> bool:
    """Whether something was masked out of the text."""
    return "[" in text and _MASK.re.search(text) is not None


def lower(text: str) -> str:
    """In lower case, with every character at its place."""
    return text.replace("İ", "i").lower()


def unusual(text: str) -> str:
    """The characters beyond printable ASCII. Most texts have few, which are quick to search."""
    rest = text.encode("utf-8", "surrogatepass").translate(None, _USUAL_BYTES)
    return rest.decode("utf-8", "surrogatepass") if rest else ""


def visible(text: str) -> str:
    """Drop what a reader cannot see, and spell full-width letters and digits plainly."""
    rare = "" if text.isascii() and text.isprintable() else unusual(text)
    if not rare or not any(rule.re.search(rare) for rule in (_LINE_BREAK, _INVISIBLE, _DISGUISED)):
        return text
    text = _LINE_BREAK.re.sub("\n", _TERMINAL_CODE.re.sub("", text))
    return _DISGUISED.re.sub(_undisguise, _INVISIBLE.re.sub("", text))


def _undisguise(match: re.Match[str]) -> str:
    return " " if match[0].isspace() else chr(ord(match[0]) - 0xFEE0)


def settle(step: Callable[[str], str], text: str) -> str:
    """Repeat a step until it changes nothing, since one mask can expose what was next to it.

    Text built to need endless passes is masked whole, which keeps the time linear.
    """
    for _ in range(_PASSES):
        before, text = text, step(text)
        if text == before:
            return text
    return "[value]"


def remembering_harmless(clean: Callable[[str], str]) -> Callable[[str], str]:
    """Skip the work for a text seen before. Only short texts that needed no change are kept."""
    harmless: set[str] = set()

    def cleaned(text: str) -> str:
        if text in harmless:
            return text
        result = clean(text)
        if result == text and len(text) <= _REMEMBERED_CHARS:
            if len(harmless) >= _REMEMBERED:
                harmless.clear()
            harmless.add(text)
        return result

    return cleaned


def cut(text: str, limit: int) -> str:
    """At most `limit` characters without blank ends, never ending inside a mask."""
    text = text.strip()
    if len(text) <= limit:
        return text
    bracket = text.rfind("[", 0, limit)
    mask = _MASK.re.match(text, bracket) if bracket >= 0 else None
    return text[: bracket if mask and mask.end() > limit else limit].rstrip()
