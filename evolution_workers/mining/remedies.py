"""What was done about one failed call. Each may be its fix; agreement among tasks decides."""

import re
from collections.abc import Iterator, Sequence

from ..contracts.notes import Remedy, Sighting
from ..learning.outages import is_missing_program
from ..learning.terms import terms
from . import slots
from .acts import Act, Story

# Much later, a call of the same tool is other work. The bound also keeps this linear.
RETRY_WITHIN, MOST_STEPS = 60, 8
_SUBSTITUTE_WITHIN = 4
_TEST_FILE = re.compile(r"(?i)(?<![a-z])(?:tests?|specs?)(?![a-z])")
# An agent adds these to see more or less, and then a passing fault has passed.
_ONLY_OUTPUT = re.compile(r"-v+|-q|--(?:verbose|quiet|silent|debug|tb=\S+)|--?no-color")
_FORMS = {
    "as YYYY-MM-DD": r"\d{4}-\d\d-\d\d",
    "as an ISO 8601 time": r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?",
    "as a whole number": r"\d+",
    "as a list": r'(?s)\[(?:["\d{].*)?\]',
}


def changes(story: Story, failed: Act, retry: Act, working: Act) -> Iterator[Remedy]:
    """Where `retry` met another error, `working` is the one that at last did not."""
    if retry.kind == "tool":
        yield from _changed_arguments(story, failed, retry)
        return
    deed = story.deed(working, words=slots.servable(story.with_exports(working)))
    if failed.globs == "bare" and retry.globs == "quoted":
        yield Remedy(how="quote", key="", deed=deed)
    before, after = (
        slots.shapes_in(slots.servable([w for w in words if not _ONLY_OUTPUT.fullmatch(w)]))
        for words in (story.with_exports(failed), story.with_exports(retry))
    )
    dropped = (f"without {word}" for word in before - after if word.startswith("-"))
    for key in sorted([*(after - before), *dropped])[: 3 * MOST_STEPS]:
        yield Remedy(how="change", key=key, deed=deed)


def _changed_arguments(story: Story, failed: Act, retry: Act) -> Iterator[Remedy]:
    old, new = failed.arguments, retry.arguments
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    for name in (changed or retry.changed)[:MOST_STEPS]:
        key = name
        if name in old and name in new:
            key = f"{name} {_form(old[name], new[name])}".strip()
        elif story.has_values:
            key = f"-{name}" if name in old else f"+{name}"
        deed = story.deed(retry, words=arguments(retry, [name]) if name in new else [])
        deed.prompted = story.prompts(name, failed, retry)
        yield Remedy(how="change", key=key, deed=deed)


def _form(old: str, new: str) -> str:
    """How the same value was written anew, such as a price in cents."""
    is_number = re.fullmatch(r"\d{1,12}(?:\.\d+)?", old)
    if is_number and new != "0" and new == str(round(100 * float(old))):
        return "in hundredths, such as cents"
    if old.upper() == new or old.lower() == new:
        return "in upper case" if new.isupper() else "in lower case"
    fitting = (form for form, x in _FORMS.items() if re.fullmatch(x, new))
    return next((form for form in fitting if not re.fullmatch(_FORMS[form], old)), "")


def steps(story: Story, at: int, between: list[Act], retry: Act) -> Iterator[Remedy]:
    """What was done before the retry. Doing the usual things again mends nothing."""
    failed = story.acts[at]
    earlier = [act for act in story.acts[max(0, at - RETRY_WITHIN) : at] if act.worked]
    done = {act.name for act in earlier if act.everyday or act.kind == "file"}
    done = {name for name in done if not name.startswith("cd ")}
    found = {
        act.name: act
        for act in between
        if act.program != "export" and not (act.looks and act.kind == "shell")
        if act.kind == "file" or not (act.name in done or (act.everyday and act.kind == "tool"))
        if not (act.kind == "file" and failed.checks and _TEST_FILE.search(act.name))
    }
    # A call that had failed too, and worked once it was changed, is that other error's fix.
    for other in story.acts[max(0, at - RETRY_WITHIN) : at + MOST_STEPS]:
        step = found.get(other.name) if other.failed and other.kind == "shell" else None
        if step and step.words != other.words:
            del found[other.name]
    about = terms(failed.error)
    old_lines = {line for act in earlier if act.kind == "file" for line in act.words}
    # Where the agent mended its own code, only a command that is about the error had a part.
    mended_code = failed.checks and any(a.kind == "file" and a.name in done for a in between)
    for act in [*found.values()][-MOST_STEPS:]:
        if act.kind == "file":
            new = [line for line in act.words if line not in old_lines]
            yield from _edits(story, act, new, about, is_own=act.name in done)
        elif not mended_code or terms(act.name) & (about | terms(failed.name.split()[-1])) - terms(
            act.program
        ):
            for name in act.names:
                deed = story.deed(act, name)
                deed.prompted = not act.looks and story.prompts(name, failed, retry)
                yield Remedy(how="step", key=name, deed=deed)


