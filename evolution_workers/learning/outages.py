"""Failures that no workflow could have avoided. Code keeps them out, whatever a model says."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from ..contracts.outcome import Entry
from ..safety import error_line

_CALL_FIELDS = ("tool", "arguments", "command", "path", "written")
_SERVICE = r"(?:service|server|upstream|provider|api|gateway|backend|database|host|network|site)"
_OUTAGE = re.compile(
    "|".join(
        (
            # Servers and networks
            r"\b(?:http|status|code|error|answered|returned|responded with)\W{0,3}"
            r"(?:50[0234]|52\d|429)\b(?![.,]\d| (?:rows|items|records|results))",
            r"\b(?:service (?:temporarily )?unavailable|temporarily unavailable|bad gateway)",
            r"\b(?:gateway time-?out|internal server error|overloaded|outages?\b)",
            rf"\b{_SERVICE}s? (?:(?:is|was|were|went|became|has been) )?"
            r"(?:down|unavailable|unreachable|offline|dropped|not responding|timed out)\b",
            r"\b(?:down|offline|closed) for maintenance|\b(?:under|scheduled) maintenance",
            r"\bconnection (?:was )?(?:refused|reset|aborted|closed|dropped|lost|timed out)",
            r"\b(?:network|connection|dns) ?(?:error|failure)|\bno route to host|\bbroken pipe",
            r"\b(?:could not|couldn't|failed to|unable to|cannot) (?:connect|resolve host)",
            r"\bname or service not known|\bfailure in name resolution|\bsocket hang up",
            r"\be(?:connrefused|connreset|timedout|notfound|hostunreach|netunreach|ai_again)\b",
            r"\b(?:read|connect|request|api) ?time(?:d )?out(?! because| since)",
            r"\bno space left on device",
            # Proxies
            r"\bupstream (?:connect error|request timeout|prematurely closed)",
            r"\bno (?:(?:healthy|live) (?:upstream|backend)|endpoints available)",
            r"\btls handshake timeout",
            r"\b(?:control plane|cluster|endpoint|registry) (?:is )?(?:unavailable|unreachable)",
            # Rate limits
            r"\brate[ _-]?limit(?:s|ed|_?error|_?exceeded)?\b(?![./-]\w| must| should| is req)",
            r"\btoo many requests|\bthrottl(?:ed|ing)",
            r"\bquota (?:exceeded|exhausted)|\bresource[ _]exhausted|\binsufficient_quota",
            r"服务(?:器)?(?:暂时)?(?:不可用|宕机|繁忙|维护)|网络(?:错误|异常|中断|故障)|限流",
            r"连接(?:超时|被拒绝|失败|中断)|请求(?:过于|太)频繁",
        )
    )
)
_MISSING_PROGRAM = re.compile(
    r"\bcommand not found|\bexecutable (?:file )?not found|\bexit (?:code|status):? 127\b"
    r"|\bnot recognized as (?:an internal or external command|the name of a cmdlet)"
    r"|\b(?:is not|isn't) installed|^(?:\S*/)?(?:ba|z|da)?sh: .{1,80}: not found"
    r"|\bspawn \S{1,80} enoent|\bfailed in sandbox|(?:未找到|找不到)命令"
    r"|^(?:make(?:\[\d+\])?|(?:\S*/)?env): [^\s/]{1,80}: no such file|^make.*\] error 127\b"
    r"|^\S*(?:python[\d.]*|\[path\]): no module named",
    re.MULTILINE,
)
# A test or a compiler speaks about the code, in whatever words the code uses.
_ABOUT_THE_CODE = re.compile(
    r"^\W{0,4}(?:e +)?(?:assert(?:ion ?(?:error|failed(?:error)?))?\b|expect(?:ed\b|\()|fail\) "
    r"|fail(?:ed)?:? +\S*(?:test|spec)|(?:syntax|name|attribute|reference|import)error\b)"
    r"|\berror(?: ts\d+|\[e\d+\]):",
    re.MULTILINE,
)


@lru_cache(maxsize=4096)
def is_outage(text: str) -> bool:
    """An outage, a rate limit or a missing program."""
    lower = text.lower()
    external = _OUTAGE.search(lower) or _MISSING_PROGRAM.search(lower)
    return bool(external) and not _ABOUT_THE_CODE.search(lower)


def passing_errors(transcript: Sequence[Entry]) -> set[str]:
    """The lines of errors that a mere repeat of the call got past: outages, however worded."""
    acts = [e for e in transcript if e.role != "assistant" and not e.command.startswith("sleep ")]
    return {
        error_line(failed.text)
        for failed, retry in pairwise(acts)
        if (failed.status, retry.status) == ("failed", "succeeded")
        # Where no value was kept, nothing shows that the retry was the same.
        and (failed.command or any(value is not None for value in failed.arguments.values()))
        and all(getattr(failed, name) == getattr(retry, name) for name in _CALL_FIELDS)
    }


def is_missing_program(text: str) -> bool:
    """The one kind of outage for which a substitute that works is a fix."""
    return is_outage(text) and _MISSING_PROGRAM.search(text.lower()) is not None
