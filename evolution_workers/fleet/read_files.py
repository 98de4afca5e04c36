"""The ledger's memory of the files that `evolve run` has read."""

from pathlib import Path

from ..contracts.ids import fingerprint
from ..contracts.work import ReadFile
from ..ledger.store import in_parts
from ..ledger.tables import read_files
from ..runtime.context import Context
from ..traces.files import Memory

_PACKAGE = Path(__file__).parents[1]


def load(context: Context) -> Memory:
    with context.ledger.read() as db:
        known = {file.id: file.stamp for file in read_files.where(db)}
    # Another release, or other settings, may make other episodes of the same file.
    sources = (path.read_text("utf-8") for path in sorted(_PACKAGE.glob("*/*.py")))
    settings = context.settings
    return Memory(known, fingerprint(settings.evidence or "", settings.tenancy, *sources))


def save(context: Context, memory: Memory) -> None:
    """Call it only once the files' outcomes are in the ledger."""
    stamps = memory.read
    for part in in_parts(stamps):
        with context.ledger.write() as db:
            read_files.delete(db, read_files.c.id.in_(part))
            read_files.add(db, *(ReadFile(id=key, stamp=stamps[key]) for key in part))
