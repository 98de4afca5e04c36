"""Failures that no tool reported: a verifier's verdict, or a correction known only by its words."""

from collections.abc import Iterator, Sequence

from ..contracts.notes import Deed, Sighting
from ..contracts.outcome import Outcome
from ..learning.phrases import code, listed
from ..learning.policy import Ruling
from ..learning.tools import actions, tools_used
from ..reflectors.workflows import key_of
from ..safety import mask_values
from . import quotes
from .acts import Story
from .keys import pattern_key
from .note import Note

CORRECTION, VERDICT = "the user's correction", "the verdict"


def verdicts(story: Story, outcome: Outcome, ruling: Ruling) -> Iterator[Sighting]:
    done = sorted(actions(tools_used(outcome)))[:3]
    skill = outcome.primary.skill_name if outcome.primary else ""
    work = listed(map(code, done)) if done else f"the {skill} Skill"
    for failure in ruling.failures if done or skill else ():
        is_correction = failure.source == "correction"
        if failure.source == "error" or (is_correction and story.is_owners and story.has_values):
            continue
        if quote := quotes.first_sentence(story.without_names(mask_values(failure.text))):
            by = CORRECTION if is_correction else VERDICT
            yield Sighting(
                kind="verdict",
                deed=Deed(name=work, words=done),
                said=quote,
                echoed=[] if is_correction else quotes.echoed(quote, story.user_text),
                links=[by],
                trusted=story.is_owners or not is_correction,
                cost=4,
                keys=[(key_of(done) if done else skill, pattern_key(quote, work, by))],
            )


def verdict(seen: Sequence[Sighting]) -> Note | None:
    first, quote = seen[0], quotes.shared_error(seen)
    work, by = first.deed.name, first.links[0]
    title = f'Work with {work} meets {by} "{quote}".'
    text = f"Work with {work} keeps meeting {by} {quotes.in_quotes(quote)}."
    subject = Deed(name=next(iter(first.deed.words), ""))
    outsiders = not all(one.trusted for one in seen)
    return Note("convention", title, text, subject, outsiders=outsiders) if quote else None
