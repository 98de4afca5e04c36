"""The one shape that every reader and the recorder fill in, and its outcomes."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar, cast

from ..contracts import limits
from ..contracts.errors import InvalidInput
from ..contracts.ids import GATHERED_LESSONS, fingerprint, slug
from ..contracts.outcome import Outcome, parse_outcome
from ..learning.inference import infer, is_correction
from ..learning.transcripts import SAID_CHARS, bounded, shortened
from ..safety import PrivateValues, masked, safe_id
from .calls import Call, Done, done_by, new_call
from .projects import project_at
from .requests import without_advice
from .results import FAILED, REFUSED, judge, said_when_refusing, states_exit_code
from .tasks import Event, Said, task_starts
from .values import canonical, moment, unpacked

_GREETING = re.compile(
    r"(?:(?:hi|hello|hey|there|good (?:morning|afternoon|evening)|[你您]好|在吗)\W*+)+",
    re.IGNORECASE,
)
_FULL_REWARD = 1 - 1e-6
_Raw = TypeVar("_Raw")


@dataclass
class Trace:
    """One conversation, told in order through `system`, `user`, `assistant`, `call`, `result`."""

    source: str
    task_id: str = ""
    family: str = ""
    goal: str = ""
    reward: float | None = None
    user_id: str = ""  # of the end user, if the log names one
    completed_at: datetime | None = None
    has_unread_time: bool = False
    cwds: list[str] = field(default_factory=list)  # each working directory, in order of first use
    remote_url: str = ""  # of the git repository
    under_git: bool | None = None  # whether the first folder is, if the trace says
    calls: list[Call] = field(default_factory=list)
    _events: list[Event] = field(default_factory=list, repr=False)
    _unanswered: list[tuple[str, Call]] = field(default_factory=list, repr=False)
    _prompts: set[int] = field(default_factory=set, repr=False)
    _results: int = 0
    _private: PrivateValues = field(default_factory=PrivateValues, repr=False)

    def __post_init__(self) -> None:
        if self.goal:
            goal, self.goal = self.goal, ""
            self.user(goal)

    @property
    def cwd(self) -> str:
        """The folder in which the conversation began. Paths in it are made relative."""
        return self.cwds[0] if self.cwds else ""

    def works_in(self, folder: str) -> None:
        if folder and folder not in self.cwds and len(self.cwds) < limits.LIST_ITEMS:
            self.cwds.append(folder)
            self._private.notice(folder)

    def system(self, text: str) -> None:
        """The operator's prompt, which logs repeat with every request."""
        if hash(text) not in self._prompts:
            self._prompts.add(hash(text))
            self._say("system", self._admit(text), SAID_CHARS["system"])

    def user(self, text: str) -> None:
        """The first request is the goal; a later message may be a correction."""
        if not text:
            return
        text = self._admit(text).strip()
        is_goal = not self.goal or (not self.calls and bool(_GREETING.fullmatch(self.goal)))
        if is_goal:
            self.goal = text or self.goal
        self._say("user", text, limits.GOAL_CHARS, corrects=not is_goal and is_correction(text))

    def correct(self, text: str) -> None:
        """A message of the user that is known to be a correction."""
        self._say("user", self._admit(text), limits.GOAL_CHARS, corrects=True)

    def assistant(self, text: str) -> None:
        self._say("assistant", self._admit(text), SAID_CHARS["assistant"])

    def call(self, tool: str, arguments: object = None, call_id: str = "") -> Call:
        """Note a call. `arguments` is a mapping, or JSON text that holds one."""
        call = new_call(tool.strip() or "unnamed tool", self._admit(unpacked(arguments)))
        call.time, call.issued = self._now(), self._results
        # One past the limit is enough to refuse the trace, and memory stops growing.
        if len(self.calls) <= limits.LINEAGE_ITEMS:
            self.calls.append(call)
            self._events.append(call)
            self._unanswered.append((call_id, call))
            del self._unanswered[: -limits.LIST_ITEMS]
        return call

    def result(self, call: Call | str, output: object, is_error: bool | None = None) -> None:
        """Answer a call, given itself or its id. Without `is_error`, the output decides."""
        status, text = judge(output, is_error)
        text = self._admit(text)
        if answered := self._take(call):
            self._results += 1
            answered.answered = self._results
            if answered.pipelines:
                answered.has_exit_code = is_error is not None or states_exit_code(output)
            answered.answer(status, text)
            if status == REFUSED:
                self.correct(said_when_refusing(text))

    def abandon(self, call_ids: Container[str]) -> None:
        """These ids are about to be used again: calls that still wait under them get no answer."""
        self._unanswered = [item for item in self._unanswered if item[0] not in call_ids]

    def subagent(self) -> "Trace":
        """A trace for the work of a subagent, which `adopt` then adds to this one."""
        return Trace(self.source, _private=self._private)

    def adopt(self, subagent: "Trace") -> None:
        """Take a subagent's calls, each at its time."""
        calls = subagent.calls[: max(0, limits.LINEAGE_ITEMS + 1 - len(self.calls))]
        self._events = sorted([*self._events, *calls], key=lambda event: event.time)
        self.calls += calls
        self.saw(subagent.completed_at)

    def saw(self, time: object) -> None:
        """Note a time, in any spelling. The latest is when the conversation was completed."""
        if seen := moment(time):
            self.completed_at = max(seen, self.completed_at or seen)
        elif time:
            self.has_unread_time = True

    def outcomes(self) -> list[Outcome]:
        """One for each task, all of one family. A reward is for the whole, which makes it one."""
        return self._finish(task_starts(self._events) if self.reward is None else [0])

    def outcome(self) -> Outcome:
        """The whole trace as one task."""
        return self._finish([0])[0]

    def _admit(self, raw: _Raw) -> _Raw:
        """All content enters here, whole: every message, call's arguments and result."""
        self._private.notice(raw)
        return cast(_Raw, without_advice(raw)) if isinstance(raw, str) else raw

    def _now(self) -> float:
        return self.completed_at.timestamp() if self.completed_at else 0.0

    def _say(
        self,
        role: Literal["system", "user", "assistant"],
        text: str,
        limit: int,
        *,
        corrects: bool = False,
    ) -> None:
        if (text := text.strip()) and len(self._events) - len(self.calls) < limits.LINEAGE_ITEMS:
            self._events.append(Said(role, shortened(text, limit), self._now(), corrects))

    def _take(self, wanted: Call | str) -> Call | None:
        """Ids can repeat or be missing, so the oldest call that fits is the one."""
        for index, (call_id, call) in enumerate(self._unanswered):
            if call is wanted or wanted in (call_id, ""):
                return self._unanswered.pop(index)[1]
        if isinstance(wanted, Call):
            return wanted
        return self._take("") if self._unanswered and not self._unanswered[0][0] else None

    def _finish(self, starts: list[int]) -> list[Outcome]:
        """Not yet scrubbed. Raises InvalidInput for a trace beyond the limits."""
        if len(self.calls) > limits.LINEAGE_ITEMS:
            raise InvalidInput(f"the trace has more than {limits.LINEAGE_ITEMS} tool calls")
        events, request = self._events, canonical(self.goal)
        task_id = self.task_id or fingerprint(request, *(call.action for call in self.calls))
        done = iter(done_by([event for event in events if isinstance(event, Call)]))
        told: list[Sequence[Said | Done]] = [
            next(done) if isinstance(event, Call) else [event] for event in events
        ]
        prompts = [event for event in events if isinstance(event, Said) and event.role == "system"]
        outcomes = []
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
            items = [item for parts in told[start:end] for item in parts]
            opening = events[start] if number else None
            header = {
                "task_id": f"{task_id}-{number + 1}" if number else task_id,
                "family": self.family or (request and fingerprint(request)),
                "goal": opening.text if isinstance(opening, Said) else self.goal,
            }
            outcomes.append(self._task(header, [*prompts[:1], *items] if number else items))
        if project := project_at(self.cwds, self.remote_url, self.under_git):
            for outcome in outcomes:
                outcome.project, outcome.checkout = _encodable(project.name), project.checkout
        return outcomes

    def _task(self, header: dict[str, str], items: list[Said | Done]) -> Outcome:
        """Every task is finished here."""
        done = [item for item in items if isinstance(item, Done)]
        if len(done) > limits.LINEAGE_ITEMS:
            done = [item for item in done if not item.joined][: limits.LINEAGE_ITEMS]
        corrections = [_encodable(i.text) for i in items if isinstance(i, Said) and i.corrects]
        outcome = parse_outcome(
            {
                **{name: _encodable(text) for name, text in header.items()},
                "source": self.source,
                "user": safe_id(self.user_id) if self.user_id else None,
                "lineage": [_lineage_item(item) for item in done],
                "corrections": [*dict.fromkeys(corrections)][: limits.LIST_ITEMS],
                "skill_activations": [*_activations(done)],
                "transcript": _relative(
                    [*map(_entry, items[: limits.TRANSCRIPT_ENTRIES])], self.cwd
                ),
                # Of the conversation, so that a later reading always replaces an earlier one.
                "completed_at": self.completed_at,
            }
        )
        if self.reward is None:
            outcome.verification = "inferred"
            outcome.score, outcome.final_verdict = infer(outcome)
        else:
            outcome.score = min(max(self.reward, 0.0), 1.0)
            outcome.final_verdict = "success" if self.reward >= _FULL_REWARD else "failure"
        outcome.transcript = bounded(outcome.transcript)
        return masked(outcome, self._private)


