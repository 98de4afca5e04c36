"""An episode as a list of acts, from its transcript or, without one, from its lineage."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Literal

from .. import shell
from ..contracts.notes import Deed
from ..contracts.outcome import CODING_AGENTS, Entry, Outcome
from ..learning.task_specific_names import masked, names_in_goal
from ..learning.terms import terms
from ..learning.tools import role
from . import slots

_SUBCOMMAND = re.compile(r"[^\W\d_][\w:-]{0,30}(?<![:-])")
_OPTION = re.compile(r"-[A-Za-z]|--[a-z-]+")
_GLOB = re.compile(r"[*?]|[\w/]\[(?!secret\]|[a-z]+-\d+\])")
_IN_QUOTES = re.compile(r"""'[^']*'|(?<!\[)"[^"]*"|\\.""")
_SCRIPT = re.compile(r"[\w./-]{1,80}\.\w{1,5}|[\w.-]+/[\w./-]*")
_TOKEN = re.compile(r"\w+(?:[-.:/]\w+)*")
_PART = re.compile(r"[^\W_]+")
_EVERYDAY_PROGRAMS = frozenset({"git", "gh", "curl", "wget", "open", "pkill", "tar", "unzip"})
_MOST_WORDS, _MOST_LINES, _LINE_CHARS = 40, 40, 160


@dataclass(slots=True, kw_only=True)
class Act:
    """One call. `names` runs from the most exact name to ones without what may be a value."""

    kind: Literal["shell", "tool", "file"]
    names: tuple[str, ...]
    program: str
    words: tuple[str, ...] = ()  # of a command; or the lines written to a file
    arguments: dict[str, str] = field(default_factory=dict)
    changed: tuple[str, ...] = ()  # the arguments that a retry changed, where only that is known
    globs: Literal["", "bare", "quoted"] = ""  # its patterns, which a shell expands if bare
    worked: bool = True
    failed: bool = False
    error: str = ""
    looks: bool = False
    checks: bool = False
    everyday: bool = False
    at: int = 0  # its place among the acts
    turn: int = 0  # the index of the user's latest message

    @property
    def name(self) -> str:
        return self.names[0]


class Story:
    """What the user said and what the agent did in one episode."""

    def __init__(self, outcome: Outcome) -> None:
        self.is_owners = outcome.source in CODING_AGENTS
        self.messages = [e.text for e in outcome.transcript if e.role == "user"] or [outcome.goal]
        self.has_values = any(entry.role == "call" for entry in outcome.transcript)
        self._outcome = outcome
        self.acts = [*(self._told(outcome) if self.has_values else _listed(outcome))]
        for at, act in enumerate(self.acts):
            act.at = at

    @cached_property
    def given(self) -> frozenset[str]:
        """The words in which the task's values came. An owner's later words are conventions."""
        return tokens(self.messages[0] if self.is_owners else self.user_text)

    @cached_property
    def user_text(self) -> str:
        return "\n".join([*self.messages, *self._outcome.corrections])

    def deed(self, act: Act, name: str = "", words: list[str] | None = None) -> Deed:
        """What a vote keeps of an act."""
        if words is None:
            words = slots.servable(act.words) if act.kind == "shell" else []
        atoms = {atom for word in words for atom in slots.atoms(word)}
        return Deed(
            kind=act.kind,
            name=name or act.name,
            words=words,
            own=sorted(atom for atom in atoms if slots.value_of(atom).lower() in self.given),
            everyday=act.everyday,
            looks=act.looks,
            checks=act.checks,
        )

    def without_names(self, text: str) -> str:
        """An end user's request may name people, whom an error or a verdict repeats."""
        names = set() if self.is_owners else names_in_goal(self._outcome, text)
        return re.sub(r"\[name\](?: \[name\])+", "[name]", masked(names, text))

    def with_exports(self, act: Act) -> list[str]:
        """`export A=b` at some time before a command is the same as `A=b` in front of it."""
        earlier = (export for export in self._exports if export.at < act.at)
        exported = {word.partition("=")[0]: word for x in earlier for word in x.words[1:]}
        return [*[*exported.values()][-3:], *act.words]

    @cached_property
    def _exports(self) -> list[Act]:
        return [act for act in self.acts if act.program == "export" and not act.failed]

    def prompts(self, name: str, failed: Act, retry: Act) -> bool:
        """Whether an end user, and not the error, told the agent of this tool or argument."""
        if self.is_owners or terms(name) <= terms(failed.error):
            return False
        meanwhile = self.messages[failed.turn + 1 : retry.turn + 1]
        return terms(name) <= terms(*meanwhile) or ("_" in name and name in self.user_text)

    def position(self, at: int) -> float:
        return round(at / max(1, len(self.acts) - 1), 2)

    def _told(self, outcome: Outcome) -> Iterator[Act]:
        turn = -1
        for entry in outcome.transcript:
            turn += entry.role == "user"
            if entry.role == "call" and entry.status != "refused" and (act := self._act(entry)):
                act.worked, act.failed = entry.status == "succeeded", entry.status == "failed"
                act.error, act.turn = entry.text * act.failed, max(turn, 0)
                yield act

    def _act(self, entry: Entry) -> Act | None:
        if entry.path.startswith("["):
            return None  # masked, since it lies outside the project
        if entry.path:
            lines = (line.strip() for line in entry.written.splitlines()[:_MOST_LINES])
            written = tuple(line for line in lines if 2 < len(line) <= _LINE_CHARS)
            return Act(kind="file", names=_file_names(entry.path), program="", words=written)
        if entry.command:
            return self._command(entry.command)
        built_in = self.is_owners and not entry.tool.startswith("mcp__")
        if not entry.tool or (role(entry.tool) == "aside" and entry.status != "failed"):
            return None
        return Act(
            kind="tool",
            names=(entry.tool,),
            program=entry.tool,
            arguments={
                name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                for name, value in entry.arguments.items()
            },
            looks=role(entry.tool) in ("lookup", "check"),
            everyday=built_in or role(entry.tool) in ("general", "aside"),
        )

    def _command(self, command: str) -> Act | None:
        words, run, looks, checks, everyday = _parsed(command)
        if not run or run[0] in ("sleep", "set", "true") or run == ("cd", "."):
            return None
        if run[0] == "cd" and run[-1].startswith(("/", "[path]/")):
            words = run = ("cd", run[-1].rstrip("/").rpartition("/")[2])
        return Act(
            kind="shell",
            globs=_globs(command),
            names=_command_names(run, frozenset() if checks else self.given),
            program=run[0],
            words=words,
            looks=looks,
            checks=checks,
            everyday=everyday,
        )


