"""Long tokens: keys known by their prefix, opaque ids, and anything else that looks random."""

import re

from .rules import Rule
from .text import Lazy, remembering_harmless

_VENDOR_KEY = Lazy(
    r"(?<![A-Za-z0-9])(?:"
    r"(?:sk-(?:ant|proj|svcacct|admin|or)|glpat|gl[dr]t|xox[a-z]|xapp|nvapi|pplx|tvly|GOCSPX)-"
    r"|(?:gh[pousr]|github_pat|[spr]k_(?:live|test)|whsec|gsk|shp(?:at|ss|ca|pa)|do[opr]_v1"
    r"|lsv2|lin_api|sbp|dckr_pat|sntry[su])_"
    r"|(?:sk|xai|hf|npm|pypi|r8|key|pat)[-_](?=[A-Za-z0-9]{20})|sk-(?=[a-z-]{0,20}[A-Z0-9])"
    r"|AIza|(?:AKIA|ASIA|LTAI|AKID)(?=[A-Za-z0-9]{12})|(?:dapi|SK)(?=[0-9a-f]{32})"
    r")[\w+/=-]{12,}"
)
_OPAQUE_ID = Lazy(
    r"(?<![A-Za-z0-9])(?:(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|(?:0x)?(?=\d*+[a-fA-F])(?:[0-9a-f]{16,}+|[0-9A-F]{16,}+))(?![A-Za-z0-9])"
)
_RUN = Lazy(r"[\w+/-]{16,}+=*+")
_SEGMENT = Lazy(r"[A-Za-z0-9]+")
_PIECE = Lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_WORD = Lazy(r"(?i)(?:[^aeiouy\d]{0,3}[aeiouy]{1,3}+)(?:[^aeiouy\d]{1,4}+[aeiouy]{0,3}+)*+")
_UNSPEAKABLE = Lazy(r"(?i)[^aeiouy]{6}|q[^ul]|[jvz][^aeiouy]|[^aeiouynbd]j|[^aeiouyn]x|[fhkw][vz]")


def _is_word(piece: str) -> bool:
    return len(piece) > 2 and bool(_WORD.re.fullmatch(piece)) and not _UNSPEAKABLE.re.search(piece)


def _looks_random(token: str) -> bool:
    """Names are made of words; a random token keeps switching between cases and digits."""
    pieces = _PIECE.re.findall(token)
    size = sum(map(len, pieces))
    if size < 16:
        return False
    switches = len(pieces) - len(_SEGMENT.re.findall(token))
    if switches < 4:
        return (
            size >= 24
            and token.isalnum()
            and len(_UNSPEAKABLE.re.findall(token.strip("0123456789"))) >= 4
        )
    if size >= 24 and token.isalnum() and (token.islower() or token.isupper()):
        return True
    unspoken = sum(len(piece) for piece in pieces if not _is_word(piece))
    return (unspoken + 2 * switches) / size > (0.8 if size >= 24 else 1.1)


def _mask_run(match: re.Match[str]) -> str:
    run = match[0]
    segments = (s for s in _SEGMENT.re.findall(run) if 16 <= len(s) < len(run))
    return "[secret]" if _looks_random(run) or any(map(_looks_random, segments)) else run


@remembering_harmless
def _mask_token(token: str) -> str:
    token = _VENDOR_KEY.re.sub("[secret]", token)
    if token.islower() and max(map(len, token.replace("-", "_").split("_"))) < 12:
        return token
    return _RUN.re.sub(_mask_run, _OPAQUE_ID.re.sub("[id]", token))


LONG_TOKEN = Rule(
    ["X" * 16],
    r"(?<![\w+/-])(?P<v>[\w+/-]{16,}+(?:={1,2}+(?![\w\"'\[]))?)",
    lambda match: _mask_token(match["v"]),
)


def _mask_if_unspeakable(match: re.Match[str]) -> str:
    return "[secret]" if _UNSPEAKABLE.re.search(match["v"].rstrip("0123456789")) else match["v"]


# Too short to look random by its cases, but no name is spelled like this.
GENERATED_PASSWORD = Rule(
    ["00"],
    r"(?:(?<![\w./-])|(?<= -p))(?P<v>[A-Z][a-z]{6,12}+\d{2,4}+)(?![\w/-]|\.\w)",
    _mask_if_unspeakable,
    near="00(?<=[a-z]{7}00)",
)
DOTTED_KEY = Rule(
    ["X.X"],
    r"(?<![\w-])(?P<v>eyJ[\w-]{8,}+(?:\.[\w-]++){1,4}|(?:ya29|hv[sb]|SG|dp\.[a-z]{2})\.[\w-]{16,}+"
    r"(?:\.[\w-]++)*+|[\w-]{23,28}+\.[\w-]{6,7}+\.(?=[a-z_-]*+[A-Z0-9])[\w-]{27,}+)",
    "[secret]",
    near=r"\.(?:(?<=X{11}\.)X|X{16})",
)
BOT_KEY = Rule(["0:aa"], r"(?<!\d)(?P<v>\d{8,12}:AA[\w-]{30,}+)", "[secret]")
