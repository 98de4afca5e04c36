"""Values that someone gives as a secret, in a sentence, a setting or a command.

These need not look like secrets, and are then masked wherever they recur. So each sign asks for
more than the rules in `credentials`, which mask only the one place.
"""

import re

from .credentials import PLACEHOLDER, SECRET_LOOKING, STATE
from .signs import Sign, Signs, Words, label_before
from .text import Lazy

_PASSWORDS = (
    "*password|passwd|passphrase|passcode|*passwort|kennwort|contraseña|contrasena|senha"
    "|palavra-passe|mot de passe|mdp|wachtwoord|lösenord|adgangskode|passord|salasana|hasło|haslo"
    "|heslo|jelszó|şifre|şifrem|parola|parolam|kata sandi|mật khẩu|mi clave|la clave"
    "|clave de acceso"
)
_FOREIGN_PASSWORDS = (
    "パスワード|パスコード|パスフレーズ|暗証番号|合言葉|トークン|密码|密碼|口令|密钥|密鑰|令牌"
    "|비밀번호|패스워드|암호|пароль|паролем|токен|κωδικός|كلمة المرور|كلمة السر|סיסמה|पासवर्ड|รหัสผ่าน"
)
_KEYS = (
    "*token|*secret|*key|pass|pw|pwd|pin|otp|totp|cvv|cvc|credential|credentials|jeton|clave"
    "|session cookie|auth cookie|security answer|secret answer"
)
_CODES = (
    "otp|totp|fa code|mfa|pin is|pin code|my pin|verification code|security code|one-time"
    "|one time code|auth code"
    "|authentication code|authenticator|login code|access code|sms code|digit code|recovery code"
    "|backup code|código de verificación|codigo de verificacion|código de seguridad|un solo uso"
    "|código de verificação|code de vérification|code de sécurité|usage unique|bestätigungscode"
    "|sicherheitscode|einmalcode|verifizierungscode|tan|codice di verifica|verificatiecode"
    "|認証コード|確認コード|認証番号|ワンタイム|验证码|驗證碼|动态码|인증번호|인증 코드"
    "|код подтверждения|одноразовый код|код из смс"
)
_IS = (
    "is|was|to|es|era|será|est|c'est|ist|lautet|war|é|è|är|er|on|je|jest|adalah|là|luidt"
    "|sigue siendo"
)
_OPEN = r"""(?P<quote>\\?["'`“„«「『‘] ?)"""
_CLOSE = "\"'`”“»」』’"
_QUOTED = (
    rf"""(?:[^\n\0\\{_CLOSE}]|\\(?!["'nr])|(?<=\w)['"](?=\w)){{1,200}}"""
    rf"(?<! )(?= ?\\?[{_CLOSE}](?![A-Za-z\d]))"
)
_CHAR = r"""(?:[^\s\0"'`,;&|<>()\[\]{}\\\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]|&(?=\w++(?!=)))"""
_BARE = rf"{_CHAR}{{1,200}}(?<![.:?])(?=[.:?]*+(?!{_CHAR}))"
_VALUE = rf"{_OPEN}?(?P<v>(?(quote){_QUOTED}|{_BARE}))"
# The next thing that is said answers the question.
_ANSWERED = (
    r"[^\n\0?？]{{0,60}}+[?？]\n\0 (?:(?i:it's|it is|sure,) )?(?P<v>{})(?<!\?)\.?(?:\n\0|\Z)"
)
_ARGUMENT = r"""(?:"[^"\n\0]{0,200}+"|'[^'\n\0]{0,200}+'|[^\s\0;|&]{1,200}+)"""

