"""Mask what differs from task to task, so that one error always reads the same."""

import re
from http import HTTPStatus

from .redaction import redact
from .rules import Rule, Rules
from .text import MASK, PSEUDONYM, Lazy, settle

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d| UTC| GMT)?"
_EXTENSIONS = (
    "py|pyi|ipynb|[cm]?jsx?|tsx?|jsonl?|ya?ml|toml|ini|cfg|conf|md|rst|txt|csv|tsv"
    "|xlsx?|docx?|pptx?"
    "|pdf|html?|s?css|xml|sql|db|sqlite|log|lock|sh|go|rs|rb|java|kt|swift|php|cs|c|h|cpp|hpp|vue"
    "|png|jpe?g|gif|svg|mp[34]|zip|tar|gz|parquet|pem|env|tf|bin|exe|so|dll|bak|tmp"
)
_PATH_CHAR = r"[\w.@~*+\xc0-\u052f-]"
_PERSON = (
    "[Uu]ser|[Cc]ustomer|[Pp]assenger|[Ee]mployee|[Pp]atient|[Gg]uest|[Mm]ember|[Cc]ontact"
    "|[Rr]ecipient|[Oo]wner|[Aa]uthor|[Cc]lient|[Aa]ssignee|named|name|Mrs?\\.?|Ms\\.?|Dr\\.?"
)
_CAPITALISED = r"[A-Z\xc0-\xde](?:'[A-Z])?[a-z\xdf-\u017f]{1,20}+(?:-?[A-Z][a-z]{1,20}+)?(?!\w)"
_NOT_A_NAME = (
    r"(?!(?:Not|No|Is|Has|Does|Already|Cannot|Must|Error|Id|Name|Invalid|Unknown|Required|Missing"
    r"|Access|Account|Service|Bad|Too|Internal|Request|Closed|Rate|The|Limit|Agent"
    r"|Type)\b|\w*Error)"
)

_FIELD_BEFORE = Lazy(
    r"(?i)(?:(?:arg(?:ument)?|param(?:eter)?|field|column|attribute|option|flag|header|keyword"
    r"|propert(?:y|ie)|module named|(?:required|missing|unknown|unexpected) key)(?:s|\(s\))?:? \[?"
    r"""(?:['"`][\w.-]{1,40}['"`](?:,|,? and|,? or) ){0,6}|(?:value|type) for |\(reading )$"""
)
_FIELD_AFTER = Lazy(
    r"(?i) (?:is (?:a )?required|is missing|must be|argument|parameter|field|property|object )"
)
_FIELD = Lazy(r"-{0,2}[A-Za-z_][A-Za-z_.-]{0,60}\d?(?:\(\))?|[^\w\s]{1,3}")
_CODE_BEFORE = Lazy(
    r"(?i)(?:\bhttps?(?:/[\d.]{1,3})?(?: error)?|\bstatus(?:[ _]?code)?|\berr(?:no"
    r"|or)(?:[ _]?code)?"
    r"|\bexit(?:ed)?(?: with)?(?:[ _]?(?:code|status))?|\breturn ?code|\bsignal|\bsqlstate"
    r"""|\bwith code|\bresponse(?: code)?|Error)["']?[ :=(]{0,3}$"""
)
_RETURNED = Lazy(r"(?i)(?:server|api|request|upstream) (?:returned|responded with|answered) $")
_STATUS_PHRASES = {str(s.value): s.phrase.lower()[:9] for s in HTTPStatus}
_TECHNICAL = Lazy(
    r"(?i:utf-?(?:8|16|32)|sha-?(?:1|256|512)|md5|base(?:32|64)|u?int(?:8|16|32|64)|float(?:32|64)"
    r"|[iuf](?:32|64)|x86(?:_64)?|(?:arm|amd)64|ipv[46]|oauth2|python[23]|pip3|sqlite3|psycopg2"
    r"|urllib3|boto3|s3|ec2|k8s|x509|2fa|iso-?8601|latin-?1|i18n|http2)"
    r"|[A-Za-z][A-Za-z0-9]*(?:Error|Exception|Warning)|(?:ORA-|TS|CS)\d{4,5}"
)
_DIAGNOSTIC = Lazy(r"[A-Z]{1,3}\d{3,5}")
_NUMBER = Lazy(r"[-+]?[$€£¥]?\d[\d.,]*+(?:e[-+]?\d+|%|st|nd|rd|th|[mun]?s|[mhd]|[KMGTk]i?[Bb]?)?")
# A date's format and a limit on length are the rule's own, whatever the task. Other limits
# ("at most 305") may be one customer's balance.
_DATE_FORMAT = Lazy(r"(?i)(?:(?:yy(?:yy)?|mm|dd|hh|ss|%[ymdhs])[-/:. tz]?){2,7}")
_LIMIT_BEFORE = Lazy(r"(?i)\b(?:at (?:most|least)|(?:max|min)imum of|(?:more|longer) than) $")
_LENGTH_AFTER = Lazy(r" (?:characters|digits|decimal places)\b")


