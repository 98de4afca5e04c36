"""What a command works on: a workspace, its settings, and perhaps one tenant or project."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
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
        self,
        workspace: Path | None,
        app: str | None,
        user: str | None,
        flags: dict[str, Any],
        project: str | None = None,
    ) -> None:
        self.workspace, self.app, self.user, self.flags = workspace, app, user, flags
        self.project = project

    @cached_property
    def settings(self) -> "Settings":
        from ..contracts.settings import load_settings

        return load_settings(self.workspace, **self.flags)

    def tenant(self) -> str | None:
        """None if none is named: every tenant in a listing, and the default one in an action.

        Without --project it is an owner, which covers its projects.
        """
        return self._tenant(self.project)

    def tenant_here(self, folder: Path | None = None) -> str:
        """The tenant to serve: with the project that the command runs in, unless one is named."""
        return self._tenant(self.project_here(folder)) or ""

    def project_here(self, folder: Path | None = None) -> str | None:
        """--project, or else the one that a transcript of work in this folder would belong to."""
        from ..contracts.errors import LedgerUnavailable
        from ..evidence import projects
        from ..ledger import database
        from ..safety import safe_id
        from ..traces.projects import project_at

        if self.project is not None:
            return self.project or None
        if not (found := project_at([str(folder or Path.cwd())])):
            return None
        owner = "" if self.settings.server_url else self._tenant(None) or ""
        checkout = projects.checkout_of(owner, safe_id(found.name), found.checkout)
        if not self.settings.server_url and database.exists(self.settings):
            with suppress(LedgerUnavailable), self.read() as db:
                return projects.projects_of(db, owner, [checkout])[checkout.id]
        return checkout.name

    def tenant_of_skill(self, db: "Connection", name: str, revised: bool = False) -> str:
        """Where to act on a Skill. Without --project, see `catalog.holder`."""
        from ..skills import catalog

        tenant = self.tenant() or ""
        return catalog.holder(db, tenant, name, revised) if self.project is None else tenant

    def _tenant(self, project: str | None) -> str | None:
        from ..contracts.tenants import tenant_of
        from ..safety import safe_id

        app, user, tenancy = self.app, self.user, self.settings.tenancy
        named = app is not None or user is not None
        if not named and project is None:
            return None
        if named and (tenancy == "none" or (user and tenancy == "app")):
            raise click.UsageError(f"the setting tenancy is {tenancy}, so no such tenant exists")
        return tenant_of(self.settings, *(name and safe_id(name) for name in (app, user, project)))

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