_SECRET_KEY = Lazy(
    r"(?i:(?:api|access|secret|private|account|signing|encryption|master|licen[sc]e|subscription"
    r"|auth|app|deploy)[_.-]?key)\Z|(?<![A-Za-z])KEY\Z"
)
_IS_KEY = Lazy(r"(?i)(?:token|secret|key|credentials?|jeton|clave)\Z")
# A variable, a type or a path.
_CODE = Lazy(
    r"(?:\w+_|[a-z]\w*(?=[A-Z]))?(?i:pass(?:word|wd)|token|secret|key)(?:_\w+|[A-Z][a-z]\w*)?"
    r"|(?i:[a-z_]\w*(?:[?!]?\.[a-z_]\w*)+!?|[$%<~/*-].*|\./.*|await|new|async|bool(?:ean)?|bytes"
    r"|number|any|text|varchar|u?int\d*(?:array)?|[\w./-]+/[\w-]*\.\w+)"
)
# What is said of a password, as opposed to what it is.
_REMARK = Lazy(
    r"(?u)(?i)(?:in|un|on)?(?:corr[ei]|v[aá]lid|g[uü]ltig|segur|s[uû]re?$|sicher|oblig|requ[ie]"
    r"|neces"
    r"|nécess|erforder|expir|abgelaufen|caduc|falsch|faux|err[oóa]|sbagliat|scadut|vac[ií]|vide$"
    r"|leer$|débil|faible|schwach|richtig|olvid|oubli|vergessen|неверн|неправильн|ист[её]к)\w*"
    r"|(?:ge|ver)\w+(?:t|en)|\w+(?:ad[ao]|é|ée)|the|an?|it|me|you|use|be|in|that|this|what|here"
    r"|same|used|now|also|still|one|la|el|le|das|es(?:t[ae])?|out|up|off|gone|safe|true|false"
)
_CLAUSE_END = Lazy(
    r"(?u)[ \t]*(?:\Z|[\n\0,;)，。]|[.!?](?!\w)|\\n|(?:and|but|so|y|et|und|e|en|i|и|och|pero|por"
    r"|para|pour|für|for|to|if|please|bitte)\b)"
)
_LINE_END = Lazy(r"[ \t]*(?:\Z|[\n\0#]|\\n|\.(?!\w)|, \w+ \w)")
_ANSWER = Lazy(r"(?i)(?:yes|yeah|nope|sure|okay|none|done|skip|please|thanks|continue|never)\W*")
_CHANGE = Lazy(r"(?i)\b(?:(?:re)?set|changed?|updated?) (?:\w+ ){0,3}\w*password\Z")
_REFERENCE = Lazy(r"[\[$%]|[~.]?/\w+/|[A-Za-z]:[\\/]|\*\*")
_USE = Lazy(r"(?u)(?i)\b(?:use|using|with|usa|con|com|mit|avec) (?:\w{1,3} )?(?:mot de )?\S+\Z")
_TOPIC = Lazy(
    r"(?i)\w+(?:ion|ment|er|ers|y|s)|auth|hash|login|field|prompt|input|file|grant|flow|check"
    r"|change"
    r"|based|from|actual|nueva"
)
_JOINED_WORDS = Lazy(r"[A-Za-z]{3,}(?:-[A-Za-z]{3,})+")
_PHRASE_WORD = (
    r"(?!(?:the|an?|and|but|so|or|to|for|in|on|of|at|by|with|from|if|is|was|are|be|not|no|must"
    r"|should|cannot|too|it|that|when|then|please|does|has)\b)[a-z]{2,20}+(?![\w(=:-])"
)
_PORTS = Lazy(r"[\d.:/-]+(?:tcp|udp)?")
_WORD_AND_DIGITS = Lazy(r"(?!py)[A-Za-z]{4,}\d+[!#*]?")
_USER_OPTION = Lazy(r"(?<!\S)(?:-[uU]|--user(?:name)?)[ =]?\w")
_USER_AND_GROUP = Lazy(r"\b(?:docker|podman|nerdctl|compose|git|rsync|diff|sort|date|ls|cp|tar)\b")
_PORT_OR_PROJECT = Lazy(
    r"\b(?:git|mkdir|ps|psql|pg_\w+|ssh|docker(?! login)|journalctl|diff|cargo|tsc|pytest|tox|nox"
    r"|uv|virtualenv|conda)\b"
)


def is_value(value: str) -> bool:
    """Whether it is the thing itself, rather than a variable, a path or a placeholder."""
    return not PLACEHOLDER.re.fullmatch(value) and not _REFERENCE.re.match(value)


