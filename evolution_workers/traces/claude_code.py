"""Claude Code transcripts: each session with its subagents' calls."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..contracts import limits
from .chat import calls_in, reply_in, results_in, said_in
from .records import objects_in
from .trace import Trace
from .values import Fields, fields, first, keyword, label, text_of

MESSAGE_TYPES = ("user", "assistant", "attachment")
SUBAGENT_FILES = "agent-*.jsonl"
_SOURCE = "claude-code"
_BOOKKEEPING = ("leaf_uuid", "parent_uuid", "snapshot")
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>(.*?)(?:</command-args>|\Z)", re.DOTALL)
_SELF_EXPLAINING_CHARS = 20
_OPEN_SESSIONS = 1_000
_OPEN_CALLS = 2 * limits.LINEAGE_ITEMS


def matches(line: Fields) -> bool:
    return "type" in line and not line.keys().isdisjoint(("session_id", *_BOOKKEEPING))


def nested_subagents(transcript: Path) -> list[Path]:
    folder = transcript.with_suffix("") / "subagents"
    return sorted(filter(Path.is_file, folder.rglob(SUBAGENT_FILES)))


class SubagentFiles:
    """Finds the files of a session's subagents, in today's layout and in the earlier, flat one."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._flat: dict[str, list[Path]] = {}

    def of(self, transcript: Path, session_id: str) -> list[Path]:
        if self._folder != transcript.parent:
            self._folder, self._flat = transcript.parent, {}
            for path in sorted(filter(Path.is_file, self._folder.glob(SUBAGENT_FILES))):
                opening = next(objects_in(path), {})
                self._flat.setdefault(label(opening.get("session_id")), []).append(path)
        found = [*self._flat.get(session_id, []), *nested_subagents(transcript)]
        return [path for path in found if path != transcript]


class Sessions:
    """The sessions of one file, whose lines may interleave."""

    def __init__(self, path: Path | None, subagents: SubagentFiles) -> None:
        self._path, self._subagents = path, subagents
        self._open: dict[str, _Session] = {}
        self.orphans = False

    def add(self, line: Fields) -> Iterator[Trace]:
        if keyword(line.get("type")) not in MESSAGE_TYPES:
            return
        session_id = label(line.get("session_id"))
        session = self._open.pop(session_id, None)
        while session is None and self._crowded():
            yield from self._close(next(iter(self._open)))
        self._open[session_id] = session = session or _Session(Trace(_SOURCE, session_id))
        session.add(line)

    def finish(self) -> Iterator[Trace]:
        for session_id in list(self._open):
            yield from self._close(session_id)

    def _crowded(self) -> bool:
        calls = sum(len(session.trace.calls) for session in self._open.values())
        return len(self._open) > _OPEN_SESSIONS or calls > _OPEN_CALLS

    def _close(self, session_id: str) -> Iterator[Trace]:
        session = self._open.pop(session_id)
        if not session.has_main_thread:
            self.orphans = True
            return
        for path in self._subagents.of(self._path, session_id) if self._path else ():
            subagent = _Session(session.trace.subagent())
            for line in objects_in(path):
                if label(line.get("session_id")) == session_id:
                    subagent.add({**line, "is_sidechain": True})
            session.trace.adopt(subagent.trace)
        if session.trace.goal or session.trace.calls:
            yield session.trace


class _Session:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.has_main_thread = False
        self._command = ""  # A slash command, which is a request only if the model answers it.
        self._awaits_prompt = False
        self._call_ids: set[str] = set()

    def add(self, line: Fields) -> None:
        is_main = not first(line, "is_sidechain", "parent_tool_use_id")
        message, attachment = fields(line.get("message")), fields(line.get("attachment"))
        if attachment.get("type") == "queued_command" and not attachment.get("is_meta"):
            message = {"role": "user", "content": attachment.get("prompt")}
        if not message:
            return
        message.setdefault("role", line.get("type"))
        self.has_main_thread |= is_main
        self.trace.saw(line.get("timestamp"))
        if is_main:
            self.trace.works_in(label(line.get("cwd")))
            if self.trace.under_git is None and "git_branch" in line:
                # Outside a repository, newer releases write what they do for a detached head.
                branch = line["git_branch"]
                self.trace.under_git = None if branch == "HEAD" else bool(branch)
        if keyword(message["role"]) == "user":
            results, content = results_in(message), message.get("content")
            if is_main and not (isinstance(content, list) and len(content) == len(results)):
                self._user(line, message)
            for call_id, output, is_error in results:
                self.trace.result(call_id, output, bool(is_error))
            return
        if is_main:
            self.trace.user(self._command)
            self._command = ""
            self.trace.assistant(reply_in(message))
        for call in calls_in(message):
            self._call(call)

    def _user(self, line: Fields, message: Fields) -> None:
        text = said_in(message)
        if line.get("is_compact_summary"):
            return
        if line.get("is_meta"):
            if self._command and self._awaits_prompt and text:
                self._command, self._awaits_prompt = text, False
        elif text.startswith("<command-") and (command := _COMMAND.search(text)):
            arguments = given[1].strip() if (given := _ARGUMENTS.search(text)) else ""
            explains = len(arguments) >= _SELF_EXPLAINING_CHARS
            self._command = arguments if explains else f"{command[1]} {arguments}"
            # Its prompt is not the user's own words, but without one there would be no goal.
            self._awaits_prompt = not arguments and not self.trace.goal
        elif text or text_of(message.get("content")).startswith("<local-command-std"):
            self._command = ""
            self.trace.user(text)

    def _call(self, block: Fields) -> None:
        call_id, name = label(block.get("id")), label(block.get("name"))
        if (call_id and call_id in self._call_ids) or len(self._call_ids) > limits.LINEAGE_ITEMS:
            return
        self._call_ids.add(call_id)
        call = self.trace.call(name, block.get("input"), call_id)
        if name == "Skill":
            call.skill = label(first(fields(block.get("input")), "skill", "command"))
