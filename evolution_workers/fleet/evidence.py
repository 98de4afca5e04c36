"""Whether a producer, which does not load the ledger, hands over transcripts."""

import sqlite3
from contextlib import closing

from ..contracts.home import LEDGER_FILE
from ..contracts.settings import Settings
from ..contracts.work import UPGRADED_FROM_NAMES

_LOCK_SECONDS = 0.2
_IS_OLD = (
    "SELECT EXISTS (SELECT 1 FROM flags WHERE id = ?)"
    " OR EXISTS (SELECT 1 FROM evolve_version WHERE version_num = '0001')"
)


def sends_transcripts(settings: Settings) -> bool:
    """Untold, it does so only where they stay in this workspace, whose ledger will keep them."""
    if settings.evidence:
        return settings.evidence == "transcript"
    if settings.redis_url or settings.server_url or settings.database_url:
        return False
    return is_new_workspace(settings)


def is_new_workspace(settings: Settings) -> bool:
    """Whether its own ledger, if it has one, was made since there have been transcripts."""
    file = settings.home / LEDGER_FILE
    try:
        if not file.exists():
            return True
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", _LOCK_SECONDS, uri=True)) as db:
            being_made = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
            return being_made or not db.execute(_IS_OLD, [UPGRADED_FROM_NAMES]).fetchone()[0]
    except (OSError, sqlite3.Error):
        return False
