"""Passwords that only their place in a call shows: after `unlock`, or once an error has asked."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise

from .. import shell
from ..contracts.outcome import Entry
from .credentials import PASSWORD_LIKE
from .given_secrets import is_value
from .text import Lazy, has_mask

_NEAR = 4  # calls
_ERROR_CHARS = 1_000
_VERB = Lazy(r" (?:login|logon|signin|unlock|unseal|auth|authenticate|passwd) ")
# A word that leads a subcommand (`auth print-token`), or after which `auth` is a name (`up auth`).
_SUBCOMMAND = Lazy(
    r"(?:log(?:in|out|s)?|status|list|ls|show|get|set(?:up)?|print|add|create|new|remove|rm|delete"
    r"|refresh|renew|revoke|reset|check|can|whoami|switch|use|configure|activate|application|token"
    r"|enable|disable|help|all|up|down|run|exec|test|build|deploy|(?:re)?start|stop|install|sso"
    r"|generate|g|migrate|lint)(?:[-:].*)?"
)
_FILE_OR_HOST = Lazy(r"(?:[.~]|.*[/\\]).*|.*\.[a-z]{1,8}(?::\d+)?|[\d.]+[.:]\d+|\w+=.*")
_ASKS = (
    *("password", "passphrase", "passcode", "passwort", "kennwort", "contraseña", "mot de passe"),
    *(
        "senha",
        "пароль",
        "パスワード",
        "密码",
        " pin ",
        " pin:",
        "credential",
        "logon",
        "login fail",
    ),
    *("authentication fail", "authentication required", "api key", "api_key", "access key"),
    *("secret key", "license key", "cryption key", "master key", "enter key", "enter the key"),
    *("is sealed", "vault is locked", "keystore", "keychain"),
)
# Options and variables that say who logs in, where or how.
_NO_SECRET = Lazy(
    r"(?i)-[uhilf]|.*(?:user(?:name)?|profile|account|host|port|env|region|context|project|database"
    r"|db|file|path|dir|config|mode|method|type|source|format|output|timeout|role|name|id)"
)
_SETTING = Lazy(r"(?s)(-{0,2}[A-Za-z][\w.-]*)=(.*)")
_AFTER_USER = Lazy(r"([\w.\\-]+)[/%:]([^/]+?)(?:@[\w.:/-]+)?")


def passwords(transcript: Sequence[Entry]) -> Iterator[str]:
    calls = [entry for entry in transcript if entry.role == "call"]
    for at, call in enumerate(calls):
        if _VERB.re.search(call.command):
            earlier = calls[max(0, at - _NEAR) : at]
            yield from _operand(call.command, [one for one in earlier if one.status == "failed"])
        if call.status == "failed":
            error = f" {call.text[:_ERROR_CHARS].lower()} "
            if any(ask in error for ask in _ASKS):
                for retry in calls[at + 1 : at + 1 + _NEAR]:
                    yield from _answer(call, retry)


def _operand(command: str, failed: Sequence[Entry]) -> Iterator[str]:
    """What follows `unlock`, `login` or the like, unless an error has just named it."""
    words = shell.words(command)
    run = shell.program_words(words)
    at = next((at for at, word in enumerate(run[:3]) if at and _VERB.re.match(f" {word} ")), 0)
    if not at or run[at - 1].startswith("-") or _SUBCOMMAND.re.fullmatch(run[at - 1]):
        return
    if not _takes_passwords(command) or shell.has_subcommands(run[0]):
        return
    given = [word for before, word in pairwise(run[at:]) if "-" not in (before[:1], word[:1])]
    if not 0 < len(given) <= 2 or _SUBCOMMAND.re.fullmatch(given[0]):
        return
    value = given[-1]
    is_named = any(value in one.command or value in one.text for one in failed)
    is_subcommand = run[at] == "auth" and given[0].isalpha() and given[0].islower()
    if not (is_named or is_subcommand) or PASSWORD_LIKE.re.fullmatch(value):
        yield from _password_in(value)


def _answer(failed: Entry, retry: Entry) -> Iterator[str]:
    """The values that a retry adds to a call which failed for want of a password."""
    if failed.tool != retry.tool or failed.path or retry.path:
        return
    if failed.command:
        before, now = (shell.program_words(shell.words(e.command))[:1] for e in (failed, retry))
        if before != now or not _takes_passwords(retry.command):
            return
    old, new = ([*_values(entry)] for entry in (failed, retry))
    known = {value for _, value in old}
    added = [(name, value) for name, value in new if value not in known]
    # What was replaced is no answer, but another request. `app` may become `app/password`.
    kept = "\n".join(value for _, value in new)
    if not all(value in kept or name for name, value in old if not has_mask(value)):
        return
    if len(added) > 2 or any("[secret]" in value or value[:1] == "$" for _, value in added):
        return
    for name, value in added:
        is_verb = _SUBCOMMAND.re.fullmatch(value) or _VERB.re.match(f" {value} ")
        if is_verb or _NO_SECRET.re.fullmatch(name):
            continue
        is_replaced = any(name == other for other, _ in old if other)
        if not (is_replaced or value in failed.text) or PASSWORD_LIKE.re.fullmatch(value):
            yield from _password_in(value, users=known)


def _takes_passwords(command: str) -> bool:
    """Tests and file tools are given the names of things, such as `login` and `auth`."""
    return not any(
        part.checks or part.silent or part.standard for part in shell.pipelines(command)[:1]
    )


def _values(call: Entry) -> Iterator[tuple[str, str]]:
    """Each value that a call is given, with the name of its option, variable or argument."""
    if not call.command:
        yield from ((k, str(v)) for k, v in call.arguments.items() if type(v) in (str, int))
        return
    for before, word in pairwise(["", *shell.words(call.command)]):
        if setting := _SETTING.re.fullmatch(word):
            yield setting[1], setting[2]
        elif not word.startswith("-"):
            yield before if before.startswith("-") and "=" not in before else "", word


def _password_in(value: str, users: Container[str] = ()) -> Iterator[str]:
    """The value, or of `user/password` the second part."""
    pair = _AFTER_USER.re.fullmatch(value)
    if pair and (pair[1] in users or PASSWORD_LIKE.re.fullmatch(pair[2])):
        value = pair[2]
    is_plain = is_value(value) and not has_mask(value) and not _FILE_OR_HOST.re.fullmatch(value)
    if is_plain and len(value) >= 4:
        yield value
