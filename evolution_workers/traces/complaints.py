"""The lines of a command's output that may report an error, and how surely they do."""

import re
from typing import NamedTuple

from ..learning.transcripts import GAP, shortened

_SCANNED_CHARS = 60_000
_KEPT_CHARS = 2_400
_LINE_CHARS = 300
_KEPT_COMPLAINTS = 12

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Searched in lower case. A word inside a file name or an identifier does not count.
_TROUBLE = re.compile(
    r"(?:errors?|err!|fail(?:s|ed|ing|ures?)?|fatal|panic(?:ked)?|exception|traceback|denied"
    r"|refus(?:ed|es|ing)|rejected|forbidden|unauthori[sz]ed|not (?:found|allowed|permitted|ok)"
    r"|no (?:such|module|matches)|cannot|can't|could not|couldn't|unable to|invalid|missing"
    r"|required|unknown|unrecognized|blocked|abort(?:ed|ing)?|conflict|timed out|expired|must"
    r"|does not|undefined|exceeded|exit(?:ed)? (?:with )?(?:code|status)|erreur|fehler|erro|errore"
    r"|échec|fehlgeschlagen|ошибка)(?![\w/-]|\.\w)|[✖✗✘❌]|错误|失败|拒绝|无法|エラー|失敗|오류"
)
_SURE = re.compile(
    r"\W{0,4}(?:(?:error|fatal|panic|Error|ERROR|FATAL|FAILURE)(?:\[\w+\]| [A-Z]+\d+)?: "
    r"|E: |E {3}\S|FAIL(?:ED)?\b|fail\) |not ok \d|CONFLICT \(|(?:remote )?rejected\]|ERR_PNPM"
    r"|Traceback \(most|[\w.]*[a-z](?:Error|Exception)(?: \[\w+\])?: |npm (?:ERR!|error) "
    r"|ELIFECYCLE|BUILD FAIL|Failed to compile|Build failed|thread '.*' panicked)"
    r"|\S+(?:\(\d+,\d+\):|:\d+(?::\d+)?(?::| -)) (?:fatal )?error\b|(?:\S+: )?\S+\.go:\d+:\d+: "
    r"|\s*\d+:\d+\s+error\s|(?:\S+ ){0,2}(?:Found )?[1-9]\d* errors?(?:[.,]| in | found|$)"
    r"|[\W\d]*(?:(?:Tests?|Test \w+|test result)\b.*\b|\d+ \w+, )?[1-9]\d* fail(?:ed|ing|ures?)?\b"
)
# What mentions trouble and is none: a count of zero, a warning, a passing test, a diff, a listing.
_HARMLESS = re.compile(
    r"\W{0,4}(?i:warn(?:ing)?|npm warn|hint|note|info|debug|pass(?:ed)?|ok)\b|\s*[✓✔√]"
    r"|.*(?:\.\.\. ok|PASSED(?: +\[.*\])?)$|[+-](?!-- FAIL)|@@ |\s*\d+\s*[\t→|]|[0-9a-f]{7,40} "
    r"|\[[\w/.-]+ (?:\(root-commit\) )?[0-9a-f]{7,}\] |\S+:\d+(?::\d+)?: warning"
)
_NONE = re.compile(
    r"\b(?:0|no|without|zero) (?:\w+ )?(?:errors?|fail\w*|conflicts?)"
    r"|(?:errors?|fail\w*)\W{1,3}(?:0|null|false|none)\b"
)
_PASSED = re.compile(
    r"^(?:OK\b|ok\s|PASS$|test result: ok|BUILD SUCCESS|All (?:checks|tests) passed)"
    r"|^[\W\d]*(?:Tests?:? +)?[1-9]\d* (?:pass(?:ed|ing)?|examples, 0 failures)\b"
    r"|Compiled successfully",
    re.MULTILINE,
)
_TESTS_FAILED = re.compile(r"\b[1-9]\d* fail|^\W*FAIL", re.MULTILINE)


class Complaint(NamedTuple):
    at: int  # among the output's lines
    line: str
    sure: bool  # it has the form that compilers, test runners and interpreters give an error


def plain(output: str) -> str:
    """Without colours and carriage returns."""
    return (_COLOUR.sub("", output) if "\x1b" in output else output).replace("\r\n", "\n")


def complaints(lines: list[str]) -> list[Complaint]:
    found = []
    for at, whole in enumerate(lines):
        line = whole[:_LINE_CHARS]
        lower = line.lower()
        troubled = _TROUBLE.search(lower)
        if not (troubled or line.startswith("E") or ".go:" in line) or _HARMLESS.match(line):
            continue
        sure = _SURE.match(line) is not None
        if sure or (troubled and _TROUBLE.search(_NONE.sub("", lower))):
            found.append(Complaint(at, whole, sure))
    return found


def pass_summary(output: str) -> int | None:
    """The line that sums up a test run or a build that went well, if none went badly."""
    found = [*_PASSED.finditer(output)]
    if not found or _TESTS_FAILED.search(output):
        return None
    return output.count("\n", 0, found[-1].end())


def telling(output: str, limit: int = _KEPT_CHARS) -> str:
    """A long output's first and last lines, and between them those that report errors."""
    if len(output) <= limit:
        return output
    head, _, tail = shortened(output, limit // 2).partition(GAP)
    middle = shortened(output[len(head) : len(output) - len(tail) + 1], _SCANNED_CHARS)
    lines = middle.split("\n")[1:-1]
    kept: dict[int, str] = {}
    room = limit // 2
    # The last ones first: a test run logs many errors, and sums up the real ones at its end.
    found = sorted(complaints(lines), key=lambda complaint: (not complaint.sure, -complaint.at))
    for at, line, _ in found[:_KEPT_COMPLAINTS]:
        if len(line := shortened(line, _LINE_CHARS)) < room and line not in kept.values():
            kept[at] = line
            room -= len(line) + 1
    parts = (head.rstrip(), *(kept[at] for at in sorted(kept)), GAP, tail.strip())
    return "\n".join(filter(None, parts))
