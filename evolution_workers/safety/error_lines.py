"""Reduce a tool's error output to the one line that says what went wrong."""

import json
from contextlib import suppress
from hashlib import blake2b

from ..contracts import limits
from .redaction import redact
from .text import Lazy, cut, settle, visible
from .values import mask_values

_MESSAGE_FIELDS = ("message", "msg", "error_description", "detail", "error", "errors", "stderr")
_OUTPUT_FIELDS = ("reason", "title", "output", "content", "text", "stdout", "code")
_WRAPPER = Lazy(
    r"(?i)</?(?:[a-z_-]{0,20}(?:error|stderr|stdout|output|result|response)|html|head|title|body"
    r"|h1|p|pre|center)>|(?:^|, )std(?:err|out): "
    r"|^[^\n]{0,200} with execution error: [^\n,]{0,80}, (?=exit code)"
)
# The box that Terraform, Rich and others draw around an error.
_FRAME = Lazy(r"(?m)^[ \t]*+[─-╿][─-╿ \t]*+|(?<![─-╿ ])[─-╿ ]++$")
_EMBEDDED_JSON = Lazy(
    r"""["'](?:message|msg|detail)["']: ?(["'])((?:\\.|(?!\1)[^\\]){1,1000}+)\1"""
)
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = Lazy(r"[A-Za-z_][\w.]*+(?::|$)")
# From the most telling kind of line to the least; within a kind, the first line wins.
_RANKS = (
    Lazy(
        r"(?i)^(?:E {2,}|\[|Uncaught |Caused by: )?[\w.$]*(?:error|exception)(?: \[\w+\])?: \S"
        r"|\b(?:error|fatal|panic)(?: ?\[?[a-z]{0,3}\d{3,5}\]?)?: +\S|^E {2,}\S|panicked at"
    ),
    Lazy(
        r"(?i)not found|no such|no matches|denied|not permitted|not allowed|cannot|can't|could not"
        r"|couldn't|unable to|invalid|missing|required|refused|timed out|unknown|unrecognized"
        r"|does not|already|conflict|rejected|exceeded|unexpected|must |找不到|不存在"
        r"|无法|拒绝|无效"
    ),
    Lazy(r"(?i)error|err!|fail|fatal|exception|abort|错误|失败|异常"),
)
_BARE = Lazy(
    r"(?i)\W*+(?:(?:error|fatal|failed|output)\W*+)?(?:(?:(?:the )?(?:command|process|script) )?"
    r"(?:failed with |finished with )?exit(?:ed)?(?: with)?[ _]?(?:code|status)?\W{0,3}\d+\W*+)?"
)
_ASIDE = Lazy(
    r"(?i)\W{0,3}(?:npm )?(?:warn(?:ing)?|hint|note|info|debug|usage|wall time|chunk id)\b"
    r"|at \S+ \(|File \"|Traceback \(|.{0,200}(?:the following \w+|with execution error.*):?$"
    # A warning after its place, its time or its process.
    r"|(?:(?!error|fatal)\S{1,200}+ ){0,3}(?:\w{0,40}warning:|\[warn(?:ing)?\]"
    r"|(?-i:WARN(?:ING)?)\b)"
)
# What a shell prints while it starts, before the command has run at all.
_START_UP = Lazy(
    r"(?:-?\w{1,8}: )?\S{0,200}?(?:\.(?:bash|zsh|ksh|csh)(?:rc|env|_profile|_login)|\.z?profile"
    r"|/etc/(?:profile|zshrc)|config\.fish|\.oh-my-zsh|(?:shellenv|brew|nvm|conda|asdf|sdkman-init)"
    r"\.sh)[^\s:]{0,200}+:(?: line )?\w{0,40}+:|(?:tput|stty|mesg|direnv|compinit|compdef|manpath):"
    r"|.{0,80}(?:setlocale|no job control|terminal process group|cannot rehash|cannot be preloaded"
    r"|TERM environment variable|from LD_PRELOAD)"
)
_LINE_CHARS = 5 * limits.ERROR_CHARS
_REMEMBERED = 2048
# Keyed by digest, so that no unredacted text outlives its call.
_known: dict[bytes, str] = {}


def error_line(text: str) -> str:
    """The most telling line of an error, redacted and with its values masked. Idempotent."""
    key = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
    line = _known.get(key)
    if line is None:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        line = _known[key] = settle(_reduce, text)
    return line


def telling_line(text: str) -> str:
    """The line that `error_line` would choose, as it stands."""
    return " ".join(_most_telling(_unwrap(text)).split())


def _reduce(text: str) -> str:
    line = telling_line(text)
    if len(line) > _LINE_CHARS:
        line = cut(redact(line), _LINE_CHARS)
    return cut(mask_values(line), limits.ERROR_CHARS)


def _unwrap(text: str) -> str:
    text = visible(text).strip()
    if text.startswith(("{", "[{", '["', '"')):
        with suppress(ValueError, RecursionError):
            text = visible(_message(json.loads(text))) or text
    if not text.isascii():
        text = _FRAME.re.sub("", text).strip()
    return _WRAPPER.re.sub("\n", text) if "<" in text or "std" in text else text


def _message(value: object) -> str:
    if isinstance(value, list):
        return next(filter(None, map(_message, value)), "")
    if isinstance(value, dict):
        fields = {key.lower(): field for key, field in value.items()}
        return _message([fields.get(name) for name in _MESSAGE_FIELDS + _OUTPUT_FIELDS])
    return value.strip() if isinstance(value, str) else ""


def _most_telling(text: str) -> str:
    line = _choose(text) if "\n" in text else text
    if "{" in line and (embedded := _EMBEDDED_JSON.re.search(line, line.index("{"))):
        return line[: line.index("{")] + embedded[2].replace('\\"', '"')
    return line


def _choose(text: str) -> str:
    if _TRACEBACK in text:
        for line in text.rpartition(_TRACEBACK)[2].split("\n")[1:]:
            if _EXCEPTION.re.match(line):
                return line
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    said = [line for line in lines if not (_BARE.re.fullmatch(line) or _START_UP.re.match(line))]
    telling = [line for line in said if not _ASIDE.re.match(line)]
    for rank in _RANKS:
        for line in telling:
            if rank.re.search(line, 0, _LINE_CHARS):
                return line
    # Among several lines that name no error, any one would be mere tool output.
    exits = [line for line in lines if "exit" in line.lower() and _BARE.re.fullmatch(line)]
    return ((exits if len(telling) > 1 else []) or telling or said or exits or lines or [""])[0]