def _is_word_given(match: re.Match[str], ending: Lazy) -> bool:
    """An ordinary word is the secret only if it ends the statement, and is no remark on it."""
    value = match["v"].rstrip("!")
    return bool(
        len(value) >= 4
        and ending.re.match(match.string, match.end())
        and not ((value.isascii() and STATE.re.fullmatch(value)) or _REMARK.re.fullmatch(value))
    )


def _assigned(match: re.Match[str], cue: int) -> str:
    text, value, link = match.string, match["v"], match["link"]
    label = label_before(text, match.start())
    is_key = bool(_IS_KEY.re.search(label))
    if not is_value(value) or (label[-3:].lower() == "key" and not _SECRET_KEY.re.search(label)):
        return ""
    # "Tests pass: ...", but not "pass": "...".
    if label.lower() in ("pass", "pin", "pwd", "key", "clave") and "=" not in link:
        if label.lower() == "pin" and value.isdigit():
            return "secret" if len(value) > 3 else ""
        if not text.startswith(('"', "'", "\\"), match.start()):
            return ""
    if match["quote"] and is_key:
        given = " " not in value and not _CODE.re.fullmatch(value)
        given = given and (len(value) >= 6 or link == "=")
    elif match["quote"]:
        given = " " not in value or "password" not in value.lower()
    elif _CODE.re.fullmatch(value) or text.startswith(("(", "[", "<"), match.end()):
        given = False
    elif link == "=" and not text.startswith((",", ")"), match.end()):
        given = True
    elif SECRET_LOOKING.re.match(value) and not value.isalpha():
        given = not is_key or len(value) >= 6
    elif _JOINED_WORDS.re.fullmatch(value) and not STATE.re.fullmatch(value.rpartition("-")[2]):
        given = not _line_before(match).lower().endswith("unexpected token")
    else:
        given = (not is_key or label.isupper()) and _is_word_given(match, _LINE_END)
    return "secret" if given else ""


def _stated(match: re.Match[str], _cue: int) -> str:
    value = match["v"]
    if not is_value(value) or _CODE.re.fullmatch(value):
        return ""
    looks_it = SECRET_LOOKING.re.match(value) and not value.isalpha()
    if match["is"] in (None, "to", "on"):
        lead = {"to": _CHANGE, None: _USE}.get(match["is"])
        if not (lead and lead.re.search(_line_before(match)[-60:])) or _TOPIC.re.fullmatch(value):
            return "secret" if looks_it and not match["gap"] else ""
    return "secret" if looks_it or match["quote"] or _is_word_given(match, _CLAUSE_END) else ""


def _phrase(match: re.Match[str], cue: int) -> str:
    words = match["v"].split()
    enough = len(words) > 2 or "phrase" in match.string[cue : match.start()].lower()
    remarks = [bool(STATE.re.fullmatch(word) or _REMARK.re.fullmatch(word)) for word in words]
    return "secret" if enough and 2 * sum(remarks) < len(words) + (len(words) > 3) else ""


def _key_stated(match: re.Match[str], _cue: int) -> str:
    value = match["v"]
    given = len(value) >= 8 and SECRET_LOOKING.re.match(value) and not value.isalpha()
    return "secret" if given and is_value(value) and not _CODE.re.fullmatch(value) else ""


def _stated_abroad(match: re.Match[str], _cue: int) -> str:
    value = match["v"]
    if not is_value(value) or len(value) < 3 or _CODE.re.fullmatch(value):
        return ""
    if match["kana"]:
        return "secret"
    if match["quote"] or not (value.isalpha() or match["gap"]):
        return "secret" if match["link"] or SECRET_LOOKING.re.match(value) else ""
    if value.isascii():
        return "secret" if match["link"] and len(value) >= 4 and not value.isupper() else ""
    return "secret" if match["link"] and _is_word_given(match, _CLAUSE_END) else ""


def _argument(match: re.Match[str], _cue: int) -> str:
    return "secret" if is_value(match["v"]) and not match["v"].startswith("-") else ""


def _line_before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]


