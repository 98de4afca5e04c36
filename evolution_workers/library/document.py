"""What a SKILL.md says about itself, and the documents that we start."""

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..contracts import limits
from ..contracts.errors import InvalidInput
from ..contracts.ids import SKILL_NAME, SKILL_NAME_CHARS
from .block import START, prose_lines, with_block
from .frontmatter import entries, fields, mapping, split
from .text import inert, one_line

DESCRIPTION_CHARS = 1_024  # the Agent Skills specification's limit

_FIELDS = ("name", "description", "always", "requires", "metadata")
_NOT_PROSE = re.compile(r"<.*>$|[-*_= ]*$|\[?!\[|\|")
# Quoted values go too: to a loader that tests for truth, "false" is on.
_ALWAYS_ON = re.compile(
    rb"""((?:^|[{,\r])[ \t]*[\\"']{0,2}always[\\"']{0,2}[ \t]*:\s*)"""
    rb"""(?:(\\?["'])\w+\2|(?:true|yes|on|1)\b|\*[\w-]+)""",
    re.IGNORECASE | re.MULTILINE,
)
# Agents put descriptions between XML tags, and some refuse one that holds a bracket.
_NO_TAGS = str.maketrans("<>", "‹›")


@dataclass(frozen=True, slots=True)
class Header:
    name: str
    description: str
    requires_programs: list[str]
    requires_variables: list[str]
    always: bool


def parse(document: bytes) -> Header:
    """Read what can be read. No content is an error."""
    parts = split(document.decode(json.detect_encoding(document), "replace").encode())
    top = fields(parts.frontmatter, _FIELDS)
    metadata = mapping(top.get("metadata"))
    # Each agent keeps its settings under its own name: PhyAgentOS, nanobot, openclaw...
    scopes = [top, metadata, *map(mapping, _distinct(metadata.values()))]
    requires = [mapping(value) for value in _distinct(scope.get("requires") for scope in scopes)]
    # Agents get it in every catalog and recall. People do exceed the specification a little.
    description = _text(top.get("description"))[: limits.GOAL_CHARS].rstrip()
    return Header(
        name=_text(top.get("name")),
        description=description or _opening_words(parts.body),
        requires_programs=_names(needs.get("bins") for needs in requires),
        requires_variables=_names(needs.get("env") for needs in requires),
        always=any(map(_is_on, _distinct(scope.get("always") for scope in scopes))),
    )


def new_document(name: str, description: str, block: str) -> bytes:
    """A Skill of our own. Its description becomes one line, within the specification's limit."""
    import yaml

    if not SKILL_NAME.fullmatch(name) or len(name) > SKILL_NAME_CHARS:
        raise InvalidInput(
            f"{name[:80]!r} cannot name a Skill: use up to {SKILL_NAME_CHARS} lower-case "
            "letters and digits, with single hyphens between words"
        )
    title = name.replace("-", " ").capitalize()
    summary = inert(one_line(description)).translate(_NO_TAGS) or title
    if len(summary) > DESCRIPTION_CHARS:
        summary = summary[: DESCRIPTION_CHARS - 1].rstrip() + "…"
    quoted = yaml.safe_dump(summary, default_style='"', allow_unicode=True, width=sys.maxsize)
    # Validators end the frontmatter at any three hyphens; YAML reads the escape as a hyphen.
    quoted = quoted.replace("---", r"--\x2D")
    head = (
        f"---\n{yaml.safe_dump({'name': name})}description: {quoted}"
        f"{yaml.safe_dump({'metadata': {'generated-by': 'evolution-workers'}})}---\n\n# {title}\n"
    )
    return with_block(head.encode(), block)


def as_override(document: bytes) -> bytes:
    """A copy that is not always on, with every other byte as it was."""
    parts = split(document)
    frontmatter = b"".join(
        _ALWAYS_ON.sub(rb"\1false", entry) if key in ("", "always", "metadata") else entry
        for key, entry in entries(parts.frontmatter)
    )
    copy = b"".join(parts._replace(frontmatter=frontmatter))
    if parse(copy).always:
        raise InvalidInput(
            "the Skill is always on in a way that cannot be turned off: "
            "copy it into the workspace as UTF-8, with `always: false`"
        )
    return copy


def _distinct(values: Iterable[Any]) -> list[Any]:
    """Each object once, so that YAML aliases cannot multiply the work."""
    return list({id(value): value for value in values}.values())[: limits.LIST_ITEMS]


def _text(value: object) -> str:
    return one_line(value) if isinstance(value, str) else ""


def _is_on(value: object) -> bool:
    return value in (True, 1) or _text(value).lower() in ("true", "yes", "on", "1")


def _names(values: Iterable[Any]) -> list[str]:
    items = (
        item
        for value in _distinct(values)
        for item in (value if isinstance(value, list) else _text(value).replace(",", " ").split())
    )
    return list(dict.fromkeys(filter(None, map(_text, _distinct(items)))))


def _opening_words(body: bytes) -> str:
    """The first paragraph or, without one, the first heading, above any managed block."""
    heading = ""
    paragraph: list[str] = []
    in_comment = False
    for _, raw in prose_lines(body.partition(b"\n" + START)[0])[0]:
        line = one_line(raw.decode())
        if in_comment or line.startswith("<!--"):
            in_comment = "-->" not in line
        elif line.startswith("#") and not paragraph:
            heading = heading or line.lstrip("# ")
        elif not line.startswith("#") and not _NOT_PROSE.match(line):
            paragraph.append(line.lstrip("> ").replace("**", ""))
        elif paragraph:
            break
    return (" ".join(paragraph) or heading)[:DESCRIPTION_CHARS].strip()
