"""Put untrusted text into Markdown as one inert line, and get it back.

Agents read the source, not the rendered page, so only what could open a structure is escaped.
Emphasis marks and a backslash before a letter stay as they are, and so does a code span, but for
what an agent would run or expand in it.
"""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Direction overrides, hidden tag characters, and what UTF-8 or YAML cannot hold.
_INVISIBLE = re.compile(
    r"[\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff\U000e0000-\U000e007f]"
)
# Some loaders search the source for comments and headings, so a code span shelters neither.
_ACTIVE = re.compile(
    r"""
      (?P<span>(?<!`)`(?:(?!<!--|\#\#\#)[^`])+`(?!`))
    | (?P<slashed>[`\[] | \\(?=[\\`\[<&@!$]))
    | <(?=\S) | &(?=\#?\w+;) | (?<=:)/(?=/) | (?<=www)\. | (?<=\#)\#(?=\#)
    | (?<![^\W_])@
    """,
    re.VERBOSE | re.IGNORECASE,
)
# On loading a Skill, Claude Code runs !`x` and ```!, fills in variables and attaches each @file.
_LOADED = re.compile(r"!(?=`)|(?<=```)!|(?<=~~~)!|\$(?=\d|\{?(?:ARGUMENTS|CLAUDE_))|(?<!\S)@(?=\S)")
# In a code span, what `inert` writes, and what would be mistaken for it.
_INERT = re.compile(r"&#(33|36|38|92);|(?<!\S)\\(?=@\S)")
_BLOCK_OPENER = re.compile(r"(?:\d+[.)]|[-+*#]|##)(?= |$)|#(?=&#35;)|>|~(?=~~)|[-*_](?=[-*_ ]+$)")
_ESCAPED = re.compile(r"\\([\\`\[<&])|`[^`]+`|&(lt|amp|#[0-9]{2,3});")
_NAMES = {"<": "lt", "&": "amp"}
_CHARACTERS = {name: character for character, name in _NAMES.items()}


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", _INVISIBLE.sub("", text)).split())


def inert(markdown: str) -> str:
    """The text with nothing that is run or expanded when an agent loads it. Idempotent."""
    # A shell reads `\@` as `@`, so that a command with a scoped package still works.
    return _LOADED.sub(lambda found: "\\@" if found[0] == "@" else _entity(found[0]), markdown)


def escape(text: str) -> str:
    """An inert line that opens no heading, list, quotation, fence, tag, comment, image or link."""
    line = inert(_ACTIVE.sub(_disarm, one_line(text)))
    if opener := _BLOCK_OPENER.match(line):
        end = opener.end()
        return line[: end - 1] + _entity(line[end - 1]) + line[end:]
    return line


def unescape(line: str) -> str:
    """The inverse of `escape`."""
    return _ESCAPED.sub(_restore, line)


def _disarm(match: re.Match[str]) -> str:
    if match["span"]:
        return _INERT.sub(lambda found: f"&#{ord(found[0][0])};{found[0][1:]}", match[0])
    return f"\\{match[0]}" if match["slashed"] else _entity(match[0])


def _entity(character: str) -> str:
    return f"&{_NAMES.get(character, f'#{ord(character)}')};"


def _restore(match: re.Match[str]) -> str:
    if entity := match[2]:
        return _CHARACTERS.get(entity) or chr(int(entity[1:]))
    return match[1] or _INERT.sub(lambda found: chr(int(found[1])) if found[1] else "", match[0])
