"""Whether a model's quotation is in a text, and which of its words need a source."""

import re
from collections.abc import Iterable, Sequence

from ..contracts.replies import Observation

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_ELISION = re.compile(r"…|\.\.\.")
_CODE = re.compile(r"`([^`]+)`")
_SLOT = re.compile(r"<[^<>]*>|\[[a-z]+(?:-\d+)?\]")
_NAME = re.compile(r"\w[\w-]*", re.ASCII)
# `snake_case`, `camelCase`, `--option`, and `some-tool` where it is called.
_IDENTIFIER = re.compile(
    r"(?<![\w-])(?:[A-Za-z]\w*_\w+|[a-z]{2,}[A-Z]\w+|--[a-z][\w-]+)"
    r"|(?:(?<=[Cc]all )|(?<=[Rr]un )|(?<=[Ii]nvoke ))[a-z]+-[\w-]+",
    re.ASCII,
)
_PERSON = re.compile(r"(?<=[a-z,] )([A-Z][a-z]+) ([A-Z][a-z]+)")
_LEAST_WORDS = 2


def words(text: str) -> str:
    """For comparing: a model may change a quotation's case, spacing and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def is_in(quote: str, text: str) -> bool:
    """`text` is from `words`. A gap may join passages in their order, but not single words."""
    if len(words(quote).split()) >= _LEAST_WORDS and words(quote) in text:
        return True
    parts, at = [part for part in map(words, _ELISION.split(quote)) if part.strip()], 0
    for part in parts:
        if len(part.split()) < _LEAST_WORDS or (at := text.find(part, at)) < 0:
            return False
        at += len(part) - 1
    return bool(parts)


def identifiers(text: str) -> set[str]:
    return {name.casefold().strip("-") for name in _IDENTIFIER.findall(text)}


def literals(text: str) -> set[str]:
    """The calls, arguments, options, people and numbers that advice names."""
    text = _SLOT.sub(" ", text)
    coded = (name for span in _CODE.findall(text) for name in _NAME.findall(span))
    people = (name for person in _PERSON.findall(text) for name in person)
    numbers = {*re.findall(r"\d+", text)} - {"0", "1"}
    return {name.casefold().strip("-") for name in (*coded, *people)} | identifiers(text) | numbers


def vocabulary(texts: Iterable[str]) -> set[str]:
    """All that a literal may be backed by. `mcp__shop__refund` backs `refund` too."""
    text = " ".join(texts).casefold()
    names = {name.strip("-") for name in _NAME.findall(text)}
    return names.union(re.findall(r"\d+", text), (name.rpartition("__")[2] for name in names))


def unbacked(sentences: Iterable[str], observations: Sequence[Observation]) -> set[str]:
    """A Lesson's literals that none of its observations, which were checked, hold."""
    checked = (
        text
        for o in observations
        for text in (
            o.pattern_summary,
            o.recovery_principle,
            o.rule,
            *o.applies_when,
            *o.does_not_apply_when,
            *o.tools,
        )
    )
    return literals(" ".join(sentences)) - vocabulary(checked)
