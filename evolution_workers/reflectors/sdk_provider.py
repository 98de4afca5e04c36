"""What both providers share: one request through an SDK's low-level client, and its failures."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import httpx2

from ..contracts import trust
from ..contracts.settings import Settings
from ..safety import redact
from . import http_faults
from .limits import TokenLimits
from .provider import (
    Adapted,
    Completion,
    Misconfigured,
    Outage,
    ProviderError,
    Request,
    TooLong,
    Unreachable,
)

_CONNECT_SECONDS = 10.0
_LOOKUP_SECONDS = 5.0
_QUOTED_CHARS = 240
_ECHO_CHARS = 16
_CHARS_PER_TOKEN = 4
_NO_KEY = "unused"
_PLAIN_HEADER = re.compile(
    r"host|accept(-encoding)?|content-(type|length)|user-agent|anthropic-version"
)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class SdkProvider(ABC):
    key_variable: ClassVar[str]
    url_variable: ClassVar[str]
    official_url: ClassVar[str]
    sdk_error: ClassVar[type[Exception]]

    def __init__(self, model: str, settings: Settings, limits: TokenLimits) -> None:
        self._model, self._limits, self._measured = model, limits, False
        timeout, connections = settings.model_timeout_seconds, settings.concurrency
        self._lookup_seconds = min(timeout, _LOOKUP_SECONDS)
        # Only grows, and each thread adds what its own request held, so no lock is needed.
        self._refused: set[str] = set()
        url = _parse_url(
            settings.base_url or os.environ.get(self.url_variable) or self.official_url
        )
        self._official = url.copy_with(userinfo=b"", raw_path=b"/") == httpx2.URL(
            self.official_url
        ).join("/")
        key = os.environ.get(self.key_variable, "").strip()
        if self._official and not key:
            raise Misconfigured(f"Set {self.key_variable}, or give --base-url for your own server.")
        withheld = "" if self._official else _why_no_key(url, settings)
        self._about_the_key = f"check {self.key_variable}"
        if withheld:
            key, self._about_the_key = "", f"{self.key_variable} is not sent, since {withheld}"
        if not re.fullmatch(r"[!-~]*", key):
            raise Misconfigured(f"{self.key_variable} holds a space or a character no key has.")
        self._host = url.netloc.decode()
        self._secrets = [secret for secret in (key, url.password, url.username) if secret]
        http = httpx2.Client(
            # Credentials leave the URL, which the HTTP library logs.
            auth=(url.username, url.password) if url.userinfo else None,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=connections),
            event_hooks={"request": [partial(_strip, bool(url.userinfo))] if withheld else []},
        )
        # The SDKs would append each path to the query, such as Azure's ?api-version=.
        bare = url.copy_with(userinfo=b"", query=None, fragment=None)
        self._open(key or _NO_KEY, str(bare), dict(url.params), http)

    @abstractmethod
    def _open(self, key: str, base_url: str, query: dict[str, str], http: httpx2.Client) -> None:
        """Make the SDK's client, with its retries off."""

    @abstractmethod
    def _compose(self, request: Request, limit: int) -> tuple[dict[str, Any], Mapping[str, str]]:
        """The body, and for each parameter that we can do without, a pattern that names it."""

    @abstractmethod
    def _post(self, content: bytes) -> httpx2.Response: ...

    @abstractmethod
    def _read(self, reply: Any) -> Completion:
        """The completion in a reply, with zero for a token count that it lacks."""

    @abstractmethod
    def _measure(self) -> tuple[object, object]:
        """What the server lists as the model's context and as its longest reply."""

    @abstractmethod
    def check(self) -> None: ...

    def context_tokens(self) -> int | None:
        limits = self._limits
        if not self._measured:
            self._measured = True
            # Many servers tell nothing, and an error will then show it.
            with suppress(ProviderError, *_MALFORMED):
                context, longest_reply = map(_count, self._measure())
                limits.context_tokens = limits.context_tokens or context
                limits.longest_reply = limits.longest_reply or longest_reply
        return limits.context_tokens

    def complete(self, request: Request) -> Completion:
        limit = self._limits.reply_limit(request)
        body, optional = self._compose(request, limit)
        content = json.dumps(body, separators=(",", ":")).encode()
        response = self._send(lambda: self._post(content), request.user)
        if not response.is_success:
            self._adapt(response, request, limit, optional)
            raise self._rejected(response, request.user)
        try:
            read = self._read(response.json())
            reply = Completion(
                read.text,
                read.prompt_tokens or len(content) // _CHARS_PER_TOKEN,
                read.completion_tokens or len(read.text) // _CHARS_PER_TOKEN,
                read.truncated,
            )
        except _MALFORMED:
            said = self._quote(_said(response), request.user)
            raise Outage(f"The reply from {self._host} is no completion{said}") from None
        self._limits.learn_from_reply(request, reply)
        return reply

    def _look_up(self, call: Callable[[], httpx2.Response]) -> httpx2.Response:
        response = self._send(call, "")
        if not response.is_success:
            raise self._rejected(response, "")
        return response

    def _send(self, call: Callable[[], httpx2.Response], task_text: str) -> httpx2.Response:
        """The server's response, whatever its status."""
        try:
            return call()
        except (self.sdk_error, httpx2.HTTPError) as error:
            response: httpx2.Response | None = getattr(error, "response", None)
            if response is not None:
                return response
            failure = self._lost(error.__cause__ or error, task_text)
        # Raised out here so that the SDK's error, which quotes the server, is not chained to it.
        raise failure

    def _lost(self, cause: BaseException, task_text: str) -> ProviderError:
        said = self._quote(str(cause), task_text)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Unreachable(f"Cannot connect to {self._host}{said}")
        return Outage(f"No reply came from {self._host}{said}")

    def _adapt(
        self, response: httpx2.Response, request: Request, limit: int, optional: Mapping[str, str]
    ) -> None:
        """Learn from a refusal. Raises Adapted if the next request will differ, or TooLong."""
        status, said, limits = response.status_code, _said(response), self._limits
        if (longest := http_faults.longest_reply(said)) and longest < limit:
            limits.longest_reply = longest
            raise Adapted(f"{self._host} allows replies of {longest:,} tokens, so we ask for less.")
        if http_faults.is_overflow(status, said):
            limits.learn_from_overflow(request, limit, http_faults.context_tokens(said))
            if limits.reply_limit(request) < limit:
                raise Adapted(f"{self._host} has a small context, so we ask for a shorter reply.")
            quoted = self._quote(said, request.user)
            raise TooLong(f"The request is too long. {self._host} answered {status}{quoted}")
        if http_faults.may_concern_a_parameter(status, said):
            named = [
                (found.start(), parameter)
                for parameter, pattern in optional.items()
                if (found := re.search(pattern, said, re.I))
            ]
            if named:
                _, parameter = min(named)
                self._refused.add(parameter)
                raise Adapted(f"{self._host} refuses {parameter}, so it is no longer sent.")

    def _rejected(self, response: httpx2.Response, task_text: str) -> ProviderError:
        status, said = response.status_code, _said(response)
        kind, meaning = http_faults.diagnose(status, said, self._about_the_key)
        return kind(
            f"{meaning}. {self._host} answered {status}{self._quote(said, task_text)}",
            http_faults.retry_after(response.headers, response.text),
        )

    def _quote(self, said: str, task_text: str) -> str:
        """A server's words as the end of a sentence: one short line, cut where it echoes a task."""
        for start in range(len(said) - _ECHO_CHARS + 1):
            if said[start : start + _ECHO_CHARS] in task_text:
                said = said[:start] + "..."
                break
        for secret in self._secrets:
            said = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", said)
        line = "".join(filter(str.isprintable, " ".join(redact(said).split())))
        return f": {line[:_QUOTED_CHARS]}" if line else "."


