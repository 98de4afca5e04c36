"""Tolerant access to parsed JSON, whose shape is only ever a hope."""

import json
import math
import re
import unicodedata
from datetime import datetime
from functools import lru_cache
from typing import Any

from ..contracts.dates import parse_moment
from ..contracts.errors import InvalidInput

Fields = dict[str, Any]

_FEW_FIELDS = 40
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[- ]")


def fields(value: object) -> Fields:
    """An object's fields under snake_case names; nothing for any other value."""
    if not isinstance(value, dict):
        return {}
    names = _names(*value) if len(value) <= _FEW_FIELDS else map(_snake, value)
    return dict(zip(names, value.values(), strict=True))


@lru_cache(maxsize=512)
def _names(*keys: object) -> tuple[str, ...]:
    """Most of a file's objects have one of a few shapes."""
    return tuple(map(_snake, keys))


@lru_cache(maxsize=2048)
def _snake(key: object) -> str:
    return _WORD_BREAK.sub("_", str(key).strip()).lower()


def objects(value: object) -> list[Fields]:
    """The objects in a list."""
    items = value if isinstance(value, list) else []
    return [fields(item) for item in items if isinstance(item, dict)]


def first(record: Fields, *names: str) -> Any:
    """The first of these fields that has a value."""
    for name in names:
        if (value := record.get(name)) is not None and value != "":
            return value
    return None


def label(value: object) -> str:
    """An id or a name, which some producers write as a number."""
    if type(value) is str:
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, (str, int)) else ""


def keyword(value: object) -> str:
    return label(value).lower()


def canonical(text: str) -> str:
    """The same for texts that differ only in how they were typed or saved; for making ids."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)
    return " ".join(text.casefold().split())


def unpacked(value: object) -> Any:
    """The object or array that a string holds as JSON; anything else as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value, strict=False)
        except (ValueError, RecursionError):
            return value
    return value


def text_of(content: object) -> str:
    """The text of a string, a content block or a list of them. Images have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(first(fields(content), "text", "content"))
    return content if isinstance(content, str) else ""


def moment(value: object) -> datetime | None:
    """A trace's times only order its versions, so one that cannot be read is left out."""
    try:
        return parse_moment(value) if isinstance(value, str | int | float | datetime) else None
    except ValueError:
        return None


def reward(value: object) -> float | None:
    if value is None:
        return None
    try:
        number = float(value if isinstance(value, int | float) else str(value))
    except (ValueError, OverflowError):
        number = float("nan")
    if not math.isfinite(number):
        raise InvalidInput("the reward is not a number")
    return number
