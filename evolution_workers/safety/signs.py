"""Find private values by the words that stand next to them, in one look at a text."""

import re
import string
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from .text import MASK, Lazy, unusual

_LETTERS = bytes(
    ord(char.lower() if char in string.ascii_letters else " ") for char in map(chr, range(256))
)
_LETTERS_AND_LINKS = bytes(ord(":") if at in b":=" else byte for at, byte in enumerate(_LETTERS))
_LABEL_CHARS = string.ascii_letters + string.digits + "_.-"
_REACH = 80
_COMMONEST_FIRST = " etaoinsrhldcumfpgwybvkjxqz"
_MASK = Lazy(MASK)
_IN_NUMBER = Lazy(r"\d\.\||\|\.\d")
_ESCAPE = Lazy(r"(?:\\[nrt]|%[0-9A-Fa-f]{2}| -p)\Z")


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

    def places(self, needle: str) -> list[tuple[int, int]]:
        """Where words of the view, given with the space after them, stand in the text."""
        ends = [found.end() - 1 for found in _finder(needle).finditer(self.view)]
        return [(end - len(needle.strip()), end) for end in ends]

    def backwards(self) -> str:
        """The view from its end, with a colon for each `:` or `=`."""
        plain = self.text.replace("：", ":").encode("ascii", "replace")
        return plain.translate(_LETTERS_AND_LINKS)[::-1].decode() + " "


@cache
def _finder(needle: str) -> re.Pattern[str]:
    """From its rarest letter on: among so many spaces, that is twice as quick as `str.find`."""
    rarest = needle.index(max(needle, key=_COMMONEST_FIRST.index))
    return re.compile(f"{needle[rarest:-1]}(?<={needle[:-1]})(?= )")


# Given the match and where its cue begins, the kind of the value, or "" if it is none.
Judge = Callable[[re.Match[str], int], str]


class Sign:
    """A value, the group `v` of a pattern, that stands next to one of some cues.

    Cues are parted by `|` and match in any case, as whole words; `*` lets one end a longer word.
    The pattern begins where the cue ends, or with `before` ends where it begins. A `label` counts
    only ahead of `:` or `=`. Without cues, the pattern is sought everywhere.
    """

    def __init__(
        self,
        cues: str,
        pattern: str,
        kind: str | Judge,
        *,
        before: bool = False,
        label: bool = False,
    ) -> None:
        self.cues, self.is_label = cues.split("|") if cues else [], label
        self._pattern = Lazy(rf"(?:{pattern})\Z" if before else pattern)
        self._kind, self._before = kind, before

    def read(self, text: str, start: int, end: int) -> Found | None:
        if self._before:
            match = self._pattern.re.search(text, max(0, start - _REACH), start)
        else:
            match = self._pattern.re.match(text, end)
        return match and self._judge(match, start)

    def read_all(self, text: str) -> list[Found | None]:
        return [self._judge(match, match.start()) for match in self._pattern.re.finditer(text)]

    def _judge(self, match: re.Match[str], cue: int) -> Found | None:
        kind = self._kind if isinstance(self._kind, str) else self._kind(match, cue)
        return Found(kind, *match.span("v")) if kind else None


class Signs:
    """Signs that are sought together. Only the cues whose words a text holds cost any time.

    With `only`, the other cues in Latin letters are left out, unless they are labels.
    """

    def __init__(self, signs: Sequence[Sign], only: Container[str] | None = None) -> None:
        self._everywhere = [sign for sign in signs if not sign.cues]
        self._by_needle: dict[str, list[Sign]] = {}
        self._by_label: dict[str, list[Sign]] = {}
        self._by_rare_letter: dict[str, list[tuple[str, Sign]]] = {}
        for sign in signs:
            for cue in sign.cues:
                needle = Words(cue).view[2 if cue.startswith("*") else 0 :]
                if max(cue) > "\u024f" or not (cue[0] + cue[-1]).isascii():
                    for spelling in {cue, cue.capitalize()}:
                        self._by_rare_letter.setdefault(max(spelling), []).append((spelling, sign))
                elif sign.is_label:
                    self._by_label.setdefault(needle[-2::-1], []).append(sign)
                elif only is None or cue in only:
                    self._by_needle.setdefault(needle, []).append(sign)
        self._always = [n for n in self._by_needle if n[0] != " " or only is not None]
        self._by_word: dict[str, list[tuple[str, set[str]]]] = {}
        for needle in self._by_needle.keys() - self._always:
            words = needle.split()
            self._by_word.setdefault(max(words, key=len), []).append((needle, set(words)))
        # Read backwards, every label begins with a colon, which a search reaches quickly.
        labels = "|".join(sorted(self._by_label, key=len, reverse=True))
        self._label = Lazy(f": {{0,6}}+({labels})")

    def find(self, words: Words) -> list[Found]:
        """In the order of the text."""
        text = words.text
        found = [sign.read(text, start, end) for sign, start, end in self._cues(words)]
        for sign in self._everywhere:
            found += sign.read_all(text)
        return sorted(filter(None, found), key=lambda one: (one.start, -one.end, one.kind))

    def _cues(self, words: Words) -> Iterator[tuple[Sign, int, int]]:
        text = words.text
        needles = [needle for needle in self._always if _finder(needle).search(words.view)]
        if self._by_word:
            for word in self._by_word.keys() & (held := words.distinct):
                needles += [needle for needle, parts in self._by_word[word] if parts <= held]
        for needle in needles:
            for start, end in words.places(needle):
                for sign in self._by_needle[needle]:
                    yield sign, start, end
        for label in self._label.re.finditer(words.backwards()):
            end = len(text) - label.start(1)
            for sign in self._by_label[label[1]]:
                yield sign, end - len(label[1].rstrip()), end
        for letter in () if text.isascii() else self._by_rare_letter.keys() & set(unusual(text)):
            for cue, sign in self._by_rare_letter[letter]:
                for start in occurrences(text, cue):
                    yield sign, start, start + len(cue)


def occurrences(text: str, part: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + max(1, len(part) - 1))


def label_before(text: str, end: int) -> str:
    """The name of a field, variable or option that ends here."""
    before = text[max(0, end - 40) : end]
    return before[len(before.rstrip(_LABEL_CHARS)) :]


def stands_alone(text: str, start: int, end: int, kind: str) -> bool:
    """Whether this is the value, rather than a part of another word, number or mask."""
    found, before, after = text[start:end], text[start - 1 : start], text[end : end + 1]
    bracket = text.rfind("[", max(0, start - 12), start + 1)
    if bracket >= 0 and (mask := _MASK.re.match(text, bracket)) and mask.end() > start:
        return False
    if kind == "secret" and len(found) >= 8 and not (found.isalpha() or found.isdigit()):
        return True
    if found.isdigit() and _IN_NUMBER.re.search(
        text[max(0, start - 2) : start] + "|" + text[end : end + 2]
    ):
        return False
    joins = str.isalpha if kind == "name" else str.isalnum
    if _is_spaced(found[-1]) and _is_spaced(after) and joins(after):
        return False
    if _is_spaced(found[0]) and _is_spaced(before) and joins(before):
        return bool(_ESCAPE.re.search(text, max(0, start - 3), start))
    return True


def _is_spaced(char: str) -> bool:
    """Whether it is of a script that puts spaces between words, as Chinese and Thai do not."""
    return char.isalnum() and (char < "\u0e00" or "\u1e00" <= char < "\u2000")
