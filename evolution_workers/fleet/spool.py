"""Redacted outcomes on disk, a file each, for when Redis cannot take them. Imports stay light."""

import os
import secrets
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..contracts import limits
from ..contracts.settings import Settings

ENOUGH_BYTES = limits.OUTCOME_BYTES + len(BOM_UTF8) + 1


class Spool:
    """Delivery is at least once: read, deliver, and only then remove."""

    def __init__(self, settings: Settings, name: str = "spool") -> None:
        self._settings = settings
        self.folder = settings.home / name

    def put(self, entry: str) -> None:
        if not self.folder.exists():
            self._settings.make_home()
            self.folder.mkdir(exist_ok=True)
        partial = self.folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.partial"
        try:
            partial.write_text(entry, "utf-8")
            partial.rename(partial.with_suffix(".json"))
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def waiting(self, limit: int | None = None) -> list[Path]:
        """Oldest first."""
        try:
            names = sorted(name for name in os.listdir(self.folder) if name.endswith(".json"))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [self.folder / name for name in islice(names, limit)]

    def entries(self, pattern: str = "*.json") -> Iterator[tuple[Path, bytes]]:
        """Oldest first. Of an entry that is too large, only enough to tell so."""
        for path in sorted(self.folder.glob(pattern)):
            with suppress(FileNotFoundError), path.open("rb") as file:  # if not delivered meanwhile
                yield path, file.read(min(path.stat().st_size, ENOUGH_BYTES))