def _beside_a_user(match: re.Match[str], cue: int) -> str:
    """`-p` is as often a port, a project or a plugin. Its neighbours and its shape tell."""
    command = re.split(r"[;|&]", _line_before(match))[-1]
    is_glued = match[0][2] != " "
    given = is_glued or _USER_OPTION.re.search(command) or _WORD_AND_DIGITS.re.fullmatch(match["v"])
    other = _PORT_OR_PROJECT.re.search(command) or _PORTS.re.fullmatch(match["v"])
    return _argument(match, cue) if given and not other else ""


def _after_a_user(match: re.Match[str], cue: int) -> str:
    """`-u app:app` is a user and a group to a container, and `-u host:dir` a place."""
    is_other = _USER_AND_GROUP.re.search(_line_before(match)) or match["v"] == match["user"]
    return "" if is_other or _CODE.re.fullmatch(match["v"]) else _argument(match, cue)


def _option(programs: str, option: str) -> Sign:
    return Sign(programs, rf"(?: {_ARGUMENT}){{0,12}}? {option}{_VALUE}", _argument)


SIGNS = (
    Sign(
        f"{_PASSWORDS}|{_KEYS}",
        rf"""\d{{0,2}}(?:\\?["']|\*\*)?(?P<link> ?(?:=>|:=|[:=：](?![:=]))(?:\*\*)? ?){_VALUE}""",
        _assigned,
        label=True,
    ),
    Sign(
        "",
        r"""-(?<![^\s"'`]-)-?(?!no-|with-|ask-|show-)(?:[a-z]{1,20}+-){0,3}(?:password|passwd"""
        r"""|pass"""
        r"|passphrase|token|secret|pin|t?otp|(?:api|access|secret|license|auth)-?key)"
        rf" {_VALUE}",
        lambda match, cue: "" if _CODE.re.fullmatch(match["v"]) else _argument(match, cue),
    ),
    Sign(
        _PASSWORDS,
        rf"(?u)(?:(?P<gap>(?: (?:for|of|de|del|du|do|da|di|für|von|des|para|pour|voor|actual|actuel"
        rf"|temporal|nueva)(?: [^\s\0,;]{{1,40}}+){{0,4}}?)?) (?P<is>{_IS})(?: now| ahora| jetzt)?"
        rf" ?:?)? {_VALUE}",
        _stated,
    ),
    Sign(
        "password|passphrase|pass phrase|seed phrase|recovery phrase",
        rf"(?: is:?|:) (?P<v>{_PHRASE_WORD}(?: {_PHRASE_WORD}){{1,23}})",
        _phrase,
    ),
    Sign("*token|secret|api key|jeton|clave", rf"(?: (?:{_IS}))?:? {_VALUE}", _key_stated),
    Sign(
        _FOREIGN_PASSWORDS,
        r"(?P<gap>(?: (?:от|для|к)(?: \S{1,30}){1,3}?)?)(?P<link> ?(?:[はがを는은]"
        r"|[设改]?[置]?[是为為成]"
        rf"|[:：=—–]|- |это|هي|הוא|है|คือ|είναι)[、:：]?)? ?{_OPEN}?"
        rf"(?P<v>(?(quote){_QUOTED}|(?:"
        r"(?P<kana>(?<=[:：])[ぁ-ー]{3,30}?(?=です|[\s。]|\Z)|[ぁ-ー]{3,30}?(?=です))"
        rf"|(?=[!-~])(?:(?=[!-~]){_CHAR})+(?<![.:?])|{_BARE})))",
        _stated_abroad,
    ),
    Sign(
        _CODES,
        r"""(?u)(?:[^\d\n\0.;,(_\[-]{0,30}?)(?<![A-Za-z#=])(?P<v>\d{3}[ -]\d{3}|\d{4,8})"""
        r"(?![A-Za-z\d]|[.:/-]\d| ?(?:ms|seconds)\b)",
        "secret",
    ),
    Sign("enter code|enter the code|your code", r":? (?P<v>\d{4,8})(?!\w|[.-]\d)", "secret"),
    Sign(
        "send auth|run auth|sent auth",
        rf"(?<=AUTH) {_VALUE}",
        lambda match, cue: (
            ""
            if _TOPIC.re.fullmatch(match["v"]) or _REMARK.re.fullmatch(match["v"])
            else _argument(match, cue)
        ),
    ),
    Sign(
        "the code|my code|el código|le code|der code|o código",
        rf"(?u)(?: [^\W\d]+){{0,4}}? (?:{_IS}):? (?P<v>\d{{6}})(?!\w|[.-]\d)",
        "secret",
    ),
    Sign(
        "is your|is my|es tu|es su|est votre|ist ihr|ist dein",
        r"(?<![\w.-])(?P<v>\d{6}) ",
        "secret",
        before=True,
    ),
    Sign(
        f"{_PASSWORDS}|{_FOREIGN_PASSWORDS}",
        _ANSWERED.format(r"[!-~]{4,64}?"),
        lambda match, cue: "" if _ANSWER.re.fullmatch(match["v"]) else _argument(match, cue),
    ),
    Sign(_CODES, _ANSWERED.format(r"\d{4,8}"), "secret"),
    Sign(
        "auth",
        r"(?<=AUTH) (?:(?!PLAIN|LOGIN)[\w-]{1,40} (?=[^\s\0]++(?:\Z|[\n\0])))??"
        rf"""{_VALUE}(?=\Z|[\n\0\\"'`;]| [|&]|(?<=\d)[ ,.])""",
        lambda match, cue: _argument(match, cue) if _is_auth_argument(match["v"]) else "",
    ),
    Sign("bearer", rf" {_VALUE}", _key_stated),
    Sign("identified by|with password|requirepass", rf"(?:(?<=pass)|(?= ')) {_VALUE}", _argument),
    _option("mysql|mysqldump|mysqladmin|mariadb", "-p"),
    _option("sshpass|login|mongo|mongosh|mongodump|mongorestore", "-p ?"),
    _option("redis-cli|valkey-cli", "-a "),
    _option("zip|unzip|sqlcmd|mosquitto_pub|mosquitto_sub", "-P "),
    _option("ldapsearch|ldapmodify", "-w "),
    _option("curl", r"""(?:-u ?|--user[ =])["']?[^\s\0:]{0,80}:"""),
    _option("rar|unrar", "-h?p"),
    Sign(
        "sqlplus|sqlcl|sqlldr|expdp|impdp|rman|dgmgrl",
        r"""(?: -\w{1,20}| target){0,4} (?:userid=)?["']?\w{1,40}/(?P<v>[^\s\0"'`@/;)\\]{1,200})""",
        _argument,
    ),
    # Glued to its value, it must not read like another option, such as `-print` or `-pthread`.
    Sign(
        "",
        rf"""-p(?<= -p)(?: |(?=["']?(?:[A-Z][a-z]{{3}}|[A-Za-z]{{4,30}}\d))){_VALUE}""",
        _beside_a_user,
    ),
    Sign(
        "",
        r"""-(?<=[ -]-)(?:[uU] ?|(?:user|auth|creds|credentials|login|proxy-user)[ =])["']?"""
        rf"(?P<user>[A-Za-z][\w.@\\-]{{0,60}}+)[%:](?!\d{{1,5}}\b){_VALUE}",
        _after_a_user,
    ),
    Sign(
        "echo|printf",
        rf"""(?: -n)? {_VALUE}["']? ?\| ?(?:sudo -S|[^|\n\0]{{0,80}}--(?:password-stdin"""
        r"""|with-token))""",
        _argument,
    ),
    Sign(
        "",
        r"://[^\s\0/:@]{0,80}+:(?P<v>[^\s\0/]{1,200})@",
        _argument,
    ),
)


def _is_auth_argument(value: str) -> bool:
    return not (value.isupper() and value.isalpha()) and not STATE.re.fullmatch(value)


find = Signs(SIGNS).find


def mask_given(text: str) -> str:
    """Mask each secret where it is given."""
    pieces: list[str] = []
    copied = 0
    for _, start, end in find(Words(text)):
        if start >= copied:
            pieces += (text[copied:start], "[secret]")
            copied = end
    return "".join(pieces) + text[copied:]
