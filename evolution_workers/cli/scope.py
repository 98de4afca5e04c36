"""What a command works on: a workspace, its settings, and perhaps one tenant."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .output import notice

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..contracts.settings import Settings
    from ..runtime.context import Context


class Scope:
    """Nothing is loaded until it is asked for, so that `--help` and the hook start quickly."""

    def __init__(
        self, workspace: Path | None, app: str | None, user: str | None, flags: dict[str, Any]
    ) -> None:
        self.workspace, self.app, self.user, self.flags = workspace, app, user, flags

    @cached_property
    def settings(self) -> "Settings":
        from ..contracts.settings import load_settings

        return load_settings(self.workspace, **self.flags)

    def tenant(self) -> str | None:
        """None if none is named: every tenant in a listing, and the default one in an action."""
        from ..contracts.tenants import tenant_of
        from ..safety import safe_id

        app, user, tenancy = self.app, self.user, self.settings.tenancy
        if app is None and user is None:
            return None
        if tenancy == "none" or (user and tenancy == "app"):
            raise click.UsageError(f"the setting tenancy is {tenancy}, so no such tenant exists")
        return tenant_of(self.settings, app and safe_id(app), user and safe_id(user))

    def created(self) -> "closing[Context]":
        """The workspace, with a ledger that is made if need be."""
        from ..runtime.context import Context

        return closing(Context(self.settings))

    def opened(self, quiet: bool = False) -> "closing[Context]":
        """The workspace, to look at or act on. Where nothing has run yet, nothing is created."""
        from ..ledger import database
        from ..runtime.context import Context

        if database.exists(self.settings):
            return self.created()
        if not quiet and (doubt := _wrong_folder(self.settings)):
            notice(doubt)
        empty = self.settings.model_copy(update={"database_url": database.IN_MEMORY})
        return closing(Context(empty))

    @contextmanager
    def read(self) -> Iterator["Connection"]:
        with self.opened() as context, context.ledger.read() as db:
            yield db


def _wrong_folder(settings: "Settings") -> str:
    """Why an empty answer may be about another folder than was meant."""
    from ..contracts.home import HOME
    from ..ledger.database import FILE_NAME

    if not settings.workspace.exists():
        return f"The workspace {settings.workspace} does not exist."
    for folder in settings.workspace.parents:
        if (folder / HOME / FILE_NAME).exists():
            return f"Nothing has run in this folder. Did you mean --workspace {folder}?"
    return ""
