"""The keys of the miner's clusters. They come from content alone, so order never matters."""

from functools import lru_cache

from ..contracts.ids import fingerprint, slug
from ..reflectors import workflows

Key = tuple[str, str]  # a workflow's key and a pattern's


@lru_cache(maxsize=8192)
def key_of(program: str, text: str, *apart_by: str) -> Key:
    return workflows.key_of([program]), pattern_key(text, *apart_by)


def pattern_key(text: str, *apart_by: str) -> str:
    return f"{slug(text)[:48].strip('-')}-{fingerprint(text, *apart_by)[:6]}"


def runs(command: str) -> Key:
    """Of the tasks in which a command was run unasked, and worked."""
    return key_of(command.partition(" ")[0], command, "runs")
