"""Which words of a command may be served as they are."""

from functools import lru_cache

from .credentials import PASSWORD_LIKE
from .grammar import any_of
from .private import PrivateValues
from .redaction import redact
from .text import Lazy, has_mask, visible

_LONGEST = 300
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# These read lower-case text.
_PLACE = any_of(
    r"""(?:^|[\s=:,"'(<>@]|^-[a-z])(?:/(?!dev/(?:null|std))[\w.~-]|~[\w-]*/|~$|[a-z]:[\\/]"""
    r"""|\\\\\w)""",
    r"\$\{?home\b|%userprofile%|(?:^|-)-?(?:users|home)-\w+-\w+-",
    r"://|\blocalhost\b|\[::|\bwww\.|\barn:aws|\b[a-z][\w.-]*(?<!\.py)(?<!\.js)(?<!\.ts):(?:\d{4,5}"
    r"|443|80)\b(?![.-]\w)",
    r"\w@[a-z][\w.-]*:",
)
_MOMENT = any_of(
    r"(?<!\d)(?:19|20)\d\d(?:[-/._](?:0\d|1[0-2])(?!\d)|[-/.]\d[-/.]\d|(?:0\d|1[0-2])[0-3]\d"
    r"|-?[wq]\d)",
    r"(?<![\d.])\d\d?([-/.])\d\d?\1(?:19|20)\d\d(?!\d)|(?<![\d/])\d\d?/\d\d?/\d\d(?![\d/])",
    r"(?<![\d:.])(?:[01]?\d|2[0-3]):[0-5]\d(?!\d)|\b\d\d? ?[ap]m\b|\d ?[年月]\d",
    rf"\b{_MONTH}\.? \d\d?(?:st|nd|rd|th|, \d{{4}})\b|\b\d\d?(?:st|nd|rd"
    rf"|th)?[ -]{_MONTH}[ -]\d{{4}}",
    r"\b(?:january|february|march|april|june|july|august|september|october|november|december) \d",
)
_OPAQUE = any_of(
    r"(?<![a-z\d])(?=[a-f]*\d)(?=\d*[a-f])(?!ed25519)[\da-f]{7,}(?![a-z\d])",
    r"\d{7}",
    # Letters and digits that keep taking turns.
    r"(?<![a-z\d])(?=[a-z\d]{6})[a-z]*+(?:\d++[a-z]++){2}(?<!i18n)(?<!l10n)",
    r"(?<![a-z\d])(?:tok|key|sk|pk|pat|secret|token)[_-](?:[a-z]+[_-])?(?=[a-z]*\d)[a-z\d]{6}",
)
_BOOKING_CODE = Lazy(r"(?<![A-Za-z\d])(?=[A-Z\d]{6}(?![A-Za-z\d]))[A-Z\d]*[A-Z]\d\d?[A-Z](?<!K8S)")
# A file of settings, which redaction takes for a host.
_VARIANT = Lazy(
    r"(?i)(?:(?:docker|make|container)file|env|config|settings|compose)\.(?:dev|local|prod|staging"
    r"|example)\b"
)
# Folders that are the same on every machine of a kind. What follows is judged as a relative path.
_SYSTEM_FOLDER = Lazy(
    r"""(?<![^\s=:,"'(<>])/(?:usr/(?:s?bin|lib(?:exec|64)?|local|share|include)|s?bin|opt/homebrew"""
    r"|Library/(?:Java|Developer)|System/Library)(?![\w.-])(?!\S*(?:\.\.|/home/|/Users/))"
)
_RUN = Lazy(r"(?<![A-Za-z\d])(?<!^-)[A-Za-z\d][A-Za-z\d!@#$%^&*]*+(?!\.[a-z]{1,6}\b)")


@lru_cache(maxsize=16_384)
def is_servable(literal: str) -> bool:
    """Whether a word or quoted argument may be shown to other agents, however often it recurs.

    It may not if it holds a mask, a credential or a word like one, personal data, an endpoint, an
    absolute path outside the system's folders, an opaque id, a date or time, or a control code.
    """
    if len(literal) > _LONGEST or not literal.isprintable() or visible(literal) != literal:
        return False
    if any(map(PASSWORD_LIKE.re.fullmatch, _RUN.re.findall(literal))):
        return False
    literal = _SYSTEM_FOLDER.re.sub("system", literal)
    lowered = literal.lower()
    if has_mask(literal) or _BOOKING_CODE.re.search(literal):
        return False
    if any(rule.re.search(lowered) for rule in (_PLACE, _MOMENT, _OPAQUE)) or ".ssh/" in lowered:
        return False
    plain = _VARIANT.re.sub("file", literal)
    values = PrivateValues()
    values.notice(literal)
    return not values and redact(plain) == plain
