"""Mask credentials, addresses, absolute paths, opaque ids and personal numbers."""

import re
from collections.abc import Callable, Iterable

from . import credentials, tokens
from .given_secrets import mask_given
from .rules import Rule, Rules
from .text import MASK, Lazy, settle, visible

# Printable ASCII without quotes and angle brackets, and the letters of alphabets with spaces.
_URL_CHAR = r"[!#-&(-;=?-_a-~\xc0-\u052f]"
_SEGMENT = r"[\w.@%+~$*=\xc0-\u052f-]"
_FOLDER = r"""[^\s/\\"'`<>|,;:，。；]"""
_ROOTS = "etc|home|root|tmp|var|usr|opt|mnt|srv|proc|sys|Users|Volumes|workspace|data"
_DOMAINS = (
    "com|org|net|edu|gov|io|ai|co|dev|cloud|xyz|biz|cn|uk|de|fr|jp|ru|eu|ca|au|br|nl|ch"
    "|internal|local|localdomain|lan|corp|intranet|svc|example|invalid|onion"
)
# These also end dotted names in code, so they count only in a host of three labels.
_WORD_DOMAINS = "app|tech|site|online|shop|me|us|tv|in|it|es|se|no|prod|staging"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_AFTER_HOST = rf"(?::\d{{1,5}})?(?:/{_URL_CHAR}*+)?"


def _keeping_punctuation(mask: str, whole: str) -> str:
    """What ends the sentence or closes an outer command stays; the value's own brackets go."""
    end = len(whole.rstrip(".,;:!?)}\\"))
    rest = whole[end:]
    for opening, closing in ("()", "{}"):
        rest = rest.replace(
            closing, "", max(0, whole.count(opening, 0, end) - whole.count(closing, 0, end))
        )
    return mask + rest


def _url(match: re.Match[str]) -> str:
    return _keeping_punctuation("[url]", match["v"])


def _path(match: re.Match[str]) -> str:
    return _keeping_punctuation("[path]", match["v"])


def _card(match: re.Match[str]) -> str:
    digits = [int(char) for char in reversed(match["v"]) if char.isdigit()]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return "[number]" if luhn % 10 == 0 else match["v"]


