"""Credentials that are known by what stands next to them."""

import re

from .rules import Rule
from .text import MASK, Lazy

_QUOTED = (
    r"""\\"(?:[^\\\n]|\\[^"\n]){0,4096}+\\"|"(?:[^"\\\n]|\\.){0,4096}+"|'[^'\n]{0,4096}+'"""
    r"|`[^`\n]{1,200}+`|“[^“”\n]{1,200}+”"
)
# Up to a space, or to punctuation that ends the value rather than being part of it.
_BARE = (
    r"""(?:[^\s"',;&，。；、）]++|&(?![a-z_]{3,30}=)|[,;](?![\s"']|$|[\w ]{1,30}=)|["'](?=\w))++"""
)
# Without the quotes and brackets that close an outer command.
_SHELL_WORD = r"""(?:[^\s"'`);\\]|["'`);\\](?=\w))++"""
_PASSWORD = r"pass(?:word|wd|wort|phrase|code)|(?<![a-z])(?:pwd|pin(?: code)?|cv[vc]|otp)"
_KEY_KINDS = (
    "api|access|secret|private|account|signing|encryption|master|licen[sc]e|subscription|auth|app"
)
_LABEL = (
    rf"{_PASSWORD}|pwd|(?<=[_.-])(?:pass|pw|auth)|(?<![a-z])pass(?==)|(?<!\[)secret|token"
    r"|credentials?"
    rf"|(?:{_KEY_KINDS})[ _-]?key(?:[_-]?(?:id|base))?|(?-i:(?<=[A-Z]_)(?:KEY|SALT|CREDS))"
    r"|sess(?:ion)?id|(?<=[?&;])(?:sig|signature|key)(?==)|auth(?=\")"
)
_NAMED = (
    rf"(?P<label>(?i:{_LABEL}))(?:_?\d{{1,2}})?"
    r"(?P<link>\\?[\"'\]]{0,2}[ \t]{0,8}(?:=>|:=|[:=：])"
    r"[ \t]{0,8}+|>(?=[^<\s]{1,200}</)"
    r"|(?i:(?: (?:for|of|on) (?:[^\s,;]{1,40} ){0,2}?[^\s,;]{1,40})? (?:is|was)"
    r"(?: now)?:?| to| as)? )"
    r"(?!(?<= )[\w-]{0,30}(?i:password|token|secret|key)[=:])"  # another label, not a value
    rf"(?P<v>{_QUOTED}|(?<=>)[^<]++|(?=[!-~]){_BARE})"
)
PLACEHOLDER = Lazy(
    rf"(?i){MASK}.*|true|false|null|none|nil|undefined|\*+|\.+|<[\w -]+>|(?-i:\$[A-Z_]+)|\$?[{{(].*"
    r"|\[|(?:os\.|process\.env|self\.).*|str(?:ing)?|="
)
# Letters with digits, a number, a symbol inside a word, or cases that no word has.
SECRET_LOOKING = Lazy(
    r"(?!(?i:sha|md|aes|rsa|utf|base|oauth|argon|pbkdf|ed|[hre]s|v|x\.?)-?\d+\w{0,2}$|\d+-[a-z]+$)"
    r"(?=.{4})(?:.*\d|.*[!@#$%^&*+?~]\w|(?:[^A-Z]*+[A-Z]){4}(?<![A-Z]{4}))"
)
# Both cases and a digit, unless the digits are those of a technical term, a version or a size.
PASSWORD_LIKE = Lazy(
    r"(?=.*[a-z])(?=.*[A-Z])(?=.{6})(?=.*\d)(?!\d+[KMGT]i?[Bb]?\Z)"
    r"(?!(?:(?i:base(?:32|64)|u?int\d\d?|(?:float|win|arm|amd|x)(?:32|64|86)|utf(?:8|16|32)|sha\d+"
    r"|md5|ed25519|aes\d+"
    r"|oauth2|ipv[46]|log4j2?|i18n|e2e|k8s|ec2|http[23]|html5|x509|(?:python|sqlite|boto)3|junit\d"
    r"|(?:java|jdk|net|node)\d\d?)|[SV]\d(?![a-z])|[23]D|\D)++\Z)[A-Za-z\d!@#$%^&*]+"
)
STATE = Lazy(
    r"(?i)\w+(?:ed|ing|ble|ly)|(?:in)?(?:valid|correct|secure|active)|wrong|empty|blank|weak|strong"
    r"|(?:un)?(?:set|known|safe)|reset|short|long|right|present|absent|optional|mandatory|secret|ok"
    r"|stale|lost|forgotten|hidden|sent|bad|good|new|old|current|sensitive|private|mismatch|\W*"
    r"|necessary|ready|there|given|shown|stolen|fine|temporary|enough|different|error|not|null"
)
_END_OF_CLAUSE = Lazy(r"[ \t]{0,8}(?:$|[\n,;，。]|and\b)")
# What password rules ask for: both cases, and a digit or a symbol.
_STRONG = (
    r"(?=\S{0,63}[a-z])(?=\S{0,63}[A-Z])(?=[A-Za-z]{0,63}+(?:\d|[!@#$%^&*]\w))"
    r"(?!OAuth|\w{0,60}(?:Error|Exception))[A-Za-z0-9!@#$%^&*]{8,64}+(?![\w(]|\.[a-z])"
)
_A_PASSWORD = rf"(?<![\w!@#$%^&*])(?<!\bthe )(?<!\bon )(?<!\bin to )(?P<v>{_STRONG})"
STRONG_BEFORE_HOST = r"(?=[^\s@]{0,63}[A-Z])(?=[^\s@]{0,63}[\d!#$%*])[^\s@/]{8,64}+@(?=[A-Za-z])"
_TRAILING = ".:!?)]}>\\`"


