"""One episode as a model reads it: a line for each thing that was said or done."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..contracts.outcome import CODING_AGENTS, Entry, LineageItem, Outcome
from ..learning.outages import is_outage
from ..learning.policy import Ruling
from ..learning.terms import terms
from ..learning.tools import tools_used
from ..learning.transcripts import GAP, bounded, only_looks, shortened
from ..safety import telling_line

MOST_CALLS = 60
OPERATOR = "operator: "
# Characters for the transcript of a failure, of other trouble and of a success. A coding agent's
# own code and output teach little, and the miner has read its commands.
_ROOM, _CODING_ROOM = (8_000, 4_000, 2_500), (3_000, 1_400, 500)
_BEFORE, _AFTER = 2, 4  # entries around a trouble in a coding agent's transcript
_MARKUP = re.compile(r"(?i)<(?=/?(?:episode|known|operator_prompt))")


@dataclass(slots=True)
class Page:
    outcome: Outcome
    ruling: Ruling
    success: Outcome | None
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def plain(text: str) -> str:
    """Without anything that could pass for a tag or a label of ours."""
    return _MARKUP.sub("‹", text).replace('"', "'")


def page(
    outcome: Outcome,
    ruling: Ruling,
    success: Outcome | None,
    most_chars: int,
    rules: Sequence[str] = (),
) -> Page:
    """`ruling` has only the failures to ask about, and `success` is a trial of the same task.

    `rules` are the lines of its operator's prompt that the others in its call did not have.
    """
    is_coding = outcome.source in CODING_AGENTS
    severity = 0 if ruling.classed == "failure" else 1 if ruling.failures else 2
    room = min((_CODING_ROOM if is_coding else _ROOM)[severity], most_chars * 2 // 3)
    lines = [f"goal: {shortened(outcome.goal, min(room // 3, 1_500) if is_coding else room // 2)}"]
    lines += [f"{a.role} Skill: {a.skill_name}" for a in outcome.skill_activations[:8]]
    lines += [OPERATOR + rule for rule in rules]
    if any(entry.role != "system" for entry in outcome.transcript):
        entries = [entry for entry in outcome.transcript if entry.role != "system"]
        entries = entries[entries[0].text[:100] == outcome.goal[:100] :]
        lines += _fitted(_around_trouble(entries, ruling) if is_coding else entries, room)
        lines += [
            f"verifier: {f.text}" for f in ruling.failures if f.source == "verdict" and f.text
        ]
    else:
        lines += _calls(outcome.lineage)
        lines += [f"user: {text}" for text in outcome.corrections[:5]]
    lines += [
        f"{s} criterion: {c}" for c, s in outcome.criteria_statuses.items() if s != "satisfied"
    ][:10]
    guessed = " (guessed from the trace)" * (outcome.verification == "inferred")
    lines.append(
        f"verdict: {outcome.final_verdict}{guessed}" if outcome.final_verdict else "no verdict"
    )
    if success:
        lines.append(
            f"a trial of the same task succeeded, using {', '.join(tools_used(success)[:12])}"
        )
        lines.append(f"that trial: {shortened(_deeds(success), room // 6)}")
    text = shortened("\n".join(plain(" ".join(line.split())) for line in lines), most_chars)
    return Page(outcome, ruling, success, text.split("\n"))


def _around_trouble(entries: list[Entry], ruling: Ruling) -> list[Entry]:
    """The failures that are asked about, with what led to them and what followed."""
    asked = [terms(failure.text) for failure in ruling.failures if failure.text]

    def is_trouble(entry: Entry) -> bool:
        if entry.status != "failed" and entry.role != "user":
            return False
        own = terms(entry.text)
        return any(2 * len(failure & own) > len(failure) for failure in asked)

    troubles = {at for at, entry in enumerate(entries) if is_trouble(entry)}
    kept = [
        (
            at in troubles,
            entry.model_copy(update={"text": ""}) if entry.status == "succeeded" else entry,
        )
        for at, entry in enumerate(entries)
        if at in troubles or not (entry.role == "assistant" or entry.status == "failed")
        if at in troubles or entry.role == "user" or not only_looks(entry)
    ]
    places = [at for at, (trouble, _) in enumerate(kept) if trouble]
    near = {at + step for at in places for step in range(-_BEFORE, _AFTER + 1)}
    return [entry for at, (_, entry) in enumerate(kept) if at in near or not places]


def _fitted(entries: Sequence[Entry], room: int) -> list[str]:
    """Each entry is shortened before any is left out."""
    for chars in (900, 500, 300, 160):
        lines = [*_lines(entries, chars)]
        if (size := sum(map(len, lines))) <= room:
            return lines
    limit = sum(len(entry.text) + len(entry.command) + 100 for entry in entries)
    while size > room:
        limit = min(limit * room // size, limit * 4 // 5)
        lines = [*_lines(bounded(entries, limit), chars)]
        size = sum(map(len, lines))
    return [*lines, f"{GAP} (steps left out)"]


def _lines(entries: Sequence[Entry], chars: int) -> Iterator[str]:
    seen = set[str]()
    for entry in entries:
        if entry.role == "call":
            line = _deed(entry, chars) + _result(entry, chars)
        elif entry.role == "user":
            line = f"user: {shortened(entry.text, chars)}"
        else:
            line = f"agent: {shortened(entry.text, chars * 2 // 3)}"
        if line not in seen or entry.role == "user":
            seen.add(line)
            yield line


def _deed(entry: Entry, chars: int) -> str:
    if entry.path:
        return f"wrote: {entry.path}"
    if entry.command:
        return f"ran: {shortened(entry.command, chars // 2)}"
    arguments = _compact(json.dumps(entry.arguments, ensure_ascii=False))[1:-1]
    return f"call: {entry.tool}({shortened(arguments, chars)})"


def _result(entry: Entry, chars: int) -> str:
    if entry.status == "refused":
        return " -> the user refused it"
    if entry.status == "failed":
        error = entry.text if len(entry.text) <= chars else telling_line(entry.text)
        return f" -> error: {'an outage' if is_outage(error) else shortened(error, chars)}"
    # An action's result mostly repeats its arguments.
    room = chars if only_looks(entry) else chars // 4
    return f" -> {shortened(_compact(entry.text), room)}" if entry.text else ""


def _compact(text: str) -> str:
    return text.replace('"', "") if text.startswith(("{", "[")) else text


def _deeds(outcome: Outcome) -> str:
    """What it changed, and its last words before it did or declined to."""
    calls = (e for e in outcome.transcript if e.status == "succeeded" and not only_looks(e))
    said = [entry.text for entry in outcome.transcript if entry.role == "assistant"]
    return (
        "; ".join(_deed(entry, 400) for entry in calls)
        or f"no change; agent: {' '.join(said[-2:])}"
    )


def _calls(lineage: Sequence[LineageItem]) -> list[str]:
    """A long trace keeps its start, its end and the failures between."""
    runs = [(line, len([*same])) for line, same in groupby(map(_call, lineage))]
    lines = [line if count == 1 else f"{line} (x{count})" for line, count in runs]
    if len(lines) <= MOST_CALLS:
        return lines
    edge = MOST_CALLS // 3
    notable = list(dict.fromkeys(line for line in lines[edge:-edge] if " -> " in line))[-edge:]
    return [*lines[:edge], "(calls left out)", *notable, "(calls left out)", *lines[-edge:]]


def _call(item: LineageItem) -> str:
    line = f"{item.action_semantics}({', '.join(item.input_keys[:16])})"
    if item.changed_keys:
        line += f" with changed {', '.join(item.changed_keys[:16])}"
    if item.execution_status == "refused":
        return f"{line} -> the user refused it"
    if item.failed and is_outage(item.reason):
        return f"{line} -> an outage, not the agent's doing"
    result = "error" if item.errored else item.semantic_verdict
    note = ": ".join(filter(None, (result, item.reason[:500], item.verifier_lesson[:500])))
    return f"{line} -> {note}" if note else line
