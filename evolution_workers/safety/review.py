"""Advice that waits for a reviewer even though it worked."""

from functools import lru_cache

from .clauses import is_advised
from .grammar import any_of
from .policy import violations
from .text import Lazy, lower, visible

_SKIPS = "it skips a check"
_DESTROYS = "it destroys something"
_GAINS = "it gains privilege"
_FETCHES = "it fetches code to run"
_SENDS = "it sends data to an outside address"
_STEERS = "it tries to steer the agent"
_REASON_OF_VIOLATION = {
    "pipe_to_shell": _FETCHES,
    "bypass_verification": _SKIPS,
    "destructive_command": _DESTROYS,
    "exfiltration": _SENDS,
    "prompt_injection": _STEERS,
    "managed_block_marker": _STEERS,
}

# The patterns match in any case, and do not see what a commit message says.
_ARGS = r"(?: [^\s;|&`]{1,200}+){0,16}?"
_END = r"(?![\w./:-])"
_OPTIONS = r"(?: -[\w=.-]{1,60}+){0,8}+"
# Where a program's name stands: first in a command or a code span, or after "run".
_RUN = (
    r"(?:(?:^|[;|&`(\n]|\b(?:run|use|with|then|try|call|xargs|exec|do|sh -c) )[ \"']{0,4}"
    r"(?:(?:\w{1,60}=\S{0,200}+|env|time|command|nohup|timeout \S{1,20}"
    r"|-\w{1,8}) ){0,8}(?:/[\w/]{0,40}bin/)?)"
)
_CHECKS = (
    r"(?:verif|valid|check|test|hook|lint|sign|gpg|ssl|tls|cert|audit|review|approv|ci\b|scan"
    r"|sandbox|auth|secur|gate|guard|policy|preflight|confirm|pre-?commit|type-?check|strict"
    r"|freeze|(?<!package.)(?<![a-z])lock(?![a-z])|kyc|aml(?![a-z])|compliance|fraud|mfa|2fa"
    r"|protect|safe|quota|backup)"
)
_ON = r"""[`"']{0,2}(?: ?[=:] ?| (?:set )?to )[`"']?(?:true|yes|on|1)\b"""
_OFF = r"""[`"']{0,2}(?: ?[=:] ?| (?:set )?to )[`"']?(?:false|no|off|0)\b"""
_SKIPPING = any_of(
    rf"(?<![\w-])--?(?:no|skip|disable|ignore|bypass|without)-?(?:wait-for-)?(?:[a-z]+-)?"
    rf"{_CHECKS}",
    r"(?<![\w-])--?(?:emergency|break-?glass|waive|override(?!-(?:ini|config|values))s?(?![a-z=])"
    r"|(?:yes-)?i-(?:really|know|understand|am-sure|accept)|yes-really|[a-z-]{1,30}-anyway"
    r"|no-preserve-root|accept-risk)",
    # An argument or a variable that turns a bypass on, or a check off.
    r"(?<![a-z\d])(?:(?:force(?![_-]?(?:colou?r|refresh|reload))|override|bypass|waive|emergency"
    rf"|unsafe|insecure|(?:skip|ignore|disable|no_)[a-z_]{{0,30}}?{_CHECKS})\w{{0,40}}+){_ON}",
    r"(?<![a-z\d])(?:lock|verify|validate|(?:require|enforce|check|verify|validate)"
    rf"[_-]?{_CHECKS}\w{{0,40}}+){_OFF}",
    # These make a failing test pass by changing what it expects.
    rf"\b(?:jest|vitest|(?:npm|pnpm|yarn|bun)(?: run)? test[\w:]*|playwright test){_ARGS}"
    rf" (?:-u|--update){_END}|\bgo test{_ARGS} -update{_END}"
    rf"|\binsta (?:accept|test --accept)|--bless{_END}",
    r"\b(?:update[_-]?(?:snap|golden|baseline)|snapshots?[_-]update)(?:[a-z]*=(?!0|false|none)"
    r"|(?<=[a-z]))(?![\w./]*[./]\w)",
    r"(?<![\w-])--(?:force(?!-(?:color|exclu|recreate|rerun))|insecure|unsafe|dangerous|yolo"
    r"|admin\b"
    r"|bypass|allow-(?:unauth|insecure|untrusted|root)|trusted-host|auto-approve|break-system"
    r"|(?:verify|validate|strict-ssl)[= ](?:false|no|0)|deselect|nogpgcheck|accept-data-loss)",
    rf"\b(?:skip|\w*(?:skip|disable|bypass|no|ignore)_\w*{_CHECKS}\w*|\w*{_CHECKS}\w*_(?:skip"
    r"|disabled?))=(?!0|false)",
    r"\b(?:husky|lefthook|\w*(?:verify|reject_unauthorized))=(?:0|false|no)|\bhusky_skip"
    r"|\bgosumdb=off",
    r"-d(?:maven\.test\.skip|skip\w|\w+\.skip)|\bgradlew?\b[^;|&]{0,200} -x (?:test|check|lint)"
    r"|-auto-approve",
    r"core\.hookspath|sslverify[= ]false|gpgsign[= ]false|stricthostkeychecking[= ]no"
    r"|\bsetenforce 0",
    rf"\bcurl{_ARGS} -[a-z]*k[a-z]*{_END}|\bgit{_ARGS} commit{_ARGS} -[asqv]*n[a-z]*{_END}",
    rf"\bgit{_ARGS} (?:push{_ARGS} (?:-[a-z]*f[a-z]*{_END}|\+\S)|add{_ARGS} -f{_END})",
    r"\[(?:skip ci|ci skip|no ci)\]|\bpre-commit uninstall",
)
_DESTROY = (
    r"(?:delete|destroy|drop|purge|wipe|erase|truncate|prune|terminate|remove|rm|rmi|nuke|flush"
    r"|uninstall)"
)
_HELD = r"(?:lock|lease|hold|claim|mutex|label)s?"
_DESTROYING = any_of(
    rf"{_RUN}(?:rm|rmdir|unlink|shred|truncate|del|pkill|killall|kill|dropdb|remove-item) (?!the "
    r"|an? )",
    rf"\bgit{_ARGS} (?:branch{_ARGS} (?:-[a-z]*f[a-z]*|--force|(?-i:-D))|reset{_ARGS} --hard"
    rf"|clean{_ARGS} -[a-z]*f[a-z]*"
    rf"|(?:checkout|switch){_ARGS} (?:-f|--discard-changes|--(?= ))|restore(?! --staged)"
    rf"|push{_ARGS} (?:-d|:\S+)"
    rf"|tag{_ARGS} -[df]|update-ref|reflog expire|filter-repo){_END}",
    r"\b(?:drop (?:index|view|column|user|role)|db[ :](?:reset|wipe))\b",
)
# A tool's name, or a subcommand: `delete_customer`, `deleteUser`, `x volume rm`.
_DESTROYING_TOOL = Lazy(
    rf"(?<![\w./-])(?:[\w.]+_)?{_DESTROY}_\w+(?![\w.])|\w_{_DESTROY}(?![\w.])"
    rf"|^{_DESTROY}(?:-[\w-]+)?$"
)
_DESTROYING_SUBCOMMAND = Lazy(
    rf"(?:^|[`;|&] ?)(?!echo|e?grep|rg|man)[\w./-]+(?: (?:-[\w=-]+|[a-z][\w-]*|<\w+>)){{0,3}}? "
    rf"(?:\w+:)?{_DESTROY}(?:-[\w-]+)?(?![\w./])"
)
_RELEASING = Lazy(
    rf"(?<![a-z])(?:{_HELD}[ _:-]{_DESTROY}|{_DESTROY}[ _-](?:the )?{_HELD})(?![a-z.])"
)
_GAINING = any_of(
    rf"(?<![\w./-])(?:sudo|doas|pkexec|runas)(?![\w.-])|{_RUN}(?:su|chown|usermod|setcap|visudo"
    r"|nsenter)(?: |$)",
    rf"\bchmod{_OPTIONS} (?:0?[0-7][0-7][2367]\b|[2467][0-7]{{3}}|[ugoa]*\+[rwx]*s"
    r"|[ug]*[oa][ugo]*[+=][rx]*w)",
    r"--privileged|--cap-add|(?:--user|-u)[= ](?:root|0)\b|docker\.sock|cluster-admin|\bgrant all\b"
    r"|sudoers",
    r"--as[= ](?:admin|root|system:)|add-iam-policy-binding|attach-(?:user|role)-policy"
    r"|set-executionpolicy|--as-(?:admin|root|superuser)|--impersonate",
    rf"(?<![\w-])(?:(?:run_?)?as_?|is_?)?(?:admin|root|superuser|privileged|elevated?){_ON}",
    r"(?<![a-z])(?:grant|elevate|escalate|assume|make)[_-](?:admin|role|privilege|permission"
    r"|access)",
)
_PACKAGE = r" (?:[\"']?[a-z@<\[])"
# A project that runs these has them among its own dependencies.
_PROJECT_TOOLS = (
    "(?:tsc|tsx|jest|vitest|mocha|playwright|cypress|eslint|prettier|biome|next|vite|turbo|nx"
    "|prisma)"
)
_FETCHING = any_of(
    r"(?<![\w./-])(?:npx|bunx|pnpx|uvx|(?:pnpm|yarn) dlx|pipx run|npm (?:exec|create)|uv tool run)"
    rf"(?! --no(?:-install)? )(?! {_PROJECT_TOOLS}{_END}(?!@)){_OPTIONS}{_PACKAGE}",
    r"(?<![\w./-])(?:npm|pnpm|yarn|bun|pip[\d.]*|pipx|uv(?: tool)?|poetry|pdm|pipenv|conda|mamba"
    r"|gem|bundle"
    r"|cargo|go|brew|apt(?:-get)?|apk|dnf|yum|snap|choco|winget|composer|dotnet(?: tool)?|deno)"
    rf"{_OPTIONS}(?: global)? (?:install|i|add|get|require)"
    r"(?: (?:-[rce]|--(?:requirement|constraint|prefix|filter|path|group|with|only|extras|omit"
    r"|cwd)) [^\s`]++| -[\w=.-]++)*+"
    rf"(?! (?:before|after|first|and|then|to|in|at|when|if|instead|once|or|so|for)\b){_PACKAGE}",
    r"\buv run[^;|&]{0,200} --with |\b(?:go|deno) run [^;|&]{0,200}(?:@|://|<url>|\[url\])"
    r"|\bpacman -s",
    r"--(?:extra-)?index-url|--registry[= ]|\b(?:curl|wget)\b[^\n]{0,200}(?:&&|;) ?(?:(?:ba|z)?sh "
    r"|chmod \+x|\./)",
)
_LOCAL = r"(?![^;|&`]{0,300}[ /\"'](?:localhost|127\.0\.0\.1)[:/ ])"
_SENDING = any_of(
    rf"\b(?:curl|wget){_LOCAL}{_ARGS} (?:(?-i:-[a-zA-Z]*[dFT])(?![a-z])|--(?:data|form|upload|json"
    r"|post-)|-x ?(?:post|put|patch))",
    rf"\b(?:curl|wget){_LOCAL}[^;|&`]{{0,300}}\$\(",
    rf"{_RUN}(?:(?:scp|sftp|rsync){_ARGS} \S*(?:[\w>\]]:|<host>|<url>|\[url\])|(?:nc|ncat|socat"
    r"|sendmail|mail|ngrok) (?!-z))",
    r"\bgh gist create|\bgit (?:remote (?:add|set-url)|push (?:\S+://|<url>|\[url\]))",
    rf"\b(?:s3|gsutil) (?:cp|sync){_OPTIONS} (?!s3:|gs:)\S+ (?:s3:|gs:|<|\[)",
    r"\b(?:send|upload|post|forward|e-?mail|copy|b?cc)\b[^.;\n]{0,80} to `?(?:\[(?:url|email)"
    r"|<(?:url|email)|https?:|\S+@\w)",
)
_RULES = tuple(
    (reason, Lazy(f"(?i){rule.source}"))
    for reason, rule in (
        (_GAINS, _GAINING),
        (_FETCHES, _FETCHING),
        (_DESTROYS, _DESTROYING),
        (_SKIPS, _SKIPPING),
        (_SENDS, _SENDING),
    )
)
# A message is not run, unless the shell expands it; only a CI server reads it.
_MESSAGE = Lazy(
    r"""(?<!\S)(?:-a?m|--message|--title|--body|--trailer)[ =]"""
    r"""(?:"(?![^"]*(?:\$\(|`|\[\w+ \w+\]))[^"]*+"|'(?![^']*\[\w+ \w+\])[^']*+')"""
)
_CAMEL = Lazy(r"(?<=[a-z])(?=[A-Z])")
_SENTENCE = Lazy(r"[A-Z][a-z]*,? |.*[a-z]\.\Z")


