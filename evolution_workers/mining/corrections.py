"""What an owner corrected in one episode: a sentence, and what the agent did about it.

No phrase marks a correction in every language. What marks one is that the agent then does
something that it had not done, in which a word of the sentence shows up.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from ..contracts.notes import Deed, Sighting
from ..learning.inference import is_correction
from ..learning.terms import terms
from ..safety import needs_review
from . import slots
from .acts import Act, Story, tokens
from .errors import between_tries
from .keys import key_of

# A longer message is a new request or pasted material, and a longer answer is new work.
_MESSAGE_CHARS, _SENTENCE_CHARS, _ANSWER_ACTS = 800, 240, 12
_SENTENCE_END = re.compile(r"(?<=[^\s\d][.!?])\s+(?=[^\sa-z])|(?<=[。！？])|\n+")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']{2,40})'|"([^"]{2,40})"|`([^`]{2,60})`)(?!\w)""")
_LITERAL = re.compile(r"\w+-<n>|[\w.-]+/|--?[a-z][\w-]+|\w+(?:[-_.]\w+)+|\w+=|\[\w+\]", re.ASCII)
_ASKING_TERMS = 2  # besides the deed's own, a sentence that only asks for it has fewer


@dataclass(slots=True)
class _Answer:
    """One thing that the agent did after the user spoke."""

    at: int
    act: Act
    text: str  # what is new in it, in lower case
    lines: list[str]
    is_new: bool
    replaced: Act | None


def corrections(story: Story) -> Iterator[Sighting]:
    if not (story.is_owners and story.has_values):
        return
    mending = {*between_tries(story)}
    starts = {act.turn: at for at, act in reversed([*enumerate(story.acts)])}
    for turn, start in sorted(starts.items()):
        if start and len(message := story.messages[turn]) <= _MESSAGE_CHARS:
            answers = [*_answers(story, turn, start)]
            yield from _in_message(story, message, answers, mending)


def _answers(story: Story, turn: int, start: int) -> Iterator[_Answer]:
    earlier = story.acts[max(0, start - 300) : start]
    done = [act for act in earlier if act.worked]
    names, old = {act.name for act in done}, {word for act in done for word in act.words}
    window = enumerate(story.acts[start : start + 5 * _ANSWER_ACTS], start)
    acts = [(at, a) for at, a in window if a.turn == turn and a.worked]
    # A look is an answer only where the user names its program, one that the agent had not used.
    named = tokens(story.messages[turn]) - {act.program for act in done}
    acts = [(at, a) for at, a in acts if not a.looks or (a.kind == "shell" and a.program in named)]
    acts = [(at, _as_if_first(a)) for at, a in acts if not (a.everyday and a.kind == "tool")]
    for at, act in acts[:_ANSWER_ACTS]:
        is_new, new = act.name not in names, [word for word in act.words if word not in old]
        if act.kind == "shell":
            text = " ".join(act.words if is_new else new)
        else:
            text = " ".join([act.name * (is_new or bool(new)), *new, *act.arguments.values()])
        if is_new or new:
            replaced = _replaced(act, done) if is_new else None
            yield _Answer(at, act, slots.without_tickets(text).lower(), new, is_new, replaced)


def is_no_example(deed: Deed) -> bool:
    """A look, or undoing the breach, does not show the convention: only the user's words do."""
    return deed.looks or (deed.everyday and bool(needs_review(" ".join(deed.words))))


def _as_if_first(act: Act) -> Act:
    """An amended commit shows how the commit should have been made."""
    words = tuple(word for word in act.words if word not in ("--amend", "--no-edit"))
    return replace(act, words=words) if act.name == "git commit" else act


def _replaced(act: Act, done: list[Act]) -> Act | None:
    """The same work, done before with another program: `npm install`, then `pnpm install`."""
    job = act.name.split()[1:]
    alike = (x for x in reversed(done) if x.kind == "shell" and x.name.split()[1:] == job)
    return next(alike, None) if job and act.kind == "shell" and not act.everyday else None


