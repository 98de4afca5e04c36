"""What the name of a field says about its value, in arguments, JSON, YAML or a form."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .signs import Sign, label_before
from .text import Lazy, has_mask

_WHO = (
    "user|customer|client|account|member|passenger|patient|employee|guest|person|contact|owner"
    "|holder|cardholder|recipient|sender|author|assignee|reviewer|buyer|subscriber|student"
    "|travel+er"
)
# What a person may be in a piece of work.
_ROLES = (
    "approver|reviewer|assignee|owner|author|committer|maintainer|manager|supervisor|requester"
    "|requestor|reporter|signer|signatory|sponsor|lead|operator|oncall|attendee|organizer|contact"
    "|recipient|customer|patient|employee|person|user"
)
_KINDS = {
    "secret": r"(?:\w+_)?(?:pass(?:word|wd|wort|phrase|code)?|pwd?|pin|t?otp|cv[vc]|secret|token"
    r"|credentials?|authorization|cookie|contrase_?a|senha|mot_de_passe|apikey|(?:api|access|secret"
    r"|private|signing|encryption|licen[sc]e)_key|(?:verification|security|auth|otp|mfa|fa|sms"
    r"|one_time|pin|access|recovery)_code"
    r"|(?:security|secret|challenge)_answer)|密码|パスワード|비밀번호|пароль",
    "name": rf"(?:\w+_)?(?:(?:first|last|middle|given|family|maiden|sur|nick|legal|full|real)_?name"
    rf"|(?:{_WHO.replace('user|', '').replace('client|', '').replace('account|', '')})_name)"
    r"|apellidos?|pr_?nom|vorname|nachname|sobrenome|cognome|nombre_completo|姓名|氏名|фамилия",
    "email": r"(?:\w+_)?e_?mail(?:_address)?",
    "phone": r"(?:\w+_)?(?:(?:tele)?phone|mobile|tel|fax|tel_?fono|telefon)(?:_number|_no)?"
    r"|电话|手机号|電話番号",
    "address": r"(?:\w+_)?(?:address(?:_line)?|street|zip(?:_?code)?|post(?:al)?_?code|direcci_?o?n"
    r"|adresse|anschrift|endere_?o)|地址|住所|адрес",
    "dob": r"(?:\w+_)?(?:dob|birth_?(?:date|day)|date_of_birth|geburtsdatum|nacimiento|naissance)"
    r"|生年月日|出生日期",
    "id": rf"(?:\w+_)?(?:(?:{_WHO}|payment|payment_method|card|tax|national|loyalty|passport"
    r"|licen[sc]e)_?(?:id|number|no)|user_?name|login|ssn|iban|passport|last_four"
    r"|driv(?:ers?|ing)_(?:s_)?licen[sc]e)",
    # These hold a person only if the value reads like one.
    "person": rf"(?:{_WHO}|name|display_name|user_name|nombre|nom|nome|signed_off_by|co_authored_by"
    rf"|(?:\w+_)?(?:{_ROLES})(?:_name)?|\w+ed_by|assign(?:ed)?(?:_to)?|on_behalf_of|on_call|cc)s?"
    r"|名前",
}
_KIND = Lazy("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_WORD_BREAK = Lazy(r"(?<=[a-z])(?=[A-Z])|[\x00-/:-@\[-`{-\u024f]+")
_SHAPES = {
    "name": Lazy(
        r"(?u)(?!(?i:str|string|text|null|none|optional|name|required|claude)\b)[^\W\d_][\w .'’-]*"
    ),
    "email": Lazy(r"[^\s@]+@[^\s@]+"),
    "phone": Lazy(r"\+?[\d(][\d ().-]{5,}"),
    "address": Lazy(
        r"(?=.*\d)(?!0x|[\d.]+(?::\d+)?\Z(?<!\d{5})|.*[@=(){}]|\S+:\S)(?:.* .*|[\dA-Z-]{4,10}"
        r"|[^ -~].*)"
    ),
    "dob": Lazy(r"(?u)(?=.*\d\d)[\w ,./-]{6,30}"),
    "id": Lazy(r"(?u)[#@]?\w[\w.@|:-]*|[A-Z\d ]+"),
}


@lru_cache(maxsize=4096)
def kind_of(label: str) -> str:
    """The kind of private value that a field of this name holds, "person", or ""."""
    if has_mask(label):
        return ""
    words = _WORD_BREAK.re.sub("_", label[-60:]).lower().rstrip("0123456789_").lstrip("_")
    match = _KIND.re.fullmatch(words)
    return (match and match.lastgroup) or ""


def fits(kind: str, value: str) -> bool:
    """Whether a value is of the kind that its label says: an `address` may be a server's."""
    return len(value) <= 200 and bool(_SHAPES[kind].re.fullmatch(value))


