"""Masking rules that look only at the words where a cheap literal says that they could match."""

import re
import string
from collections.abc import Callable, Sequence
from functools import partial

from .text import BETWEEN_TEXTS, Lazy

OnSecret = Callable[[str], None]

_LOWERED = bytes.maketrans(
    (string.ascii_uppercase + string.digits + "\t\n").encode(),
    (string.ascii_lowercase + "0" * 10 + "  ").encode(),
)
_TOKEN_CHARS = (string.ascii_letters + string.digits + "_+/-").encode()
_SHAPED = bytes.maketrans(_TOKEN_CHARS, b"X" * len(_TOKEN_CHARS))


class Rule:
    """Replaces the group `v` of a pattern, whose match begins in a word that holds a hint.

    Hints are sought in the text in lower case, with each digit as `0` and anything beyond ASCII
    as `?`. A hint with an `X` is sought in its shape, where X is any character of a token.
    Where a hint is common, the pattern `near` picks the places in that view which are worth a try.
    """

    def __init__(
        self,
        hints: Sequence[str],
        pattern: str,
        mask: str | Callable[[re.Match[str]], str],
        near: str = "",
    ) -> None:
        self._near = Lazy(near) if near else None
        self.hints = hints
        self._pattern = Lazy(rf"\S*?(?:{pattern})")
        self._mask = mask

    def apply(self, text: str, view: str, hint: str, on_secret: OnSecret | None) -> str:
        match_from, mask = self._pattern.re.match, self._mask
        pieces: list[str] = []
        copied = position = 0
        end = -1
        find = partial(self._find_near, view) if self._near else partial(view.find, hint)
        while (found := find(position)) >= 0:
            start = max(position, view.rfind(" ", position, found) + 1)
            if found > end:
                end = text.find(BETWEEN_TEXTS, found) % (len(text) + 1)
            if match := match_from(text, start, end):
                masked = mask if isinstance(mask, str) else mask(match)
                pieces += (text[copied : match.start("v")], masked)
                if on_secret and "[secret]" in masked and masked != match["v"]:
                    on_secret(match["v"])
                copied = position = match.end("v")
            elif (position := view.find(" ", found) + 1) == 0:
                break
        return "".join(pieces) + text[copied:]

    def _find_near(self, view: str, position: int) -> int:
        found = self._near and self._near.re.search(view, position)
        return found.start() if found else -1


class Rules:
    """Rules in the order in which they apply."""

    def __init__(self, *rules: Rule) -> None:
        self._steps = [(hint, rule) for rule in rules for hint in rule.hints]
        self._places: dict[str, list[int]] = {}
        for place, (hint, _) in enumerate(self._steps):
            self._places.setdefault(hint, []).append(place)
        literal = [hint for hint in self._places if "X" not in hint]
        self._letters = [hint for hint in literal if hint.isalpha()]
        # Each with its longest word, without which the text need not be searched for it.
        self._literal = [
            (hint, max(re.findall("[a-z]{3,}", hint), key=len, default=""))
            for hint in literal
            if not hint.isalpha()
        ]
        self._shaped = [hint for hint in self._places if "X" in hint]

    def apply(self, text: str, on_secret: OnSecret | None = None, words: str = "") -> str:
        """One pass. A hint that only a mask brings to light is left for the next.

        `words` may give the text's distinct words, which are quicker to search than the text.
        """
        lowered, shape = _views(text)
        words = words or lowered
        hints = [hint for hint, word in self._literal if word in words and hint in lowered]
        hints += [hint for hint in self._letters if hint in words]
        hints += [hint for hint in self._shaped if hint in shape]
        if not hints:
            return text
        for place in sorted([place for hint in hints for place in self._places[hint]]):
            hint, rule = self._steps[place]
            masked = rule.apply(text, shape if "X" in hint else lowered, hint, on_secret)
            if masked != text:
                text = masked
                lowered, shape = _views(text)
        return text


def _views(text: str) -> tuple[str, str]:
    lowered = text.encode("ascii", "replace").translate(_LOWERED)
    return lowered.decode(), lowered.translate(_SHAPED).decode()
