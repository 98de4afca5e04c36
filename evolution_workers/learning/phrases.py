"""How names are written in mined advice."""

from collections.abc import Iterable


def code(name: str) -> str:
    return f"`{name.replace('`', '')}`"


def listed(parts: Iterable[str]) -> str:
    *most, last = [*parts] or [""]
    return f"{', '.join(most)} and {last}" if most else last
