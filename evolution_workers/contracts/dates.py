"""Dates as people write them."""

import re
from datetime import UTC, datetime

_DAY_OR_MONTH_FIRST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}(?!\d)")
_EPOCH = re.compile(r"\d{9,13}(\.\d+)?")
_MILLISECONDS_FROM = 1e11
_UNSET = (datetime(2000, 1, 1), datetime(2004, 3, 2))


def parse_moment(value: object) -> datetime:
    """Read a date in any unambiguous spelling, as UTC unless it names an offset."""
    try:
        moment = value if isinstance(value, datetime) else _parse(str(value).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the date is out of range") from None


def _parse(text: str) -> datetime:
    if _EPOCH.fullmatch(text):
        number = float(text)
        return datetime.fromtimestamp(number / 1000 if number > _MILLISECONDS_FROM else number, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_spelled(text)


def _parse_spelled(text: str) -> datetime:
    from dateutil import parser

    if parts := _DAY_OR_MONTH_FIRST.match(text):
        first, second = map(int, parts.groups())
        if first != second and max(first, second) <= 12:
            raise ValueError(f"{parts[0]} could be day or month first; write it as YYYY-MM-DD")
    text = re.sub("[年月]", "-", text[:64]).replace("日", " ")
    try:
        # dateutil fills in what is missing; two different defaults reveal that it had to.
        one, other = (parser.parse(text, default=unset, tzinfos=_zone) for unset in _UNSET)
    except parser.ParserError:
        raise ValueError("not a date; write it as 2026-03-14T09:30:00Z") from None
    if one != other:
        raise ValueError("the date lacks a year, month or day; write it as YYYY-MM-DD")
    return one


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"the time zone {name} is ambiguous; write an offset such as +02:00")
    return offset


def iso(moment: float | None) -> str | None:
    """Seconds since the epoch, as listings show them."""
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