def tokens(text: str) -> frozenset[str]:
    """Lower-case words, and also the compounds that they make, such as `qa-billing`."""
    text = text.lower()
    return frozenset(_TOKEN.findall(text)).union(_PART.findall(text))


@lru_cache(maxsize=4096)
def _parsed(command: str) -> tuple[tuple[str, ...], tuple[str, ...], bool, bool, bool]:
    """Its words, those from the program on, and whether it looks, checks or is everyday."""
    words = tuple(shell.words(command))[:_MOST_WORDS]
    run = shell.program_words(words)
    plain = any(part.silent or part.standard for part in shell.pipelines(command)[:1])
    common = plain or not _EVERYDAY_PROGRAMS.isdisjoint(run[:2])  # also behind a wrapper
    looks = shell.is_lookup(words)
    is_help = looks and (len(run) < 2 or run[-1].startswith("--") or "help" in run)
    return words, run, looks, shell.is_check(words), common or is_help


def _globs(command: str) -> Literal["", "bare", "quoted"]:
    if not _GLOB.search(command):
        return ""
    return "bare" if _GLOB.search(_IN_QUOTES.sub("", command)) else "quoted"


def _command_names(run: tuple[str, ...], given: frozenset[str]) -> tuple[str, ...]:
    """A word that the user gave, or a path, may be a subcommand or a value, so both are tried."""
    name, shorter, rest = [run[0]], [], run[1:]
    while len(rest) > 2 and _OPTION.fullmatch(rest[0]) and _SUBCOMMAND.fullmatch(rest[2]):
        rest = rest[2:]  # `pnpm --filter api test`
    if (
        rest[1:]
        and _OPTION.fullmatch(rest[0])
        and shell.is_check([run[0], rest[1]]) > shell.is_check(run[:1])
    ):
        rest = rest[1:]  # `mvn -q test`
    for word in rest[: 1 if run[0] == "git" else 2]:
        is_path = bool(_SCRIPT.fullmatch(word))
        if not (is_path or _SUBCOMMAND.fullmatch(word)) or slots.servable([word]) != [word]:
            break
        if is_path or word.lower() in given or word[-1].isdigit():
            shorter.append(" ".join(name))
        name.append(word)
        if is_path:
            break
    return (" ".join(name), *reversed(shorter))


def _file_names(path: str) -> tuple[str, ...]:
    file = PurePosixPath(path)
    siblings, namesakes = f"{file.parent}/*{file.suffix}", f"{file.parent.parent}/*/{file.name}"
    return (path, siblings, namesakes)[: len(file.parts)]


def _listed(outcome: Outcome) -> Iterator[Act]:
    for item in outcome.lineage:
        name = item.action_semantics
        if item.execution_status != "refused" and (item.errored or role(name) != "aside"):
            yield Act(
                kind="tool",
                names=(name,),
                program=name,
                changed=tuple(item.changed_keys),
                worked=not item.failed,
                failed=item.errored,
                error=(item.reason or item.verifier_lesson) * item.errored,
                looks=role(name) in ("lookup", "check"),
            )