def _labelled(match: re.Match[str], cue: int) -> str:
    text, value = match.string, match["v"]
    label = label_before(text, cue) + text[cue : match.start()]
    start = match.start() - len(label)
    # In a form, it may be two words.
    kind = (
        kind_of(f"{label_before(text, start - 1)} {label}")
        if text[start - 1 : start] == " "
        else ""
    )
    kind = kind or kind_of(label)
    if kind == "person" or (kind == "id" and " " in value and not value.isupper()):
        beside = _PERSONAL_FIELD.re.match(text, match.end())
        return "guess" if beside and value.istitle() and fits("name", value) else ""
    if kind in ("", "secret") or not fits(kind, value):
        return ""
    if match["quote"]:
        return kind if not label.lower().endswith("id") or is_numbered(value) else ""
    # Unquoted, it may be a variable or a type.
    if text.startswith(("(", "[", ";", "<"), match.end()) or "." in value.replace(". ", ""):
        return kind if kind in ("dob", "phone") else ""
    if kind == "name":
        return kind if value.istitle() or not value.isascii() else ""
    return kind if is_numbered(value) else ""


def is_numbered(value: str) -> bool:
    """Whether it has a digit, as an id does, without being a type such as `int64`."""
    return any(map(str.isdigit, value)) and not _TYPE.re.fullmatch(value)


_TYPE = Lazy(r"(?i)(?:u?int|[iu]|uuid|float)\d+")
_PERSONAL_FIELD = Lazy(r"""\\?["']?(?: <[^\s@]+@|,?\s{1,20}\\?["']?(?:e-?mail|phone|dob|birth))""")

SIGN = Sign(
    "*name|*id|*number|no|*address|address line|street|zip|*zipcode|zip code|postal code|postcode"
    "|postalcode|dob|*birth|birth date|birthdate|birthday|*phone|mobile|tel|fax|login|ssn|iban"
    "|passport|license|licence"
    "|last four|author|committer|off by|authored by|apellido|apellidos|prénom|vorname"
    "|nachname|sobrenome|cognome|adresse|anschrift|dirección|direccion|geburtsdatum|nacimiento"
    "|naissance|teléfono|telefon|姓名|氏名|фамилия|电话|手机号|電話番号|地址|住所|адрес|生年月日|出生日期",
    r"""\d?(?:\\?["']|\*\*)? ?[:=：](?:\*\*)? {0,4}(?P<quote>\\?["'])?"""
    r"""(?P<v>(?(quote)(?:[^\n\0"'\\]|\\u|(?<=\w)'(?=\w)){1,200}+(?=\\?["'])"""
    r"""|[^\s\0"'`,;&|<>()\[\]{}\\，。]{1,80}(?: [A-Z\d][\w.'-]{0,30}+){0,5}(?<![.:])))""",
    _labelled,
    label=True,
)


def fields(mapping: Mapping[object, object]) -> list[tuple[str, object]]:
    """Each value with its label, which its neighbours may tell better than its key."""
    told: dict[object, str] = {}
    if isinstance(name := mapping.get("name") or mapping.get("key"), str):
        if "value" in mapping:
            told["value"] = name
        elif name.istitle() and {kind_of(str(key)) for key in mapping} & {"email", "phone", "dob"}:
            told["name"] = "full_name"
    return [(told.get(key) or str(key), value) for key, value in mapping.items()]
