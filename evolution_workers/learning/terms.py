"""Text as a set of terms: English stems and pairs of East Asian characters, less stop words."""

import re
import threading
import unicodedata
from collections.abc import Set
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import Stemmer

Terms = frozenset[str]

_STOP_WORDS = frozenset(
    """a about after again all already also am an and any are as ask asked asks at be because been
    before being both but by can could d did do does doing each either every for from had has have
    having he hello help her here hey hi him his how i if in into is it its just kindly let like ll
    m may me might more most much must my need needed needs no nor not now of on once one ones only
    onto or other our out own per please re s she should so some such t than thank thanks that the
    their them then there these they this those through to too up us use used uses using ve very
    via want wanted wants was we were what when whenever where whether which while who whom why
    will with would you your""".split()  # noqa: SIM905
)
_CHINESE_STOP_WORDS = re.compile(
    "请问|帮我|帮忙|一下|我们|你们|这个|那个|需要|可以|然后|以及|时候|[的了吗呢吧把被和与或及请我你他她它在是]"
)
_MASK = re.compile(r"\[[a-z]{2,10}\]")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"  # kana, Chinese characters and Hangul
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_SHORT_TEXT = 400
_OTHER_LANGUAGES = ("spanish", "portuguese", "french", "italian", "german", "dutch", "russian")
_ROOT_CHARS = 4

_stemmer = Stemmer.Stemmer("english")
_stemming = threading.Lock()


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))


@lru_cache(maxsize=50_000)
def root(term: str) -> str:
    """A term without the endings of other languages. Which one it is in need not be known."""
    if not term.isalpha() or term[0] >= "\u3040":
        return term
    with _stemming:
        stems = [str(stemmer.stemWord(term)) for stemmer in _other_stemmers()]
    shortest = min((stem for stem in stems if len(stem) >= _ROOT_CHARS), key=len, default=term)
    return "".join(
        c for c in unicodedata.normalize("NFD", shortest) if not unicodedata.combining(c)
    )


@cache
def _other_stemmers() -> list[Any]:
    return [*map(Stemmer.Stemmer, _OTHER_LANGUAGES)]


def words(text: str) -> list[str]:
    """Lower-case words in order, with identifiers taken apart."""
    return [chinese or word for chinese, word in _WORD.findall(_CAMEL_CASE.sub(" ", text).lower())]


def _terms(text: str) -> Terms:
    text = _MASK.sub(" ", unicodedata.normalize("NFKC", text))
    found: set[str] = set()
    for word in words(_CHINESE_STOP_WORDS.sub(" ", text)):
        if "\u3040" <= word[0] <= "\ud7a3":
            found.update(map("".join, pairwise(word)) if len(word) > 1 else word)
        elif word not in _STOP_WORDS:
            found.add(_stem(word[:40]))
    return frozenset(found)


_remembered_terms = lru_cache(maxsize=20_000)(_terms)


def terms(*texts: str) -> Terms:
    each = (_remembered_terms(t) if len(t) <= _SHORT_TEXT else _terms(t) for t in texts)
    return frozenset().union(*each)


def similarity(one: Set[str], other: Set[str]) -> float:
    """Dice's coefficient: 0 for nothing in common, 1 for the same terms."""
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0
