"""The errors of one episode, each with whatever may have mended or caused it."""

import re
from collections.abc import Iterator, Sequence

from ..contracts.notes import Remedy, Sighting
from ..learning.outages import is_missing_program, is_outage
from ..learning.terms import terms
from ..safety import has_mask, mask_values, telling_line
from . import quotes, slots
from .acts import Act, Story, tokens
from .keys import Key, key_of

MOST_ERRORS = 16
# Much later, a call of the same tool is other work. The bound also keeps this linear.
_RETRY_WITHIN, _SUBSTITUTE_WITHIN, _MOST_STEPS = 60, 4, 8
_PASSES = re.compile(r"(?i)try again|retry|temporar|too many|rate.?limit|overloaded|重试")
_TEST_FILE = re.compile(r"(?i)(?<![a-z])(?:tests?|specs?)(?![a-z])")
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
        seen = Sighting(
            kind="error",
            deed=story.deed(act, words=_arguments(act, act.arguments) if act.everyday else None),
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
        later = story.acts[at + 1 : at + 1 + _MOST_STEPS] if failed.failed else []
        tries = (n for n, act in enumerate(later) if act.worked and _retries(act, failed))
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
        found = [" ".join([quote, *codes]) for quote in found]
    return [key_of(act.program, text, caller) for text in dict.fromkeys(found + [""] * act.checks)]


def _without_own_words(story: Story, at: int, quote: str, values: set[str]) -> str:
    """A value need not look like one: `no entry for clamp`, where the task was to write `clamp`."""
    if not story.has_values:
        return quote
    suspects = tokens(quote) & story.given
    recent = story.acts[max(0, at - _RETRY_WITHIN) : at + 1] if suspects else []
    used = tokens(" ".join(word for act in recent if act.kind == "file" for word in act.words))
    own = {w for w in suspects & used if terms(w)} | {value.lower() for value in values}
    own -= {*story.acts[at].names[-1].lower().split()}
    return re.sub(r"(?<!\[)\b\w[\w-]*", lambda m: "[value]" if m[0].lower() in own else m[0], quote)


def _overrules_outage(act: Act, seen: Sighting) -> bool:
    """A server that the task must start, or a program's substitute, is a fix like any other."""
    if _PASSES.search(act.error):
        return False  # whatever came between, time alone may have mended it
    return any(
        remedy.deed.kind == "shell" and remedy.how != "after" and not has_mask(remedy.key)
        for remedy in seen.remedies
    )


def _follow(story: Story, at: int, seen: Sighting) -> None:
    acts, first = story.acts, story.acts[at]
    failed, between = first, list[Act]()
    later = acts[at + 1 : at + 1 + _RETRY_WITHIN]
    for index, act in enumerate(later):
        if not _retries(act, first):
            between += [act] * act.worked
        elif act.failed and _is_same_error(story, act, seen):
            failed, between, seen.cost = act, [], seen.cost + 1
        elif act.worked or (act.failed and story.has_values and _works(first, later[index:])):
            # Where another error took its place, this one was mended too.
            seen.retried, seen.cost = True, seen.cost + min(len(between), 4)
            seen.remedies = [*_changes(story, failed, act, between), *_steps(story, at, between)]
            if first.looks and first.everyday and "option" not in first.error:
                seen.remedies = []  # what was missing was only looked for elsewhere
            return
        elif act.failed:
            break
    following = [act for act in later if act.worked and not _retries(act, first)]
    seen.remedies = [*_substitutes(story, at, following, seen), *_causes(story, at)]
    seen.cost += bool(seen.remedies)


def _is_same_error(story: Story, act: Act, seen: Sighting) -> bool:
    said = _said(story, act)
    same_codes = _CODE.findall(said) == _CODE.findall(seen.said)
    return act.checks or (same_codes and mask_values(said) == mask_values(seen.said))


def _works(failed: Act, later: Sequence[Act]) -> bool:
    return any(act.worked and _retries(act, failed) for act in later)


def _retries(act: Act, failed: Act) -> bool:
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


def _arguments(act: Act, names: Sequence[str] | dict[str, str]) -> list[str] | None:
    if act.kind != "tool":
        return None
    pairs = ((name, act.arguments.get(name, "")) for name in [*names][:_MOST_STEPS])
    return slots.servable([f"{k}={v if len(v.split()) == 1 else slots.TEXT}" for k, v in pairs])


def _changes(story: Story, failed: Act, retry: Act, between: list[Act]) -> Iterator[Remedy]:
    if retry.kind == "tool":
        names = {**failed.arguments, **retry.arguments}
        changed = [n for n in names if failed.arguments.get(n) != retry.arguments.get(n)]
        for name in (changed or retry.changed)[:_MOST_STEPS]:
            is_dropped = name in failed.arguments and name not in retry.arguments
            words = _arguments(retry, [name]) if name in retry.arguments else []
            key = f"-{name}" if is_dropped else f"+{name}" * (name not in failed.arguments) or name
            yield Remedy(
                how="change",
                key=key if story.has_values else name,
                deed=story.deed(retry, words=words),
            )
        return
    # `export A=b` before the retry is the same fix as `A=b` in front of it.
    exported = [word for act in between if act.program == "export" for word in act.words[1:]]
    deed = story.deed(retry, words=slots.servable([*exported, *retry.words]))
    if failed.globs and not retry.globs and failed.words == retry.words:
        yield Remedy(how="quote", key="", deed=deed)
    before, after = slots.shapes_in(slots.servable(failed.words)), slots.shapes_in(deed.words)
    dropped = (f"without {word}" for word in before - after if word.startswith("-"))
    for key in sorted([*(after - before), *dropped])[: 3 * _MOST_STEPS]:
        yield Remedy(how="change", key=key, deed=deed)


def _steps(story: Story, at: int, between: list[Act]) -> Iterator[Remedy]:
    """What was done before the retry. Doing the usual things again mends nothing."""
    earlier = [act for act in story.acts[max(0, at - _RETRY_WITHIN) : at] if act.worked]
    done = {act.name for act in earlier if act.everyday or act.kind == "file"}
    done = {name for name in done if not name.startswith("cd ")}
    steps = {
        act.name: act
        for act in between
        if act.program != "export" and not (act.looks and act.kind == "shell")
        if act.kind == "file" or not (act.name in done or (act.everyday and act.kind == "tool"))
        if not (act.kind == "file" and story.acts[at].checks and _TEST_FILE.search(act.name))
    }
    # A call that had failed too, and worked once it was changed, is that other error's fix.
    for other in story.acts[max(0, at - _RETRY_WITHIN) : at + _MOST_STEPS]:
        step = steps.get(other.name) if other.failed and other.kind == "shell" else None
        if step and step.words != other.words:
            del steps[other.name]
    about = terms(story.acts[at].error)
    old_lines = {line for act in earlier if act.kind == "file" for line in act.words}
    for act in [*steps.values()][-_MOST_STEPS:]:
        for name in act.names:
            if act.kind != "file":
                yield Remedy(how="step", key=name, deed=story.deed(act, name))
                continue
            # Mending one's own code teaches nothing, unless the error says what the code lacked.
            is_other_file = name == act.name and name not in done
            new = [line for line in act.words if line not in old_lines]
            lines = [x for x in new if (is_other_file and len(new) < 4) or about & terms(x[:30])]
            if lines or is_other_file or (act.name not in done and about & terms(name)):
                deed = story.deed(act, name, slots.lines(lines))
                yield Remedy(how="step", key=name, deed=deed)


def _substitutes(story: Story, at: int, following: list[Act], seen: Sighting) -> Iterator[Remedy]:
    """Of the next calls, one that does the same work; or one that the error itself asks for."""
    failed = story.acts[at]
    done = {(a.name, a.words, *a.arguments.values()) for a in story.acts[:at][-_RETRY_WITHIN:]}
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


def _causes(story: Story, at: int) -> Iterator[Remedy]:
    """Earlier changes to the same thing, after which this call may be too late."""
    failed, found = story.acts[at], {}
    for act in story.acts[max(0, at - _RETRY_WITHIN) : at]:
        is_change = act.worked and not (act.looks or act.everyday) and act.name != failed.name
        if is_change and (shared := _shared_arguments(act, failed)):
            found[act.name] = story.deed(act, words=shared[:1])
    yield from (Remedy(how="after", key=name, deed=deed) for name, deed in found.items())