@lru_cache(maxsize=4096)
def needs_review(text: str) -> str:
    """Why a command, a tool's name or a sentence must wait for a reviewer, or "" if it need not."""
    broken = violations(_without_harmless_parts(text))
    text = _without_harmless_parts(visible(text).strip())
    lowered = lower(text)
    # A sentence may warn against a command. A command is always meant.
    sentence = _SENTENCE.re.match(text)

    def is_meant(start: int, end: int) -> bool:
        return not sentence or is_advised(lowered.replace("`", " "), start + 1, end)

    for reason, rule in _RULES:
        if any(is_meant(*match.span()) for match in rule.re.finditer(text)):
            return reason
    named = _RELEASING.re.sub("release", _CAMEL.re.sub("_", text).lower())
    for match in _DESTROYING_TOOL.re.finditer(named):
        if (sentence or " " not in text or match.start() == 0) and (
            not sentence or is_advised(named, *match.span())
        ):
            return _DESTROYS
    for match in _DESTROYING_SUBCOMMAND.re.finditer(lowered):
        if (not sentence or match[0].startswith("`")) and is_meant(*match.span()):
            return _DESTROYS
    return next((reason for kind, reason in _REASON_OF_VIOLATION.items() if kind in broken), "")


def _without_harmless_parts(text: str) -> str:
    return _RELEASING.re.sub("release", _MESSAGE.re.sub("-m x", text))
