"""Names the repository that a coding agent worked in, from its trace and from this disk."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..contracts.ids import fingerprint
from ..contracts.outcome import Checkout

Parts = tuple[str, ...]

_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z]:[/\\]")
_DRIVE = re.compile(r"[A-Za-z]:")
_LONGEST_PATH = 4_096
_DEEPEST_HOME = 3  # as in /mnt/c/Users and //wsl$/Ubuntu/home
_WORKTREES = re.compile(r"(?:(?P<of>.*?)[._-])?worktrees")
_GIT_FILE_CHARS = 100_000
_REMOTE = re.compile(r'(?m)^\s*\[remote "(?P<name>[^"]*)"\][^[]*?^\s*url\s*=\s*(?P<url>\S+)')
_URL_START = re.compile(r"^(?:[a-z+]+://)?(?:[^/]*@)?([^/:]*)(?::\d+(?=/))?[:/]*")
# Where people keep repositories. Asked only if the trace does not say what is under git.
_CONTAINER = re.compile(
    r"code|src|source|dev|work|git|github|repos?|projects?|workspaces?|documents|desktop|"
    r"downloads|tmp|opt|srv|var|mnt",
    re.IGNORECASE,
)


class Project(NamedTuple):
    name: str
    checkout: Checkout


class _Place(NamedTuple):
    """An absolute path, split at the home folder."""

    home: Parts  # empty outside one
    rest: Parts


def project_at(
    cwds: Sequence[str], remote_url: str = "", under_git: bool | None = None
) -> Project | None:
    """The project of a session that began in the first folder. None in a home folder, or in `/`."""
    folders = [cwd for cwd in cwds if _ABSOLUTE.match(cwd) and len(cwd) <= _LONGEST_PATH]
    if not folders:
        return None
    on_disk = repository_above(folders[0])
    remote = _plain_remote(remote_url or (_remote_of(on_disk) if on_disk else ""))
    home, rest = _place(str(_main_folder(on_disk)) if on_disk else folders[0])
    name, is_top = "", bool(on_disk)
    if not on_disk:
        if worktree := _without_worktree(rest):
            name, rest, is_top = *worktree, True
        elif (named := remote.rpartition("/")[2]) in (lower := [part.lower() for part in rest]):
            rest, is_top = rest[: lower.index(named) + 1], True
        else:
            rest = _outermost(_Place(home, rest), [*map(_place, folders[1:])])
    if not (name := name or "".join(rest[-1:]).removesuffix(".git")):
        return None
    if home and name.lower() == home[-1].lower():
        name = f"project-{fingerprint(name)[:6]}"
    encloses = is_top or bool(remote) or under_git
    checkout = Checkout(
        home=fingerprint(*home) if home else "",
        folders=[fingerprint(*rest[:depth]) for depth in range(len(rest), 0, -1)][:16],
        remote=remote and fingerprint(remote),
        is_top=is_top,
        encloses=not _CONTAINER.fullmatch(name) if encloses is None else encloses,
    )
    return Project(name, checkout)


def repository_above(folder: str) -> Path | None:
    """The nearest folder on this disk that holds `.git`. A home folder's is for dotfiles."""
    path = Path(folder)
    if path.is_absolute() and not folder.startswith(("//", "\\\\")):  # a share may not answer
        for each in (path, *path.parents):
            if not _place(str(each)).rest:
                break
            if os.path.exists(each / ".git"):  # noqa: PTH110 - Path.exists raises on a bad name.
                return each
    return None


def _split(folder: str) -> Parts:
    parts: list[str] = []
    for part in re.split(r"[/\\]", folder):
        if part == "..":
            del parts[-1:]
        elif part not in ("", ".", "?"):
            parts.append(part.upper() if _DRIVE.fullmatch(part) else part)
    return tuple(parts)


def _place(folder: str) -> _Place:
    parts, own = _split(folder), _split(os.path.expanduser("~"))  # noqa: PTH111 - it never raises.
    homes = [at + 2 for at, p in enumerate(parts[:_DEEPEST_HOME]) if p.lower() in ("home", "users")]
    if own and parts[: len(own)] == own:
        homes = [len(own)]
    elif parts[:1] == ("root",) or folder.startswith("~"):
        homes = [1]
    if homes:
        return _Place(parts[: homes[0]], parts[homes[0] :])
    return _Place((), parts[1:] if parts and _DRIVE.fullmatch(parts[0]) else parts)


def _without_worktree(parts: Parts) -> tuple[str, Parts] | None:
    """Of a path in a worktree: the repository's name, or else its own folder."""
    if parts[:2] == ("conductor", "workspaces") and parts[2:]:
        return parts[2], ()
    for at, part in enumerate(parts[:-1]):
        if not (found := _WORKTREES.fullmatch(part)):
            continue
        if found["of"] and not part.startswith("."):  # name.worktrees/branch
            return "", (*parts[:at], found["of"])
        above = parts[: at - 1] if at and parts[at - 1].startswith(".") else parts[:at]
        if above and not _CONTAINER.fullmatch(above[-1]):  # name/.claude/worktrees/branch
            return "", above
        # A tool's own store: worktrees/name/branch, or for Codex worktrees/id/name.
        return parts[at + 1 : at + 2 + (".codex" in parts[:at])][-1], ()
    return None


def _outermost(start: _Place, later: Sequence[_Place]) -> Parts:
    """A session that began in a subfolder shows its repository by going up to it."""
    above = [
        rest
        for home, rest in later
        if home == start.home and rest and start.rest[: len(rest)] == rest
        if not _CONTAINER.fullmatch(rest[-1])
    ]
    return min([start.rest, *above], key=len)


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        if file.is_file():  # opening a pipe would wait for ever
            with file.open(encoding="utf-8", errors="replace") as stream:
                return stream.read(_GIT_FILE_CHARS).strip()
    return ""


def _git_folder(top: Path) -> Path:
    """Where the configuration is. In a worktree or a submodule, `.git` is a file that says so."""
    git = top / (_text(top / ".git").removeprefix("gitdir:").strip() or ".git")
    common = _text(git / "commondir") or ("../.." if git.parent.name == "worktrees" else ".")
    return Path(os.path.normpath(git / common))


def _main_folder(top: Path) -> Path:
    git = _git_folder(top)
    if git.name.startswith("."):
        return git.parent
    return git if git.suffix == ".git" else top  # a bare repository, or else a submodule


def _remote_of(top: Path) -> str:
    urls = dict(_REMOTE.findall(_text(_git_folder(top) / "config")))
    return str(urls.get("origin") or next(iter(urls.values()), ""))


def _plain_remote(url: str) -> str:
    """Host and path, the same over SSH and HTTPS, and without credentials."""
    plain = _URL_START.sub(r"\1/", url.strip().lower()[:_LONGEST_PATH], count=1)
    return plain.strip("/").removesuffix(".git") if "/" in plain.strip("/") else ""
