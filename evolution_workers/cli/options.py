"""Options that several commands share."""

import getpass
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from .scope import Scope

Command = Callable[..., Any]
LISTED = 50


def _all(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _scoped(command: Command) -> Command:
    """Hand the command one `scope` in place of its workspace, tenant and model options."""

    @wraps(command)
    def call(
        workspace: Path | None,
        app: str | None = None,
        user: str | None = None,
        project: str | None = None,
        **given: Any,
    ) -> Any:
        names = ("model", "base_url", "concurrency", "max_calls")
        flags = {name: given.pop(name) for name in names if name in given}
        return command(scope=Scope(workspace, app, user, flags, project), **given)

    return call


def _limited(command: Command) -> Command:
    """`limit` arrives as None for no limit."""

    @wraps(command)
    def call(limit: int | None, as_json: bool, **given: Any) -> Any:
        limit = LISTED if limit is None and not as_json else limit or None
        return command(limit=limit, as_json=as_json, **given)

    return call


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


workspace = _all(
    click.option(
        "--workspace",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Holds skills/ and .evolution/.  [default: the current folder]",
    ),
    _scoped,
)
tenant = _all(
    click.option("--app", help="With the setting tenancy: this app."),
    click.option("--user", help="With the setting tenancy: this user of the app."),
    click.option("--project", metavar="NAME", help='This project; "" is none.'),
    workspace,
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
limit = _all(
    click.option(
        "--limit", type=click.IntRange(0), help=f"0 is all.  [default: {LISTED}; all with --json]"
    ),
    _limited,
)
reviewer = _all(
    click.option("--reviewer", default=login, help="For the audit log.  [default: your login]"),
    click.option("--comment", "-m", default="", help="Why, for the audit log."),
)
model = _all(
    click.option("--model", help="openai:NAME or anthropic:NAME.  [default: the miner, no model]"),
    click.option("--base-url", metavar="URL", help="Another server that speaks that API."),
    click.option("--concurrency", type=int, help="Model calls in flight.  [default: 8]"),
    click.option(
        "--max-calls", type=int, help="Model calls per run; 0 is unlimited.  [default: 20]"
    ),
)
