"""The words of an error or a user that a note may quote."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from ..contracts.notes import Sighting
from ..learning.terms import terms
from ..learning.transcripts import GAP
from ..safety import has_mask, is_servable, mask_values

QUOTE_CHARS = 140

_SENTENCE_END = re.compile(r"(?<=\w\w)\.\s+(?=[A-Z])|[。\n]")
_SAYS_NOTHING = terms(
    "error failed failure exit code status command process exited returned non zero task unknown"
    " script makefile 任务失败 错误"
)
_MASK = re.compile(r"\[[a-z]+(?:-\d+)?\]")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_EDGES = "\"'`()[]{}<>.,;:!?"
_ECHO_WORDS = 3


@lru_cache(maxsize=4096)
def first_sentence(text: str) -> str:
    """The first sentence of an error or a verdict that says something."""
    for sentence in _SENTENCE_END.split(text, maxsplit=3)[:3]:
        quote = re.sub(r"(?i)^(?:error|错误)[:：]\s*", "", sentence)
        quote = quote.replace('"', "'").replace("`", "'").strip(" .")
        if len(quote) > QUOTE_CHARS:
            quote = f"{quote[:QUOTE_CHARS].rsplit(' ', 1)[0]} {GAP}"
        if adds_to(quote, ""):
            return quote
    return ""


def adds_to(quote: str, name: str) -> bool:
    """Whether an error says more than that this call failed."""
    return any(not term.isdigit() for term in terms(quote) - terms(name) - _SAYS_NOTHING)


def echoed(quote: str, request: str) -> list[str]:
    """The words of `quote` that lie in a run which the user wrote too."""
    theirs = f" {' '.join(_WORD.findall(request.lower()))} "
    parts = [(part, _WORD.findall(part.lower())) for part in quote.split()]
    flat = [(part, word) for part, words in parts for word in words]
    runs = (flat[at : at + _ECHO_WORDS] for at in range(len(flat) - _ECHO_WORDS + 1))
    copied = (run for run in runs if f" {' '.join(word for _, word in run)} " in theirs)
    return sorted({part for run in copied for part, _ in run})


def shared_error(seen: Sequence[Sighting]) -> str:
    """The error as most tasks met it, with a mask for what varied or came from a request."""
    shown = Counter(word for one in seen for word in {*one.said.split()})
    copied = Counter(word for one in seen for word in one.echoed)
    typical = max((one.said for one in seen), key=lambda s: (sum(shown[w] for w in s.split()), s))
    plain = {*mask_values(typical).split()}

    def general(word: str) -> str:
        if 2 * copied[word] >= len(seen) or 3 * shown[word] < max(4, 2 * len(seen)):
            return "[value]"
        if word in plain or has_mask(word):
            return word
        is_constant = shown[word] > 2 and is_servable(word.strip(_EDGES))
        return word if is_constant else "[value]"

    quote = re.sub(r"\[value\](?: \[value\])+", "[value]", " ".join(map(general, typical.split())))
    return quote if first_sentence(quote) else ""


def in_quotes(text: str) -> str:
    """For a served line. A word with a bracket becomes code, which Markdown leaves alone."""
    text = re.sub(rf"{GAP}(?: {GAP})+", GAP, _MASK.sub(GAP, text)).lstrip(f"{GAP}: ")
    if "`" not in text:
        text = re.sub(r"[^\s'\"]*(?:<|\[[^\s'\"]*\])[^\s'\"]*(?<![.,;:])", r"`\g<0>`", text)
    return f'"{text}"'


def users_words(quote: str) -> str:
    return f"The user had to say: {in_quotes(quote)}" if quote else ""
