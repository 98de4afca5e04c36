"""Where a workspace keeps our files. Nothing heavy is imported, for the hook's sake."""

import os
from pathlib import Path

HOME = ".evolution"
LEDGER_FILE = "ledger.sqlite3"


def workspace_root(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("EVOLVE_WORKSPACE") or ".").expanduser().resolve()


def make_home(workspace: Path) -> Path:
    """It holds task text, so it is private and stays out of git."""
    home = workspace / HOME
    if not home.exists():
        workspace.mkdir(parents=True, exist_ok=True)
        home.mkdir(mode=0o700, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
    return home
