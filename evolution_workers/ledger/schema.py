"""Brings a ledger to this program's format."""

from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.errors import LedgerUnavailable
from . import tables, topics
from .store import metadata

VERSION = "0002"
MIGRATIONS = Path(__file__).with_name("migrations")

TEXT_TABLES = [name for name in metadata.tables if name != tables.workers.table.name]

version_table = sa.Table(
    "evolve_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def _stored_version(db: Connection) -> str | None:
    if not sa.inspect(db).has_table(version_table.name):
        return None
    stored: str | None = db.scalar(version_table.select())
    if stored and stored > VERSION:
        raise LedgerUnavailable(
            f"the ledger has format {stored}, and this program knows up to {VERSION}; "
            "upgrade evolution-workers"
        )
    return stored


def is_current(db: Connection) -> bool:
    return _stored_version(db) == VERSION


def upgrade(db: Connection) -> None:
    """Call it as the writer: of the processes that start together, only one does the work."""
    stored = _stored_version(db)
    if stored is None:
        # A new ledger skips Alembic, whose import alone takes longer than a small run.
        if taken := set(sa.inspect(db).get_table_names()) & set(metadata.tables):
            raise LedgerUnavailable(
                f"the database has another program's table {min(taken)}; use an empty database"
            )
        metadata.create_all(db, checkfirst=False)
        version_table.create(db, checkfirst=True)
        db.execute(version_table.insert().values(version_num=VERSION))
    elif stored != VERSION:
        migrate(db)
        topics.fill_in(db)


def migrate(db: Connection, version: str = VERSION) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": db, "version_table": version_table.name})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, version)
