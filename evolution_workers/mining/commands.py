"""The commands that work in a project, and their usual order."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ..contracts.notes import WHOLE, Sighting
from ..learning.phrases import code
from ..safety import needs_review
from . import slots
from .acts import Act, Story
from .errors import between_tries
from .keys import runs
from .note import Note

MOST_COMMANDS = 24
_LATEST = 10  # runs that decide its form, so that a newer one soon wins


def commands(story: Story, corrected: Collection[str]) -> Iterator[Sighting]:
    """The last working run of each of the project's own commands, but for `corrected` ones."""
    found: dict[str, tuple[int, Act, Act | None]] = {}
    before: Act | None = None
    complaints = {word for act in story.acts if act.failed for word in act.error.split()}
    mending = {*between_tries(story)}
    for at, act in enumerate(story.acts):
        if act.kind != "shell" or not act.worked or act.everyday:
            continue
        if act.looks and (len(act.words) < 3 or act.words[-1] in complaints):
            continue  # an agent would think of it, or only looked an error up
        # If a call between an error and its retry matters, the error's note will say so.
        if at in mending and not act.checks:
            continue
        if act.name not in corrected:
            earlier = found.get(act.name)
            found[act.name] = (earlier[0], act, earlier[2]) if earlier else (at, act, before)
        before = None if act.checks else act
    for at, act, before in [*found.values()][:MOST_COMMANDS]:
        yield Sighting(
            kind="command",
            deed=story.deed(act, words=slots.servable(story.with_exports(act))),
            other=before and story.deed(before, words=[*before.names]),
            links=[*act.names],
            position=story.position(at),
            keys=[runs(name) for name in act.names],
        )


def command(seen: Sequence[Sighting], name: str) -> Note | None:
    """`name` is the cluster's, which may be shorter than the sightings' own."""
    deeds = [one.deed.model_copy(update={"name": name}) for one in seen[:_LATEST]]
    exact = Counter(one.deed.name for one in seen)
    longer = [count for each, count in exact.items() if each != name]
    if longer and (len(exact) < 3 or 2 * max(longer) > len(seen)):
        return None  # the next word is a subcommand, with a cluster of its own
    shown, deed = slots.shown(deeds), deeds[0]
    if not slots.says_something(shown):
        return None
    text = f"{code(shown)} works here"
    earlier = Counter(x for one in seen if one.other for x in one.other.words if " " in x)
    usual = (x for x, count in earlier.items() if 4 * count >= 3 * len(seen) and x != name)
    usual = (x for x in usual if not needs_review(x))
    if before := max(usual, key=lambda x: (len(x), x), default=""):
        text += f", and usually follows {code(before)}"
    title = f"{code(name)} is one of the project's commands."
    return Note("command", title, f"{text}.", deed, advises=[name, WHOLE + shown], actions=[shown])
