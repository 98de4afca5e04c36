"""A script as the things that it does: one for each pipeline, with the file that it writes."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .programs import (
    DISPLAYING,
    LISTING,
    PREPARING,
    action_name,
    commands_run,
    edits_in_place,
    is_check,
    is_lookup,
    operands,
    program_words,
    word_set,
)
from .syntax import Command

_FEEDERS = word_set("echo printf cat yes")
_FILTERS = DISPLAYING | word_set("wc tee column")
_KEEPING_ERRORS = word_set("tail head tee cat")
# Programs that print nothing when they work, and give their name when they do not.
_SILENT = (PREPARING - LISTING) | word_set("mkdir rm rmdir cp mv ln touch chmod chown kill wait .")
_STANDARD = DISPLAYING | LISTING | {"git"}
_GIT_LISTS = {("git", name) for name in ("ls-files", "branch", "remote", "rev-parse", "tag")}
_SUBCOMMAND = re.compile(r"[a-z][a-z:_-]*")
_SUBSTITUTION = re.compile(r"s([/|#,@:])(?:\\.|(?!\1)[^\\])*+\1((?:\\.|(?!\1)[^\\])*+)\1")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)


class Pipeline(NamedTuple):
    """A pipeline's first real command, and what the rest does to its output and exit code."""

    command: str  # as typed; of a write, without the text and the file
    action: str  # its name without values: `git push`
    program: str
    subcommands: tuple[str, ...]  # the plain words after the program, which may be values
    operands: tuple[str, ...]
    after: str  # `;`, `&&` or `||`. Under `set -e`, `;` counts as `&&`.
    stdin: str
    echo: str  # the line that an `echo` prints, unless it has a variable other than `$?`
    path: str
    written: str
    lookup: bool  # it changes nothing
    checks: bool  # it runs tests, a linter or a build
    displays: bool  # it prints text that is not its own, such as a file or a diff
    silent: bool  # it prints nothing when it works
    standard: bool  # a common tool, whose errors begin with its name
    piped: bool  # the exit code is a filter's
    hidden: bool  # an error of it need not show in the output
    conditional: bool
    background: bool


def pipelines(script: str) -> list[Pipeline]:
    groups: list[list[Command]] = []
    for command in commands_run(script):
        if command.after == "|" and groups:
            groups[-1].append(command)
        else:
            groups.append([command])
    found: list[Pipeline] = []
    stops_on_error = pipefail = False
    for group in groups:
        first = group[0]
        after = "&&" if stops_on_error and first.after == ";" else first.after
        found += _described(group, after, pipefail=pipefail)
        if first.words[0] == "set":
            stops_on_error |= any(re.fullmatch(r"-[a-z]*e[a-z]*", word) for word in first.words)
            pipefail |= "pipefail" in first.words
    return found


def patched_files(patch: str) -> list[tuple[str, str]]:
    """Each file of an `apply_patch` text, with the lines that it gains."""
    parts = _PATCHED_FILE.split(patch)[1:]
    return [
        (path.strip(), "\n".join(line[1:] for line in hunks.split("\n") if line.startswith("+")))
        for path, hunks in zip(parts[::2], parts[1::2], strict=True)
    ]


def _described(group: list[Command], after: str, *, pipefail: bool) -> Iterator[Pipeline]:
    runs = [program_words(command.words) or ("",) for command in group]
    fed = len(group) > 1 and runs[0][0] in _FEEDERS and runs[1][0] not in _FILTERS
    command, run, filters = group[fed], runs[fed], [run[0] for run in runs[fed + 1 :]]
    program, given, lookup = run[0], operands(run), is_lookup(command.words)
    subcommands = []
    named = given[1:] if given[:1] in (["run"], ["exec"]) and len(given) > 1 else given
    for word in named[: 1 if program == "git" else 2]:
        if not _SUBCOMMAND.fullmatch(word):
            break
        subcommands.append(word)
    silent = not program or program in _SILENT or (program, *subcommands)[-2:] == ("git", "add")
    lists = program in LISTING or "--oneline" in run or run[:2] in _GIT_LISTS
    echo = _printed(run).strip().rpartition("\n")[2] if program == "echo" else ""
    described = Pipeline(
        command=command.text,
        action=action_name(command.words),
        program=program,
        subcommands=tuple(subcommands),
        operands=tuple(word for word in given[:8] if len(word) <= 100),
        after=after,
        stdin=command.stdin or (group[0].stdin if fed else ""),
        echo="" if filters or "$" in echo.replace("$?", "", 1) else echo,
        path="",
        written="",
        lookup=lookup,
        checks=is_check(command.words),
        displays=lookup and not (lists or subcommands == ["status"]),
        silent=silent,
        standard=silent or (lookup and (program in _STANDARD or run[-1] == "--help")),
        piped=bool(filters) and not pipefail,
        hidden=command.silenced or not _KEEPING_ERRORS.issuperset(filters),
        conditional=command.conditional,
        background=group[-1].background,
    )
    writer, files = _writes(group, runs)
    if not files:
        yield described
    for index, (path, written) in enumerate(files):
        yield described._replace(
            command=writer,
            path=path,
            written=written,
            stdin="",
            echo="",
            after="&&" if index else after,
            lookup=False,
            displays=False,
            silent=True,
            standard=program != "apply_patch",
            piped=False,
        )


def _writes(
    group: list[Command], runs: Sequence[tuple[str, ...]]
) -> tuple[str, list[tuple[str, str]]]:
    """The command without its text, and each file that the pipeline writes with that text."""
    command, run = group[0], runs[0]
    if run[0] == "apply_patch":
        return run[0], patched_files(command.stdin or "".join(run[1:2]))
    if edits_in_place(run):
        return f"{run[0]} -i", _edited(run)
    if run[0] not in ("cat", "echo", "printf", "tee"):
        return "", []
    last = runs[-1]
    targets = operands(last) if last[0] == "tee" else [command.stdout]
    text = command.stdin if run[0] in ("cat", "tee") else _printed(run)
    writer = command.text if run[0] == "cat" else run[0]
    return writer, [(path, text) for path in targets if path and not path.startswith("/dev/")]


def _printed(run: Sequence[str]) -> str:
    if run[0] == "echo":
        text = " ".join(word for word in run[1:] if word not in ("-e", "-n"))
        return text.replace("\\n", "\n") if "-e" in run else text
    template, *values = [word for word in run[1:] if word != "--"] or [""]
    slots = template.count("%s")
    rounds = [values[at : at + slots] for at in range(0, len(values), slots)] if slots else []
    parts = template.replace("\\n", "\n").replace("\\t", "\t").split("%s")
    return "".join(
        part + "".join(filled[at : at + 1])
        for filled in rounds[:100] or [[]]
        for at, part in enumerate(parts)
    )


def _edited(run: Sequence[str]) -> list[tuple[str, str]]:
    """Of `sed -i`, the replacements count as written, or else the whole script."""
    plain = [at for at, word in enumerate(run) if at and word and word[0] != "-"]
    scripts = [at for at in plain if re.fullmatch(r"-\w*e|--expression", run[at - 1])] or plain[:1]
    script = "\n".join(run[at] for at in scripts)
    written = "\n".join(found[2] for found in _SUBSTITUTION.finditer(script[:2_000])) or script
    return [(run[at], written.replace("\\n", "\n")) for at in plain if at not in scripts]