_FIRST = (
    credentials.PRIVATE_KEY,
    Rule(
        ["://", ":\\/"],
        r"(?<![A-Za-z0-9+])(?P<v>(?:jdbc:)?[A-Za-z0-9+]++:(?://|\\/\\/)"
        rf"(?:[^\s/:]{{0,80}}+:\S{{0,200}}@)?{_URL_CHAR}++)",
        _url,
    ),
    Rule(
        ["@"],
        r"(?<![\w.+-])(?P<v>(?!mailto:)[\w.+-]++:[^\s@]{1,100}+@(?!sha256)[A-Za-z][\w.-]*+"
        rf"(?=[:/(]){_URL_CHAR}++|git@[\w.-]++:{_URL_CHAR}++"
        rf"|\w++[:/]{credentials.STRONG_BEFORE_HOST}{_URL_CHAR}++)",
        _url,
    ),
    Rule(
        ["@", "%00"],
        r"(?<![\w.+\xc0-\u052f-])(?P<v>[\w.+\xc0-\u052f-]++(?:'[\w.]{1,40}+)?(?:@|%40)"
        r"(?:[\w\xc0-\u052f-]{1,63}+\.){1,8}[A-Za-z]{2,24}+)",
        "[email]",
    ),
    *credentials.BY_CONTEXT,
    tokens.DOTTED_KEY,
    tokens.BOT_KEY,
    tokens.GENERATED_PASSWORD,
    # Before paths: a base64 key may hold slashes.
    tokens.LONG_TOKEN,
    Rule(
        ["0.0"],
        rf"(?<![\w.])(?<!==)(?<![Vv]ersion )(?P<v>(?:{_OCTET}\.){{3}}{_OCTET}(?!\w|\.\d)"
        rf"{_AFTER_HOST})",
        _url,
        near=r"\.0{1,3}\.0{1,3}\.0",
    ),
    Rule(
        [":"],
        r"(?<![\w:])(?P<v>(?i:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
        r"|(?=[a-f:]{0,9}\d)[0-9a-f]{3,4}:(?:[0-9a-f]{1,4}:){0,5}(?::[0-9a-f]{1,4}){1,6})(?!\w)"
        rf"|localhost(?=:\d){_AFTER_HOST})",
        _url,
        near=":(?:[0a-f]{0,4}:|(?<=localhost:)0)",
    ),
)
_HOSTS_AND_PATHS = (
    Rule(
        ["X.X"],
        r"(?<![\w.-])(?!(?:java|javax|System|[Ss]ocket|self|threading|settings|env)\.\w++(?!\.\w))"
        rf"(?P<v>(?:(?:[A-Za-z0-9-]{{1,63}}+\.){{1,8}}(?:{_DOMAINS})|(?!self|this|src|com\.)"
        rf"(?:[a-z0-9-]{{2,63}}+\.){{2,8}}(?:{_WORD_DOMAINS}))(?![\w(-]|\.\w){_AFTER_HOST})",
        _url,
    ),
    Rule(
        ["/"],
        r"(?<![\w.~/*)\]}\\\xc0-\u052f-])(?P<v>(?!/dev/(?:null|std))"
        rf"(?:(?:~\w{{0,32}}|\$HOME|\$\{{HOME\}})(?=/[A-Za-z._])|(?=/{_SEGMENT}++/[^\s/]"
        rf"|/(?:{_ROOTS})\b))"
        rf"(?:/(?:home|Users)/{_FOLDER}++(?: [A-Z]\w++(?=/))?)?+"
        rf"(?:/{_FOLDER}++(?: [A-Z]\w++)?(?=/))*+(?:/(?:{_SEGMENT}|\[(?:id|secret)\])*+)?)",
        _path,
    ),
)
_LAST = (
    Rule(
        ["\\", ":/"],
        r"(?<![\w\\])(?P<v>(?:[A-Za-z]:(?=\\{1,2}(?![nt]\b)\w|/\w)|%[A-Z]{4,20}%"
        r"|\\{2,4}[\w.$-]{2,}+(?=\\))"
        rf"(?:[\\/]{{1,2}}+{_FOLDER}++(?: {_FOLDER}++){{0,2}}(?=\\))*+"
        rf"(?:[\\/]{{1,2}}+{_FOLDER}*+)++)",
        _path,
    ),
    Rule(
        ["0000"],
        r"(?<![\w.])(?P<v>[2-6]\d{12,18}|\d{4}([ -])\d{4}\2\d{4}\2\d{4}|3\d{3}[ -]\d{6}[ -]\d{4,5})"
        r"(?!\w)",
        _card,
        near="0000[ 0-]{9}",
    ),
    Rule(
        ["00"],
        r"(?<![\w.+-])(?P<v>\+\d(?:[ .()-]{0,2}\d){7,14}"  # international phone
        r"|(?:1[ -])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}|\d{3} \d{3} \d{4}"
        r"|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}|1[3-9]\d[ -]?\d{4}[ -]?\d{4}"  # national phones
        r"|\d{3}-\d\d-\d{4}|\d{6}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]"  # US and Chinese ids
        r"|[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}(?= ?\d))(?: ?\d{4}){2,6}(?: ?\d{1,3})?"  # IBAN
        r")(?!\w|[.-]\d)",
        "[number]",
        near="00(?:[ .()0-]{5}|(?<=[ .()0-]{7})| ?[a-z0]{4} ?0)",
    ),
    Rule(
        ["phone", "mobile", "cell", "fax", "ssn"],
        r"(?i:phone|mobile|\bcell|fax|ssn)(?i:[ _]?number)?(?: is)?[\"':= ]{1,4}"
        r"(?P<v>\(?\d(?:[ )-]{0,2}\d){6,14})",
        "[number]",
    ),
)
# In a command, a dotted name or a leading slash is seldom a host or someone's folder.
_PRIVATE_PATH = Rule(
    ["/"],
    r"(?:(?<![\w.~/*)\]}-])|(?<=\\n)|(?<= -[A-Za-z]))"
    r"(?P<v>(?:/[a-z](?=/Users))?/(?:home|Users|root|tmp|var|private|mnt"
    rf"|Volumes|media)(?:/{_FOLDER}++(?: [A-Z]\w++)?(?=/))*+/(?:{_SEGMENT}|{MASK})*+)",
    _path,
    near="/(?:home|users|root|tmp|var|private|mnt|volumes|media)/",
)
# What the looser rules take for a secret in source code. It is masked there, but not elsewhere.
_CODE = Lazy(
    r"[\s(\[{<*/\\]|\A(?:[A-Za-z_$.]+|.{0,5}|v?[\d.]+|\w+\.[A-Za-z.]+|[A-Za-z]+\d+[A-Za-z]{4,})\Z"
)
_RULES = Rules(*_FIRST, *_HOSTS_AND_PATHS, *_LAST)
_EVIDENCE_RULES = Rules(*_FIRST, _PRIVATE_PATH, *_LAST)


def redact(text: str) -> str:
    """Mask what must never be stored or sent, and drop invisible characters. Idempotent."""
    return settle(_redact_once, visible(text))


def _redact_once(text: str) -> str:
    return mask_given(_RULES.apply(credentials.mask_before_label(text)))


def redact_evidence(text: str, words: Iterable[str], learn: Callable[[str, str], None]) -> str:
    """One pass over visible text that keeps commands whole. `learn` is told of each secret."""

    def on_secret(value: str) -> None:
        value = value.strip("\\\"'`.,:)")
        if credentials.SECRET_LOOKING.re.match(value) and not _CODE.re.search(value):
            learn("secret", value)

    return _EVIDENCE_RULES.apply(credentials.mask_before_label(text), on_secret, " ".join(words))
