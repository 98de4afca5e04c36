"""Which program a command runs, and its name without any file name or value."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from .syntax import Command, split

_SHELL_TOOL = re.compile(
    r"(?:^|[._:-])(?:(?:run|exec|execute|local)_?)?"
    r"(?:bash|sh|zsh|shell|powershell|terminal|cmd|command|exec)(?:_?(?:command|cmd|exec|tool))?$"
    r"|^run_in_terminal$"
)
_SCRIPT_KEYS = ("command", "cmd", "commands", "keystrokes", "script")
_SETTING = re.compile(r"\w+\+?=|[\d.]+[smhd]?$")
_PROGRAM = re.compile(r"[A-Za-z][\w.+-]{0,39}", re.ASCII)
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*|py")
_RUNS_SCRIPT = re.compile(r"-[a-z]*c|-Command")
_NESTED_SHELLS = 3


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SHELLS = word_set("bash sh zsh dash ksh fish pwsh powershell")
# Programs that run the rest of the line, each with its options that take a value.
_WRAPPERS = {
    "sudo": word_set("-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir"),
    "env": word_set("-u -C --unset --chdir"),
    "timeout": word_set("-s -k --signal --kill-after"),
    "npx": word_set("-p -c --package"),
    "nice": word_set("-n"),
    "time": word_set("-f -o"),
    "exec": word_set("-a"),
    "nohup": word_set(""),
}
# These prepare the real command, and name a script only when nothing follows them.
PREPARING = word_set("cd pushd popd export set unset source sleep echo printf pwd clear true")
_HAS_SUBCOMMANDS = word_set(
    """apk apt apt-get brew bun bundle cargo composer conda deno dnf docker docker-compose dotnet
    dvc flutter gem gh git glab go gradle gradlew helm hg kubectl make micromamba mvn next npm pdm
    pip pip3 pipenv pipx playwright pnpm podman poetry prisma pulumi rails ruff rustup svn swift
    systemctl terraform tofu uv yarn yum aws az gcloud alembic npx uvx celery"""
)
# A closed list, because an unknown word in this position may be a script's name or a value.
_SUBCOMMANDS = word_set(
    """add am api apply audit auth bench bisect blame branch build cat-file check checkout
    cherry-pick ci clean clippy clone commit compile compose config cp create db delete deploy
    describe destroy dev diff disable doctor down downgrade ec2 edit enable env exec export fetch
    fmt format freeze generate get grep iam image images import info init inspect install issue
    kill lambda lint list lock log login logout logs ls ls-files ls-remote merge merge-base migrate
    mod mv network new outdated pack package patch pip plan port-forward pr prune ps publish pull
    push rebase reflog release reload remote remove repo reset restart restore rev-list rev-parse
    revert revision rm rmi rollback rollout run s3 scale search serve show start stash status stop
    sts submodule switch sync tag test typecheck uninstall up update upgrade validate venv verify
    version vet view volume workflow worktree"""
)
_TAKES_VALUE = word_set(
    """-C -c -f -F -n -p -w -H -R --context --cwd --dir --directory --file --filter --git-dir
    --namespace --prefix --profile --project --region --work-tree --workspace"""
)
# Standard programs that change nothing. The first kind prints text that may say anything.
DISPLAYING = word_set(
    "cat head tail less more bat nl sed awk grep egrep rg ag jq yq diff cut sort uniq tr man xargs"
)
LISTING = word_set(
    """ls find fd tree wc stat file du df pwd which whereis type command test [ [[ echo printf date
    whoami id uname hostname printenv ps pgrep lsof realpath readlink basename dirname cmp od xxd"""
)
_READING_SUBCOMMANDS = word_set(
    """status diff log logs show list ls get view describe inspect info ps explain help version grep
    blame search ls-files ls-tree ls-remote rev-parse rev-list cat-file merge-base reflog shortlog
    check-ignore"""
)
_TAKES_NAME = [[verb] for verb in ("run", "exec", "add", "install", "test", "deploy", "create")]
_LISTING_OPTION = re.compile(r"-[arv]+|--(?:list|all|show-current|contains|merged|get)")
_CHECK = re.compile(
    r"(?:[a-z]+[:_-])*(?:\w*tests?|\w*checks?|\w*lint|r?spec|build|verify|vet|clippy|tsc|jest|mocha"
    r"|mypy|pyright|phpunit|rubocop|tox)(?:[:_.-][\w:.-]*)?"
)
_NEVER_CHECKS = PREPARING | word_set("git gh mkdir rm cp mv touch chmod")
_HELP = word_set("--help --version -version")


@lru_cache(maxsize=1024)
def is_shell_tool(name: str) -> bool:
    """Whether a tool of this name runs shell scripts."""
    return _SHELL_TOOL.search(name.lower()) is not None


def script_in(tool: str, arguments: Mapping[str, object]) -> tuple[str, str]:
    """The argument of a shell call that holds its script, and the script. Else empty strings."""
    if not is_shell_tool(tool) or arguments.get("is_input") in (True, "true"):
        return "", ""
    key = next((key for key in _SCRIPT_KEYS if arguments.get(key)), "")
    script = arguments.get(key)
    if script and isinstance(script, list) and all(isinstance(word, str) for word in script):
        is_argv = " " not in script[0]
        script = shlex.join(script) if is_argv else "\n".join(script)
    return (key, script) if isinstance(script, str) else ("", "")


def commands_run(script: str, depth: int = _NESTED_SHELLS) -> list[Command]:
    """A script's simple commands, with those inside `bash -c` in its place."""
    found = []
    for command in split(script):
        run = program_words(command.words) if depth and "sh" in command.text else ()
        options = pairwise(run[1:]) if run and run[0] in _SHELLS else ()
        inner = next((text for option, text in options if _RUNS_SCRIPT.fullmatch(option)), "")
        if inside := inner and commands_run(inner, depth - 1):
            inside[0] = inside[0]._replace(after=command.after)
            found += [c._replace(conditional=True) if command.conditional else c for c in inside]
        else:
            found.append(command)
    return found


def program_words(words: Sequence[str]) -> tuple[str, ...]:
    """The program, without its folder, and its arguments: no assignments, `sudo` or `python -m`."""
    valued: frozenset[str] = frozenset()
    rest = iter(words)
    for word in rest:
        if word in valued:
            next(rest, None)
        elif word and word[0] != "-" and not _SETTING.match(word):
            program = word.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
            if program not in _WRAPPERS:
                return _without_interpreter(program, tuple(rest))
            valued = _WRAPPERS[program]
    return ()


def _without_interpreter(program: str, arguments: tuple[str, ...]) -> tuple[str, ...]:
    if _PYTHON.fullmatch(program):
        for index, option in enumerate(arguments[:-1]):
            if option == "-m":
                return arguments[index + 1 :]
            if not option.startswith("-") or option == "-c":
                break
    return (program, *arguments)


def operands(run: Sequence[str]) -> list[str]:
    """A program's arguments that are not options, subcommands first."""
    return [
        word
        for before, word in pairwise(run)
        if word and word[0] not in "-+" and before not in _TAKES_VALUE
    ]


def has_subcommands(program: str) -> bool:
    return program in _HAS_SUBCOMMANDS


def action_name(words: Sequence[str]) -> str:
    """`git push` for a command that runs it; empty if its program has no plain name."""
    run = program_words(words)
    if not run or not _PROGRAM.fullmatch(program := run[0]):
        return ""
    if _PYTHON.fullmatch(program):
        return "python"
    program = "pip" if program == "pip3" else program
    if program in _HAS_SUBCOMMANDS and (given := operands(run)) and given[0] in _SUBCOMMANDS:
        return f"{program} {given[0]}"
    return program


def script_name(script: str) -> str:
    """The action of a script's first command that does more than prepare."""
    preparing = ""
    for command in commands_run(script):
        name = action_name(command.words)
        if name and name not in PREPARING:
            return name
        preparing = preparing or name
    return preparing


def is_lookup(words: Sequence[str]) -> bool:
    """Whether a command only looks: `ls`, `git status`, `kubectl get pods`, any `--help`."""
    run = program_words(words)
    if not run:
        return False
    if run[0] in DISPLAYING or run[0] in LISTING:
        return not edits_in_place(run)
    if run[-1] in _HELP or run[-1].startswith("--list"):
        return True
    given = operands(run)
    if run[0] == "git" and given[:1] in (["branch"], ["remote"], ["tag"], ["config"]):
        return len(given) == 1 or any(map(_LISTING_OPTION.fullmatch, run))
    # The verb leads or follows its noun (`gh pr view`), unless the next word is a name.
    takes_name = run[0] == "git" or (given[:1] in _TAKES_NAME and run[0] != "gh")
    return not _READING_SUBCOMMANDS.isdisjoint(given[: 1 if takes_name else 2])


def is_check(words: Sequence[str]) -> bool:
    """Whether a command runs tests, a linter, a type checker or a build."""
    run = program_words(words)
    if not run or run[0] in DISPLAYING or run[0] in LISTING or run[0] in _NEVER_CHECKS:
        return False
    return any(map(_CHECK.fullmatch, [run[0], *operands(run)[:2]]))


def edits_in_place(run: Sequence[str]) -> bool:
    return run[0] in ("sed", "perl") and any(
        re.match(r"-[0-9Eanpr]*i|--in-place", word) for word in run[1:]
    )