def _lineage_item(done: Done) -> dict[str, object]:
    return {
        "action_semantics": _encodable(done.action),
        "input_keys": sorted(done.call.hashes)[: limits.LIST_ITEMS],
        "changed_keys": sorted(done.changed)[: limits.LIST_ITEMS],
        "execution_status": done.status,
        "reason": _encodable(done.text) if done.status == FAILED else "",
    }


def _activations(done: list[Done]) -> Iterator[dict[str, str]]:
    """The first Skill is the primary one. An export's gathered Lessons are no workflow."""
    used = (item for item in done if item.status not in (FAILED, REFUSED))
    names = dict.fromkeys(slug(item.call.skill) for item in used if item.call.skill)
    workflows = [name for name in names if not name.startswith(GATHERED_LESSONS)]
    for index, name in enumerate(workflows[: limits.LIST_ITEMS]):
        yield {"skill_name": name, "role": "supporting" if index else "primary"}


def _entry(item: Said | Done) -> dict[str, Any]:
    if isinstance(item, Said):
        return {"role": item.role, "text": item.text}
    stdin = {"stdin": item.stdin} if item.stdin else {}
    return {
        "role": "call",
        "text": item.text,
        "tool": item.call.tool,
        "arguments": item.call.arguments | stdin,
        "command": item.command,
        "path": item.path,
        "written": item.written,
        "status": item.status,
        "joined": item.joined,
    }


def _relative(entries: list[dict[str, Any]], folder: str) -> Any:
    """The entries with every path in the folder made relative to it."""
    text = _encodable(json.dumps(entries, ensure_ascii=False))
    parts = re.split(r"[/\\]", folder.rstrip("/\\"))
    if len(parts) < 2:
        return json.loads(text)
    # In JSON, one pass reaches every text. A line break before the path reads `\n` there.
    separator = r"(?:/|\\\\)"
    root = separator.join(re.escape(json.dumps(part, ensure_ascii=False)[1:-1]) for part in parts)
    path = re.compile(rf"{root}(?:{separator}(?=[\w.@*\[])|(?P<whole>{separator}?)(?![\w-]|\.\w))")

    def relative(found: re.Match[str]) -> str:
        before = text[max(found.start() - 2, 0) : found.start()]
        if before[-1].isalnum() and before[0] != "\\":  # the end of a longer path
            return found[0]
        return "" if found["whole"] is None else "."

    return json.loads(path.sub(relative, text))


def _encodable(text: str) -> str:
    """JavaScript agents cut text in the middle of an emoji, which leaves half a surrogate pair."""
    return text if text.isascii() else text.encode(errors="replace").decode()