def _before(match: re.Match[str], chars: int) -> str:
    return match.string[max(0, match.start("v") - chars) : match.start("v")]


def _quoted(match: re.Match[str]) -> str:
    named = _FIELD.re.fullmatch(match["v"][1:-1]) and (
        _FIELD_AFTER.re.match(match.string, match.end())
        or _FIELD_BEFORE.re.search(_before(match, 120))
    )
    return match["v"] if named or _DATE_FORMAT.re.fullmatch(match["v"][1:-1]) else "[value]"


def _is_code(match: re.Match[str]) -> bool:
    """A status or an exit code, as opposed to a number that happens to look like one."""
    word, before = match["v"], _before(match, 28)
    if len(word) <= 5 and before and _CODE_BEFORE.re.search(before):
        return not before.endswith(("rror: ", "Error ")) or word in _STATUS_PHRASES
    if word not in _STATUS_PHRASES:
        return False
    after = match.string[match.end() : match.end() + 16].lower().lstrip(" :(-")
    phrases = (_STATUS_PHRASES[word], "client error", "server error")
    return (
        bool(_RETURNED.re.search(before))
        or (
            after.startswith(phrases)
            # In "order 404 not found" it is the order's number.
            and not (match.string.startswith(" not", match.end()) and before[-2:-1].isalpha())
        )
    )


def _is_length_limit(match: re.Match[str]) -> bool:
    after = _LENGTH_AFTER.re.match(match.string, match.end())
    return bool(after and len(match["v"]) <= 5 and _LIMIT_BEFORE.re.search(_before(match, 16)))


def _word_with_digit(match: re.Match[str]) -> str:
    word = match["v"]
    if _NUMBER.re.fullmatch(word):
        return (
            word if word.isdigit() and (_is_code(match) or _is_length_limit(match)) else "[number]"
        )
    if _TECHNICAL.re.fullmatch(word) or (
        _DIAGNOSTIC.re.fullmatch(word) and _before(match, 6).lower() in ("error ", "error[")
    ):
        return word
    return "[id]"


def _relative_path(match: re.Match[str]) -> str:
    whole = match["v"]
    path = whole.rstrip(".")
    if _DATE_FORMAT.re.fullmatch(path):
        return whole
    words = path.split("/")
    either_or = len(words) == 2 and (path.isupper() or words[0] in _NOT_FOLDERS)
    return whole if either_or or not any(map(str.isalpha, path)) else "[path]" + whole[len(path) :]


_NOT_FOLDERS = frozenset({"and", "read", "input", "application", "text", "true", "yes", "n"})

