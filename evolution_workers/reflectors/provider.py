"""What the model reflector needs from a provider, and every way in which a call can fail."""

import json
import re
from dataclasses import dataclass
from typing import Any, Protocol

from ..contracts.errors import EvolveError


@dataclass(frozen=True)
class Request:
    """One call. `purpose` also names the schema; without a schema the reply is free text.

    Providers cache `system`, so what many calls share belongs there, and nothing else.
    """

    purpose: str
    system: str
    user: str
    schema: dict[str, Any] | None
    reply_tokens: int  # the most that the answer should need; room for thinking is added


def estimated_tokens(request: Request) -> int:
    """The prompt's, at four bytes a token, which is near the truth for English and for Chinese."""
    schema = json.dumps(request.schema, separators=(",", ":")) if request.schema else ""
    return len(f"{request.system}{request.user}{schema}".encode(errors="replace")) // 4


@dataclass(frozen=True)
class Completion:
    text: str
    prompt_tokens: int  # cached ones too
    completion_tokens: int  # thinking too
    truncated: bool  # it was cut at the reply limit or at the end of the context


class ProviderError(EvolveError):
    """A call failed. `billable` is false only where the provider surely did no work."""

    billable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Throttled(ProviderError):
    """The provider asks for fewer calls."""

    billable = False


class Overloaded(Throttled):
    """The provider turned the call away for want of capacity."""


class Unreachable(ProviderError):
    """No connection was made."""

    billable = False


class Outage(ProviderError):
    """The request was sent and no completion came back. A later one may succeed."""


class Misconfigured(ProviderError):
    """No request can succeed until a person mends the key, model, URL or account."""

    billable = False


class Refused(ProviderError):
    """This request can never succeed, though others may."""


class TooLong(Refused):
    """The prompt leaves no room for the reply. A shorter one can succeed."""

    billable = False


class Adapted(ProviderError):
    """The server refused a parameter or its value, which is not sent again. Resend at once."""

    billable = False


class Provider(Protocol):
    def complete(self, request: Request) -> Completion:
        """Send at most one HTTP request, or raise a ProviderError. Threads may share this."""

    def context_tokens(self) -> int | None:
        """The server's context, if it tells or an error has shown it. It is asked once."""

    def check(self) -> None:
        """Raise a ProviderError if a free request shows a wrong URL, key or model."""


_LANDMARK = re.compile(r'<think(?:ing)?>|</think(?:ing)?>|\{\s*["}]')
_THOUGHT_END = re.compile(r"</think(?:ing)?>")
_FRESH_START = re.compile(r"</think(?:ing)?>|^```", re.MULTILINE)
_DECODER = json.JSONDecoder()


def extract_json(text: str) -> str:
    """The longest JSON object outside the model's thoughts, or `text` itself if there is none."""
    best = ""
    found = _LANDMARK.search(text)
    while found:
        if found[0].startswith("</"):
            # Some chat templates open the thought in the prompt, so only its end is seen.
            best = ""
            found = _LANDMARK.search(text, found.end())
        elif found[0].startswith("<"):
            found = _THOUGHT_END.search(text, found.end())
        elif found[0] == "```":
            found = _LANDMARK.search(text, found.end())
        else:
            try:
                _, end = _DECODER.raw_decode(text, found.start())
            except (ValueError, RecursionError):
                # An object nested in a broken one must not pass for the reply.
                found = _FRESH_START.search(text, found.end())
            else:
                best = max(best, text[found.start() : end], key=len)
                found = _LANDMARK.search(text, end)
    return best or text