def _is_secret(match: re.Match[str], value: str, quoted: bool) -> bool:
    label, link, start = match["label"].lower(), match["link"], match.start("label")
    before = match.string[max(0, start - 30) : start]
    if not value or PLACEHOLDER.re.fullmatch(value) or before.lower().endswith("unexpected "):
        return False
    flag = (word := before.rpartition(" ")[2]).startswith("-") and "$" not in word
    if "=" in link or link == ">" or (flag and link == " " and not value.startswith("-")):
        return True
    if (
        link.strip() in (":", "：")
        and before.endswith(("_", "-"))
        and not STATE.re.fullmatch(value)
    ):
        return True
    password = label.startswith(("pass", "pwd", "pin", "cv", "otp"))
    if quoted:
        return password or ":" in link or "is" in link or bool(SECRET_LOOKING.re.match(value))
    if label == "pin" and not value.isdigit():
        return False
    if value.isdigit():
        return len(value) >= (3 if label.startswith("cv") else 4 if password else 6)
    if SECRET_LOOKING.re.match(value):
        return password or len(value) >= 6
    stated = ":" in link or "：" in link or (password and link.endswith((" is ", " was ")))
    last = match["v"].endswith(".") or _END_OF_CLAUSE.re.match(match.string, match.end())
    return bool(stated and last and (password or len(value) >= 8) and not STATE.re.fullmatch(value))


def _mask_named(match: re.Match[str]) -> str:
    whole = match["v"]
    edge = 2 if whole.startswith('\\"') else 1
    if len(whole) > edge and whole[edge - 1] in "\"'`“" and whole[-1] in "\"'`”":
        secret = _is_secret(match, whole[edge:-edge], quoted=True)
        return f"{whole[:edge]}[secret]{whole[-edge:]}" if secret else whole
    value = whole.rstrip(_TRAILING)
    if PLACEHOLDER.re.fullmatch(whole) or not _is_secret(match, value, quoted=False):
        return whole
    return "[secret]" + whole[len(value) :].lstrip("!?")


def _mask_if_secret_looking(match: re.Match[str]) -> str:
    return "[secret]" if SECRET_LOOKING.re.match(match["v"]) else match["v"]


def _mask_unless_variable(match: re.Match[str]) -> str:
    return match["v"] if _VARIABLE.re.fullmatch(match["v"]) else "[secret]"


_VARIABLE = Lazy(r"""["']?(?:[\w${}]*:)?(?:\$\{?[A-Z_][A-Z\d_]*\}?|\$\(.*|<[\w-]+>)["']?""")
_NAME_FIELD = Lazy(rf"""(?i)(?:name|key)["']?: ?["']?[\w.-]*?(?:{_LABEL})["',\s]++$""")


def _mask_if_named_before(match: re.Match[str]) -> str:
    field = match.string.rfind("value", 0, match.start("v"))
    named = _NAME_FIELD.re.search(match.string, max(0, field - 100), field)
    return "[secret]" if named else match["v"]


PRIVATE_KEY = Rule(
    ["----"],
    r"(?P<v>-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,8}-{4,5}"
    r"(?:(?:[^-]|-(?!---))*+-{4,5} ?END [A-Z0-9 ]{0,50}-{4,5}|(?:(?:\s|\\[rn])*+[\w+/=]{16,}+)*+))",
    "[secret]",
)

_LABELLED_AFTER = Lazy(
    r"(?<!\S)(?=[A-Za-z]{1,30}\d)[\w!@#$%^&*]{6,64}+(?= (?:as|is) (?:the|my|your) password)"
)