def system_with_schema(request: Request) -> str:
    """The system prompt for a server that will not enforce the schema itself."""
    schema = json.dumps(request.schema, separators=(",", ":"))
    return f"{request.system}\n\nReply with only a JSON object that fits this schema:\n{schema}"


def _why_no_key(url: httpx2.URL, settings: Settings) -> str:
    """The key goes where the user pointed it, and crosses no network in the clear."""
    server = trust.Server(f"[{url.host}]" if ":" in url.host else url.host, str(url.port or ""))
    if server.is_among(settings.trusted_hosts):
        return ""
    remedy = f"to send it, set {trust.TRUST_VARIABLE}={server}"
    if "base_url" in settings.from_file:
        return f"only the workspace's file names this server; {remedy}"
    if url.scheme == "http" and not server.is_this_machine:
        return f"the URL is plain HTTP; {remedy}"
    return ""


def _strip(has_password: bool, request: httpx2.Request) -> None:
    """The SDKs add more headers from the environment, which may hold other credentials."""
    for name, value in list(request.headers.items()):
        is_ours = value.endswith(_NO_KEY) or (has_password and name == "authorization")
        if not (is_ours or _PLAIN_HEADER.fullmatch(name)):
            del request.headers[name]


def _count(listed: object) -> int | None:
    return listed if isinstance(listed, int) and listed > 1 else None


def _said(response: httpx2.Response) -> str:
    try:
        return http_faults.explanation(response.json())
    except ValueError:
        return http_faults.explanation(response.text)


def _parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise Misconfigured("Write --base-url as a full URL, such as http://localhost:11434/v1.")