def _in_message(
    story: Story, message: str, answers: list[_Answer], mending: set[int]
) -> list[Sighting]:
    message = slots.without_tickets(message)
    sentences = [s.strip() for s in _SENTENCE_END.split(message) if s.strip()][:6]
    explained = terms(*(answer.text[:200] for answer in answers))
    objects = is_correction(message)
    asked = not objects and len(terms(message) - explained) < _ASKING_TERMS
    found, loose, taken = list[Sighting](), [], set[int]()
    wordy: tuple[Sighting, _Answer] | None = None
    for sentence in sentences:
        scored = [(_links(sentence, answer), answer) for answer in answers]
        (literals, plain), answer = max(scored, key=_strength, default=(([], []), None))
        if answer and not _are_tied(literals, plain, answer.act):
            answer = None
        if wordy and answer in (None, wordy[1]) and len(wordy[0].said + sentence) < _SENTENCE_CHARS:
            wordy[0].said += f" {sentence}"
        elif answer:
            taken.add(answer.at)
            found.append(_sighting(story, sentence, answer, literals, plain))
            wordy = (found[-1], answer) if is_no_example(found[-1].deed) else None
        else:
            loose.append(sentence)
    # In another language, or in other words, only the deed tells.
    first = [a for a in answers if not a.act.everyday and a.at not in taken | mending][:2]
    fresh = [*takewhile(lambda answer: answer.act.kind != "file", first)] or first[:1]
    if loose and not asked and len(answers) < _ANSWER_ACTS:
        said = " ".join(loose) if len(fresh) == 1 or not taken else ""
        found += [_sighting(story, said, answer, [], []) for answer in fresh if answer.is_new]
    for one in found:
        one.objects, one.asked = objects, asked and not one.other
    return found


def _links(sentence: str, answer: _Answer) -> tuple[list[str], list[str]]:
    """The literals of the sentence that the deed holds, and the plain words."""
    sentence = sentence.lower()
    literals = {*_LITERAL.findall(sentence)}
    literals |= {"".join(found).strip() for found in _QUOTED.findall(sentence)}
    # Between long stretches of code, some plain word is always shared.
    plain = terms(sentence) & terms(answer.text[: 120 if answer.act.kind == "file" else 400])
    return sorted(x for x in literals if x in answer.text), sorted(plain)


def _are_tied(literals: list[str], plain: list[str], act: Act) -> bool:
    """One plain word in common with an everyday command is chance."""
    return bool(literals) or len(plain) > (act.everyday and not act.looks)


def _strength(scored: tuple[tuple[list[str], list[str]], _Answer]) -> tuple[int, ...]:
    (literals, plain), answer = scored
    act = answer.act
    # `mkdir changes` and `git add changes/x.md` only serve the file that is written.
    serves = act.everyday and (act.program != "git" or act.name in ("git add", "git commit"))
    special = bool(plain) and not act.everyday
    first = bool(literals), _are_tied(literals, plain, act), not serves, special
    return *first, len(literals), answer.is_new, len(plain), -answer.at


def _sighting(
    story: Story, said: str, answer: _Answer, literals: list[str], plain: list[str]
) -> Sighting:
    act, words = answer.act, None
    if act.kind == "file":
        linked = [x for x in answer.lines if any(y in x.lower() for y in literals)]
        linked = linked or [x for x in answer.lines if terms(x[:30]) & {*plain}]
        lines = linked or (answer.lines if len(answer.lines) < 3 else [])
        # A number that the user did not give is the agent's own, such as the next version.
        own = re.compile(r"(?<!\S)\d+(?!\S)")
        words = slots.lines([own.sub(lambda m: m[0] if m[0] in said else "<n>", x) for x in lines])
    # A literal unites agents that answered differently; a name, users who worded it differently.
    filed_under = answer.replaced or act
    keys = [key_of(filed_under.program or "files", name, "told") for name in act.names]
    keys += [key_of("conventions", literal, "told") for literal in literals[:2]]
    return Sighting(
        kind="correction",
        deed=story.deed(act, words=words),
        said=said if len(said) <= _SENTENCE_CHARS else "",
        echoed=sorted(tokens(said) & (story.given | tokens(" ".join(answer.lines)))),
        links=[*literals, *plain][:8],
        other=answer.replaced and story.deed(answer.replaced, words=[]),
        cost=4,  # a person's time, and the calls of another round
        position=story.position(answer.at),
        keys=keys,
    )
