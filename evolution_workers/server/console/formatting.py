"""The templates, and how they spell numbers, times, code and diffs. Everything is escaped."""

import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from ...contracts.tenants import project_of
from . import charts

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_CODE = re.compile(r"`([^`\n]+)`")
# Controls, and characters that hide or reorder text: a reviewer must see what an agent will read.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff"
    r"\U000e0000-\U000e007f]"
)
_WORDS = {"pending_approval": "waiting for approval", "pending_eval": "waiting for evaluation"}
_TONES = {
    "good": "success succeeded live active activated promoted pass satisfied falling",
    "warn": "mixed pending_approval pending_eval held hold blocked missing",
    "bad": "failure failed fail rejected withdrawn unsatisfied rising",
    "info": "canary shadow pinned collecting",
}
_TONE_OF = {word: tone for tone, listed in _TONES.items() for word in listed.split()} | {
    "clearly better": "good",
    "clearly worse": "bad",
}


class Line(NamedTuple):
    kind: str  # "added", "removed", "same" or "gap"
    old: int | None
    new: int | None
    text: str


def diff_lines(diff: str) -> list[Line]:
    lines: list[Line] = []
    old = new = 0
    for line in diff.split("\n")[2:]:
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            if lines or max(old, new) > 1:
                lines.append(Line("gap", None, None, ""))
            continue
        kind = {"+": "added", "-": "removed"}.get(line[:1], "same")
        was, stays = kind != "added", kind != "removed"
        lines.append(Line(kind, old if was else None, new if stays else None, line[1:]))
        old, new = old + was, new + stays
    return lines


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)


def prose(text: str) -> Markup:
    """Backticks make code, and nothing else is markup."""
    parts = enumerate(_CODE.split(visible(text)))
    return Markup().join(Markup("<code>%s</code>") % p if at % 2 else escape(p) for at, p in parts)


def words(name: str) -> str:
    return _WORDS.get(name) or name.replace("_", " ")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def compact(count: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + suffix
    return str(count)


def percent(share: float) -> str:
    """Near either end a decimal keeps a few from looking like none."""
    near_an_end = 0.0005 < min(share, 1 - share) < 0.01
    return f"{share:.1%}" if near_an_end else f"{share:.0%}"


def moment(when: float | str) -> Markup:
    at = (
        datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
    )
    age, shown = time.time() - at.timestamp(), f"{at.day} {at:%b %Y}"
    if 0 <= age < 60:
        shown = "just now"
    elif 0 <= age < 86_400:
        shown = f"{age // 60:.0f} min ago" if age < 3600 else f"{age // 3600:.0f} h ago"
    tag = Markup('<time datetime="%s" title="%s UTC">%s</time>')
    return tag % (at.isoformat(timespec="seconds"), f"{at:%Y-%m-%d %H:%M:%S}", shown)


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals["charts"] = charts
templates.filters |= {
    function.__name__: function
    for function in (diff_lines, visible, prose, words, sentence, counted, compact, moment)
} | {
    "number": "{:,}".format,
    "percent": percent,
    "project": project_of,
    "tone": lambda status: _TONE_OF.get(status, "quiet"),
    "utc": lambda when: f"{datetime.fromtimestamp(when, UTC):%Y-%m-%d %H:%M:%S}",
}