def mask_before_label(text: str) -> str:
    """The one form that a rule cannot find, since its hint follows the secret."""
    return _LABELLED_AFTER.re.sub("[secret]", text) if " password" in text else text


BY_CONTEXT = (
    Rule(
        ["authorization"],
        r"""(?i:authorization)\\?["']? ?[:=] ?\\?["']?(?:[A-Za-z]{3,10} )?+"""
        r"""(?P<v>[\w.~+/=:-]{6,}+)""",
        _mask_if_secret_looking,
    ),
    Rule(
        ["bearer", "basic"],
        r"(?:(?i:\bbearer) |Basic (?=[A-Za-z0-9+/]{12}))(?P<v>[\w.~+/=-]{7,}[\w=])",
        _mask_if_secret_looking,
    ),
    Rule(
        ["cookie"],
        r"""(?i:cookie)["']?[:=] ?["']?(?P<v>[\w.-]{1,80}+=[^\s;"']++"""
        r"""(?:; ?[\w.-]++=[^\s;"']++)*+)""",
        "[secret]",
    ),
    Rule(
        ["curl", "mysql", "sshpass", "login", "redis-cli"],
        r"(?:curl(?: \S{1,200}+){0,12}? (?:-u ?|--user[ =])(?=[^\s:]{0,80}:)"
        r"|mysql\w{0,8}(?: \S{1,80}+){0,8}? -p|(?:sshpass|login)(?: \S{1,80}+){0,6}? -p ?"
        rf"|redis-cli(?: \S{{1,80}}+){{0,6}}? -a )(?P<v>{_QUOTED}|{_SHELL_WORD})",
        _mask_unless_variable,
    ),
    # A name and its value as two fields, as in a Kubernetes manifest.
    Rule(
        ["value"],
        r"(?<![\w-])value[\"']?: ?[\"']?(?P<v>(?!\[)[^\s\"']++)",
        _mask_if_named_before,
    ),
    Rule(
        ["auth"],
        r"""(?i:auth)(?: ?= ?)?\((?:"[^"]{0,80}+"|'[^']{0,80}+'|\w{1,40}+), ?["'](?P<v>[^"']++)""",
        "[secret]",
    ),
    Rule(["identified"], rf"(?i:identified by) (?P<v>{_QUOTED})", "[secret]"),
    Rule(
        [
            "pass",
            "pw",
            "pin",
            "cv",
            "otp",
            "secret",
            "token",
            "key",
            "cred",
            "auth",
            "sess",
            "_salt",
            "sig=",
        ],
        _NAMED,
        _mask_named,
    ),
    # Whatever the syntax, a word shaped like a password is one when it follows a sign of one.
    Rule(
        ["pass", "pw", "cred", "secret", "login", "log ", "sign ", "jdbc", "-p ", "-w ", "auth"],
        r"(?i:pass(?!e[dns]|ing|age|port|ive)|pwd?\b|credential|(?<!\[)secret|\b(?:log|sign) ?"
        r"(?:in|on)"
        rf"|jdbc:|(?<!\S)(?<!mkdir )-[pw] |auth\b)(?:[^.。]|\.(?=\w)){{0,60}}?{_A_PASSWORD}",
        "[secret]",
    ),
    Rule(
        ["key", "token"],
        rf"(?i:key|token)(?:[A-Z_]{{0,20}}+ ?[?:+]?= ?| is )[\"']?(?=\S{{6,62}}\d\d){_A_PASSWORD}",
        "[secret]",
    ),
    Rule(["??"], rf"(?:密码|口令|密钥|账号|帐号|登录)[^。]{{0,24}}?{_A_PASSWORD}", "[secret]"),
    Rule(
        ["echo"],
        rf"echo [\"']?{_A_PASSWORD}(?=[\"']? ?\| ?(?:sudo|[^|\n]{{0,80}}pass))",
        "[secret]",
    ),
    # No word has an exclamation mark inside, among letters of both cases.
    Rule(
        ["!"],
        rf"(?<![\w!@#$%^&*])(?=\w{{1,30}}![^\W_])(?P<v>{_STRONG})",
        "[secret]",
        near="![a-z0]",
    ),
    # The label's first word holds no hint.
    Rule(
        ["api ", "access ", "private ", "license "],
        rf"(?=(?i:api|access|private|license) ){_NAMED}",
        _mask_named,
    ),
    Rule(
        ["??"],
        r"(?:密码|口令|密钥|秘钥|令牌|验证码)(?:(?:设置|修改|重置"
        r"|[设改])?[是为成])?[ :：=]{0,3}[\"'“「]?"
        r"(?P<v>(?!\[)[!#-&(-~]{4,}+)",
        "[secret]",
    ),
)
