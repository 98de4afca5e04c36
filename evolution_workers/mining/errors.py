"""The errors of one episode, each with whatever may have mended or caused it."""

import re
from collections.abc import Iterator, Sequence

from ..contracts.notes import Sighting
from ..learning.outages import is_missing_program, is_outage
from ..learning.terms import terms
from ..safety import has_mask, mask_values, telling_line
from . import quotes, remedies
from .acts import Act, Story, tokens
from .keys import Key, key_of
from .remedies import MOST_STEPS, RETRY_WITHIN, retries
from .vetoes import veto

MOST_ERRORS = 16
_NOT_STARTED = re.compile(r"(?i)refused|connect|not running|连接")
_CODE = re.compile(r"\b[A-Z]{1,8}[-_]?\d{2,5}\b")


def errors(story: Story) -> Iterator[Sighting]:
    """The first time of each different error."""
    met: set[Key] = set()
    for at, act in enumerate(story.acts):
        if not act.failed or act.kind == "file" or len(met) >= MOST_ERRORS:
            continue
        said = _said(story, act)
        keys = [key for key in _keys(story, at, said) if key not in met]
        if not keys or (not act.checks and len(keys) < len(_keys(story, at, said))):
            continue
        met.update(keys)
        words = remedies.arguments(act, act.arguments) if act.everyday else None
        seen = Sighting(
            kind="error",
            deed=story.deed(act, words=words),
            said=said,
            echoed=[] if story.is_owners else quotes.echoed(said, story.user_text),
            position=story.position(at),
            keys=keys,
        )
        _follow(story, at, seen)
        if not is_outage(act.error) or _overrules_outage(act, seen):
            yield seen


def between_tries(story: Story) -> Iterator[int]:
    """The places of the calls between a failure and the retry that worked."""
    for at, failed in enumerate(story.acts):
        later = story.acts[at + 1 : at + 1 + MOST_STEPS] if failed.failed else []
        tries = (n for n, act in enumerate(later) if act.worked and retries(act, failed))
        yield from range(at + 1, at + 1 + next(tries, 0))


def _said(story: Story, act: Act) -> str:
    line = telling_line(act.error) if story.has_values else mask_values(act.error)
    if act.kind == "tool":
        line = re.sub(rf"^.{{0,30}}\b{re.escape(act.name)}: ", "", line)
    return quotes.first_sentence(story.without_names(line))


def _keys(story: Story, at: int, said: str) -> list[Key]:
    """By the error; by the error without this task's words; and a check's, by failing at all."""
    act = story.acts[at]
    caller, found = act.name if act.checks else act.program, []
    if said:
        values = {*act.words[1:], *act.arguments.values()} - {*act.names[-1].split()}
        exact = mask_values(said)
        codes = [c for c in _CODE.findall(said) if c not in exact]
        codes = [c for c in codes if c.lower() not in story.given and c not in " ".join(values)]
        found = [exact, _without_own_words(story, at, exact, values)]
        found += re.findall(r"^(.*\w \w+ \w+): \S+$", exact)  # what it ends on may be a value
        found = [" ".join([quote, *codes]) for quote in found]
    return [key_of(act.program, text, caller) for text in dict.fromkeys(found + [""] * act.checks)]


def _without_own_words(story: Story, at: int, quote: str, values: set[str]) -> str:
    """A value need not look like one: `no entry for clamp`, where the task was to write `clamp`."""
    if not story.has_values:
        return quote
    suspects = tokens(quote) & story.given
    recent = story.acts[max(0, at - RETRY_WITHIN) : at + 1] if suspects else []
    used = tokens(" ".join(word for act in recent if act.kind == "file" for word in act.words))
    own = {w for w in suspects & used if terms(w)} | {value.lower() for value in values}
    own -= {*story.acts[at].names[-1].lower().split()}
    return re.sub(r"(?<!\[)\b\w[\w-]*", lambda m: "[value]" if m[0].lower() in own else m[0], quote)


def _overrules_outage(act: Act, seen: Sighting) -> bool:
    """A server that the task must start, or a program's substitute, is a fix like any other."""
    if not (is_missing_program(act.error) or _NOT_STARTED.search(act.error) or seen.repeated):
        return False  # whatever came between, time alone may have mended it
    return any(
        remedy.deed.kind == "shell" and remedy.how != "after" and not has_mask(remedy.key)
        for remedy in seen.remedies
    )


def _working(failed: Act, later: Sequence[Act]) -> Act | None:
    return next((act for act in later if act.worked and retries(act, failed)), None)


def _follow(story: Story, at: int, seen: Sighting) -> None:
    acts, first = story.acts, story.acts[at]
    failed, between = first, list[Act]()
    later = acts[at + 1 : at + 1 + RETRY_WITHIN]
    for index, act in enumerate(later):
        if not retries(act, first):
            between += [act] * act.worked
        elif act.failed and _is_same_error(story, act, seen):
            failed, between, seen.cost, seen.repeated = act, [], seen.cost + 1, True
        elif (act.worked or (act.failed and story.has_values)) and (
            working := _working(first, later[index:])
        ):
            # Where another error took its place, this one was mended too.
            seen.retried, seen.cost = True, seen.cost + min(len(between), 4)
            # What a standard tool could not find was only looked for elsewhere.
            if not (first.looks and first.everyday and "option" not in first.error):
                seen.remedies = [
                    *remedies.changes(story, failed, act, working),
                    *remedies.steps(story, at, between, act),
                ]
                seen.veto = veto(story, failed, working, seen.remedies)
            return
        elif act.failed:
            break
    following = [act for act in later if act.worked and not retries(act, first)]
    seen.remedies = [*remedies.substitutes(story, at, following, seen), *remedies.causes(story, at)]
    seen.cost += bool(seen.remedies)


def _is_same_error(story: Story, act: Act, seen: Sighting) -> bool:
    said = _said(story, act)
    same_codes = _CODE.findall(said) == _CODE.findall(seen.said)
    return act.checks or (same_codes and mask_values(said) == mask_values(seen.said))
