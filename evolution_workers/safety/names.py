"""Names and identifiers, which must stay distinct and so cannot simply be masked."""

import shlex

from .. import shell
from ..contracts import limits
from ..contracts.ids import fingerprint
from .redaction import redact
from .text import Lazy, cut, remembering_harmless, settle, visible

_ID_CHARS = 200
_PLAINLY_HARMLESS = Lazy(
    r"(?:[a-z]{1,8}[-_])?\d{1,6}|[a-z]{1,15}|id-[0-9a-f]{20}|[0-9a-f]{20,64}(?<!\d{20})"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_OTHER_MASK = Lazy(r"\[(?!id\])[a-z]+\]")
_PREAMBLE = Lazy(r"\w++=.* \S|(?:sudo|env) \S")
_HEAD = Lazy(r"""(?:\[[a-z]+\]|[^\s(){}\[\]=;|&<>"'`,?（：])*+""")
_PLAIN_WORD = Lazy(r"[^\x00-@\[-`{-\x7f（：][^\x00-,./0-@\[-^`{-\x7f（：]*+")
_WITHOUT_SUBCOMMANDS = Lazy(
    r"echo|printf|cat|ls|cd|rm|cp|mv|mkdir|rmdir|touch|grep|rg|sed|awk|head|tail|chmod|chown|curl"
    r"|wget|ssh|scp|ping|kill|su|passwd|useradd|which|psql|mysql|python3?|node|pytest|tar|sshpass"
)
_PHRASE_WORDS = 6
# Command lines seldom repeat, but their programs do.
_redact_name = remembering_harmless(redact)


@remembering_harmless
def safe_id(text: str) -> str:
    """The identifier itself if it is harmless, and otherwise a stable hash of it."""
    if _PLAINLY_HARMLESS.re.fullmatch(text):
        return text
    if len(text) <= _ID_CHARS and text.isprintable() and visible(text) == text:
        redacted = redact(text)
        if redacted == text or not _OTHER_MASK.re.search(redacted):
            return text
    return f"id-{fingerprint(ascii(text))}"


def _one_line(text: str) -> str:
    return cut(_redact_name(" ".join(visible(text).split())), limits.NAME_CHARS)


@remembering_harmless
def argument_name(text: str) -> str:
    """The name without any value that was written after it."""
    return settle(lambda name: _one_line(name.partition("=")[0]), text)


@remembering_harmless
def status_name(text: str) -> str:
    """A status in the spelling that parsing gives it."""
    return settle(lambda s: _one_line(s).lower().replace(" ", "_").replace("-", "_"), text)


@remembering_harmless
def tool_name(text: str) -> str:
    """A tool's name; of a call or a command line, only the program and its subcommand."""
    return settle(lambda name: _one_line(_without_values(name)) or "[name]", text)


def _without_values(text: str) -> str:
    text = " ".join(visible(text).split()).removeprefix("$ ")
    if _PREAMBLE.re.match(text) and (run := shell.program_words(shell.words(text))):
        text = f"{run[0]} {shlex.join(run[1:])}".strip()
    first, *rest = text.split(" ", _PHRASE_WORDS)
    if first.startswith(("/", "./", "../", "~/")):
        first = first.rpartition("/bin/")[2].removeprefix("./")
    first = _redact_name(first)
    head = _HEAD.re.match(first)
    name = head[0].rstrip(":") if head else ""
    if name != first or not rest or _WITHOUT_SUBCOMMANDS.re.fullmatch(name):
        return name
    plain = [_PLAIN_WORD.re.fullmatch(word) for word in rest]
    if shell.has_subcommands(name):
        return f"{name} {rest[0]}" if plain[0] or rest[0] in ("s3", "ec2") else name
    # A short phrase, such as "pick up object", is a name too.
    return " ".join([name, *rest]) if all(plain) and len(rest) < _PHRASE_WORDS else name