_RULES = Rules(
    Rule(
        ["'", '"', "`", "?"],
        r"""(?<![\w'"`])(?P<v>'(?:[^'\n]|(?<=\w)'(?=\w)){0,300}+'"""
        r"""|"[^"\n]{0,300}+"|`[^`\n]{0,300}+`"""
        r"|‘[^‘’\n]{0,300}+’|“[^“”\n]{0,300}+”|「[^「」\n]{0,300}+」)",
        _quoted,
    ),
    Rule(["{"], r"(?P<v>\{(?:[^{}\n]|\{[^{}\n]{0,300}+\}){1,300}+\})", "[value]"),
    Rule([")=("], r"\)=\((?P<v>[^()\n]{1,200}+)\)", "[value]"),
    Rule(
        ["0-0", "0/0", "0:0"],
        r"(?<![\w/.-])(?P<v>(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4})"
        rf"(?:[T ]{_TIME})?"
        rf"|(?<!:){_TIME})(?![\w/])",
        "[value]",
    ),
    Rule(
        ["/", "\\"],
        rf"(?<!{_PATH_CHAR})(?<![/\\<])(?P<v>(?:\[path\]|{_PATH_CHAR}++|(?=/\w))"
        rf"(?:[/\\](?:{_PATH_CHAR}|\(\w++\)|\[\w++\])*+)++)",
        _relative_path,
    ),
    Rule(
        ["X.X"],
        rf"(?<!{_PATH_CHAR})(?!(?:Node|Next|Vue)\.js)(?P<v>\.?(?:[\w\xc0-\u052f-]++\.){{1,6}}"
        rf"(?:{_EXTENSIONS}))(?![\w(]|\.\w)",
        "[path]",
    ),
    Rule(
        ["0"],
        r"(?<![\w#])(?P<v>(?:(?<!\S)-(?=\d))?[#$€£¥]?(?=[A-Za-z_-]{0,80}+\d)\w++"
        r"(?:-\w++|(?<=\d)\.\d\w*+|(?<=\d),\d{3}(?!\d))*+%?)",
        _word_with_digit,
    ),
    Rule(
        ["="],
        r"(?<=\w)=(?P<v>(?!(?i:true|false|none|null)\b)[A-Za-z][\w.-]*+(?<!\.))",
        "[value]",
    ),
)

# These begin at an ordinary word, so no literal hints at them.
_SPELLED_DATE = Lazy(
    rf"\b{_WEEKDAY}{_MONTH} \[number\](?:,? \[number\])?|{_WEEKDAY}\[number\] (?:of )?{_MONTH}"
    r"(?:,? \[number\])?"
)
_NAME = Lazy(
    rf"\b((?:{_PERSON}):? |(?:for|to|by|from|of|with) (?={_CAPITALISED} {_CAPITALISED}))"
    rf"{_NOT_A_NAME}{_CAPITALISED}(?: (?:[A-Z]\. |van |von "
    rf"|de )?{_NOT_A_NAME}{_CAPITALISED}){{0,3}}"
    r"|\b((?i:user(?:name)?|customer|login) )[a-z]{1,30}[._][a-z]{1,30}\b"
    r"|\b((?i:user(?:name)?) )(?!(?:is|was|id|name|account|profile|record)\b)[a-z]{2,30}"
    r"(?= (?:not found|does not exist|already exists))"
)
_LETTER_CODE = Lazy(
    r"\b((?i:reservation|booking|confirmation|order|ticket|coupon|voucher|sku|id):? )[A-Z]{5,10}\b"
    r"|\b((?:from|to|airport|between|and) )(?!API|URL|SQL|CSV|XML|PDF|GET|PUT|UTC)[A-Z]{3}\b"
)
_CAPITAL_OR_USER = Lazy(r" [A-Z\xc0-\xde]|ser|ustomer|ogin")
_REPEATED = Lazy(rf"({MASK})(?:(?:, ?|,? and |[:/ -])\1)++")


_PSEUDONYM = Lazy(PSEUDONYM)


def _unnumbered(match: re.Match[str]) -> str:
    return f"[{match[1]}]" if match[1] in ("name", "email", "id") else "[value]"


def _mask_once(text: str) -> str:
    text = _RULES.apply(_PSEUDONYM.re.sub(_unnumbered, redact(text)))
    if _CAPITAL_OR_USER.re.search(text):
        text = _SPELLED_DATE.re.sub("[value]", text)
        text = _LETTER_CODE.re.sub(r"\1\2[id]", _NAME.re.sub(r"\1\2\3[name]", text))
    return _REPEATED.re.sub(r"\1", text)


def mask_values(text: str) -> str:
    """Redact, and also mask numbers, dates, ids, files, quoted values and names. Idempotent.

    Exception names, statuses, exit codes and the names of arguments stay.
    """
    return settle(_mask_once, text)
