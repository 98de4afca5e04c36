"""Codex rollouts: sessions, whose items are those of OpenAI's Responses API."""

from collections.abc import Iterator

from .chat import add_message, is_message
from .trace import Trace
from .values import Fields, fields, keyword, label, text_of

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")


def matches(line: Fields) -> bool:
    return ("payload" in line and keyword(line.get("type")) in _KINDS) or _is_bare_header(line)


def _is_bare_header(line: Fields) -> bool:
    """The first releases wrote the header and the items without an envelope."""
    return {"id", "timestamp"} < line.keys() <= {"id", "timestamp", "instructions", "git"}


class Rollouts:
    """The sessions of one file, one after another."""

    def __init__(self) -> None:
        self._trace = Trace("codex")
        self._is_subagent = False
        self.orphans = False

    def add(self, line: Fields) -> Iterator[Trace]:
        kind, payload = keyword(line.get("type")), fields(line.get("payload")) or line
        if kind == "session_meta" or _is_bare_header(line):
            yield from self._start(payload)
        elif kind == "turn_context":
            self._trace.works_in(label(payload.get("cwd")))
        elif kind != "event_msg" and is_message(payload):  # Events repeat what the items say.
            add_message(self._trace, payload)
        self._trace.saw(line.get("timestamp"))

    def _start(self, header: Fields) -> Iterator[Trace]:
        trace, session_id = self._trace, label(header.get("id"))
        # A fork repeats its parent's header right after its own.
        if trace.task_id == session_id or (trace.task_id and not trace.goal and not trace.calls):
            return
        yield from self.finish()
        self._trace = Trace("codex", task_id=session_id)
        self._trace.works_in(label(header.get("cwd")))
        self._trace.remote_url = label(fields(header.get("git")).get("repository_url"))
        self._trace.system(text_of(header.get("instructions")))
        self._is_subagent = "subagent" in fields(header.get("source"))

    def finish(self) -> Iterator[Trace]:
        if self._is_subagent:
            self.orphans = True
        elif self._trace.goal or self._trace.calls:
            yield self._trace
