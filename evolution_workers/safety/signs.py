"""Find private values by the words that stand next to them, in one look at a text."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from .text import Lazy

_LETTERS = bytes(
    ord(char.lower() if char in string.ascii_letters else " ") for char in map(chr, range(256))
)
_REACH = 80


class Found(NamedTuple):
    kind: str  # "secret", or the kind of pseudonym that it gets
    start: int
    end: int


class Words:
    """A text's Latin letters in lower case, with a space for all else and one at each end."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.view = f" {text} ".encode("ascii", "replace").translate(_LETTERS).decode()

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.view.split())

    def places(self, needle: str) -> Iterator[tuple[int, int]]:
        """Where a part of the view stands in the text, less any space at its ends."""
        find, lead, size = self.view.find, needle.startswith(" "), len(needle.strip())
        at = find(needle)
        while at >= 0:
            yield at - 1 + lead, at - 1 + lead + size
            at = find(needle, at + 1)


# Given the match and where its cue begins, the kind of the value, or "" if it is none.
Judge = Callable[[re.Match[str], int], str]


class Sign:
    """A value, the group `v` of a pattern, that follows one of some cues or comes just before it.

    Cues are parted by `|` and match in any case, as whole words. `*` lets one end a longer word.
    """

    def __init__(self, cues: str, pattern: str, kind: str | Judge, *, before: bool = False) -> None:
        self.cues = cues.split("|")
        self._pattern = Lazy(rf"(?:{pattern})\Z" if before else pattern)
        self._kind, self._before = kind, before

    def read(self, text: str, start: int, end: int) -> Found | None:
        if self._before:
            match = self._pattern.re.search(text, max(0, start - _REACH), start)
        else:
            match = self._pattern.re.match(text, end)
        if not match:
            return None
        kind = self._kind if isinstance(self._kind, str) else self._kind(match, start)
        return Found(kind, *match.span("v")) if kind else None


class Signs:
    """Signs that are sought together. Only the cues whose words a text holds cost any time."""

    def __init__(self, signs: Iterable[Sign]) -> None:
        self._by_needle: dict[str, list[Sign]] = {}
        self._by_foreign_cue: dict[str, list[Sign]] = {}
        for sign in signs:
            for cue in sign.cues:
                if max(cue) > "\u024f" or not (cue[0] + cue[-1]).isascii():
                    self._by_foreign_cue.setdefault(cue, []).append(sign)
                else:
                    needle = Words(cue).view[2 if cue.startswith("*") else 0 :]
                    self._by_needle.setdefault(needle, []).append(sign)
        self._endings = [needle for needle in self._by_needle if needle[0] != " "]
        self._by_word: dict[str, list[str]] = {}
        for needle in self._by_needle:
            if needle[0] == " ":
                self._by_word.setdefault(max(needle.split(), key=len), []).append(needle)
        self._words = frozenset(self._by_word)
        spellings = {s for cue in self._by_foreign_cue for s in (cue, cue.capitalize())}
        self._foreign = Lazy("|".join(sorted(spellings, key=lambda cue: (-len(cue), cue))))

    def find(self, words: Words) -> list[Found]:
        """In the order of the text."""
        text = words.text
        needles = [n for word in self._words & words.distinct for n in self._by_word[word]]
        needles += [needle for needle in self._endings if needle in words.view]
        found = [
            sign.read(text, start, end)
            for needle in needles
            for start, end in words.places(needle)
            for sign in self._by_needle[needle]
        ]
        if not text.isascii():
            found += [
                sign.read(text, *cue.span())
                for cue in self._foreign.re.finditer(text)
                for sign in self._by_foreign_cue[cue[0].lower()]
            ]
        return sorted(filter(None, found), key=lambda one: (one.start, -one.end, one.kind))