def _edits(
    story: Story, act: Act, new: list[str], about: frozenset[str], is_own: bool
) -> Iterator[Remedy]:
    """Mending one's own work teaches nothing, unless tasks mend it with the same line."""
    lines = slots.lines([x for x in new if len(new) < 4 or about & terms(x[:30])])
    for name in act.names:
        is_telling = not is_own and (name == act.name or about & terms(name))
        if lines or is_telling:
            deed = story.deed(act, name, lines)
            deed.everyday = not is_telling
            yield Remedy(how="step", key=name, deed=deed)


def retries(act: Act, failed: Act) -> bool:
    """The same call, and not the same tool on something else."""
    if (act.kind, act.program) != (failed.kind, failed.program) or act.looks > failed.looks:
        return False
    if act.kind == "shell" and failed.looks:  # about something else, it is another question
        return {word for word in failed.words if not word.startswith("-")} <= {*act.words}
    if act.kind == "shell":
        return {*failed.name.split()[1:]} <= {*act.words} or (
            len(failed.names) > 1 and act.names[1:2] == failed.names[1:2] and not failed.checks
        )
    same = sum(act.arguments.get(name) == value for name, value in failed.arguments.items())
    return len(failed.arguments) < 3 or 2 * same >= len(failed.arguments)


def arguments(act: Act, names: Sequence[str] | dict[str, str]) -> list[str] | None:
    if act.kind != "tool":
        return None
    pairs = ((name, act.arguments.get(name, "")) for name in [*names][:MOST_STEPS])
    return slots.servable([f"{k}={v if len(v.split()) == 1 else slots.TEXT}" for k, v in pairs])


def substitutes(story: Story, at: int, following: list[Act], seen: Sighting) -> Iterator[Remedy]:
    """Of the next calls, one that does the same work; or one that the error itself asks for."""
    failed = story.acts[at]
    done = {(a.name, a.words, *a.arguments.values()) for a in story.acts[:at][-RETRY_WITHIN:]}
    peers = [act for act in following if act.kind == failed.kind]
    if failed.kind == "shell":
        peers = [act for act in peers if act.looks == failed.looks]
    asked_for = terms(seen.said) - terms(failed.name)
    for act in peers[:_SUBSTITUTE_WITHIN]:
        is_new = (act.name, act.words, *act.arguments.values()) not in done or act.checks
        if is_new and act.looks == failed.looks and _does_the_same(act, failed):
            yield from (Remedy(how="instead", key=n, deed=story.deed(act, n)) for n in act.names)
            return
        if act is peers[0] and act.kind == "tool" and asked_for & terms(act.name):
            yield Remedy(how="step", key=act.name, deed=story.deed(act))
            return


def _does_the_same(act: Act, failed: Act) -> bool:
    if act.kind == "tool":
        ours, theirs = terms(act.name), terms(failed.name)
        same_object = len(_shared_arguments(act, failed))
        alike = 2 * len(ours & theirs) > max(len(ours), len(theirs))
        return not act.everyday and (alike or (not act.looks and same_object > 0))
    if act.everyday > failed.everyday and not is_missing_program(failed.error):
        return False
    values = {word for word in failed.words[1:] if not word.startswith("-")}
    if act.checks and failed.checks and not values & {*act.words}:
        return is_missing_program(failed.error) or "No module named" in failed.error
    return bool(values) and 2 * len(values & {*act.words}) > len(values)


def _shared_arguments(act: Act, failed: Act) -> list[str]:
    return [k for k, v in failed.arguments.items() if len(v) > 2 and act.arguments.get(k) == v]


def causes(story: Story, at: int) -> Iterator[Remedy]:
    """Earlier changes to the same thing, after which this call may be too late."""
    failed, found = story.acts[at], {}
    for act in story.acts[max(0, at - RETRY_WITHIN) : at]:
        is_change = act.worked and not (act.looks or act.everyday) and act.name != failed.name
        if is_change and (shared := _shared_arguments(act, failed)):
            found[act.name] = story.deed(act, words=shared[:1])
    yield from (Remedy(how="after", key=name, deed=deed) for name, deed in found.items())
