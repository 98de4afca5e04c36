"""Reads a model server's error reply: what it says, what kind it is and how long to wait."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from .provider import Misconfigured, Outage, Overloaded, ProviderError, Refused, Throttled

# Compatible servers agree on little but the status, so the wording has to tell the rest.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|billing_\w+|api usage limits"
    r"|spend(ing)?[_ ]limit",
    re.I,
)
_NO_CAPACITY = re.compile(r"overloaded|high demand|loading model|server busy", re.I)
_BAD_KEY = re.compile(r"api[_ -]?key", re.I)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such|not a valid|not a chat) model"
    r"|\bmodel\b.{0,120}(not found|not exist|decommissioned)",
    re.I,
)
_FILTERED = re.compile(r"content[_ ](filter|policy|management)|moderation|flagged", re.I)
_OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)|max_model_len|maximum number of tokens"
    r"|(prompt|input|request)\b.{0,30}too (long|large)|max_new_tokens. must be <=",
    re.I,
)
_CONTEXT = re.compile(
    r"context (?:length|size|window)(?: is| of)?(?: only)? \(?(\d+)"  # OpenAI, vLLM, llama.cpp
    r"|\d (?:tokens )?> (\d+)"  # Anthropic
    r"|(?:n_ctx |max_model_len=(?:max_total_tokens=)?|tokens allowed \(|must be <= "
    r"|\(TPM\): Limit )(\d+)",
    re.I,
)
_LONGEST_REPLY = re.compile(
    r"at most (\d+) completion tokens|> (\d+), which is the maximum allowed number of output"
    r"|(?:max_(?:completion_)?tokens\W* must be (?:less than or equal to|at most|<=) \W?"
    r"|range of max_tokens (?:is|should be) \[1, |\(OTPM\): Limit )(\d+)",
    re.I,
)
_RETRY_DELAY = re.compile(r'"retryDelay"\s*:\s*"(\d{1,9}(?:\.\d+)?)s"')
_EXPLANATION_CHARS = 1000


def explanation(body: Any) -> str:
    """The telling fields of an error body. The others may hold a copy of the request."""
    if isinstance(body, list):
        return "; ".join(map(explanation, body[:3]))
    if isinstance(body, dict):
        fields = ("error", "detail", "param", "loc", "message", "msg", "code")
        told = [explanation(body[field]) for field in fields if body.get(field)]
        return " ".join(told + [f"n_ctx {explanation(body.get('n_ctx'))}"] * ("n_ctx" in body))
    return "" if body is None else str(body)[:_EXPLANATION_CHARS]


def is_overflow(status: int, said: str) -> bool:
    """Whether prompt and reply limit together are more than the server ever takes."""
    if status == 429:
        # OpenAI's answer if one request exceeds a whole minute's tokens. No wait mends that.
        return "request too large" in said.lower()
    return status == 413 or (status in (400, 422, 500) and bool(_OVERFLOW.search(said)))


def context_tokens(said: str) -> int | None:
    """The context that an overflow's message names."""
    return _number(_CONTEXT, said)


def longest_reply(said: str) -> int | None:
    """The highest reply limit that the model takes, if the message names one."""
    return _number(_LONGEST_REPLY, said)


def _number(pattern: re.Pattern[str], said: str) -> int | None:
    found = pattern.search(said)
    return int(next(filter(None, found.groups()))) if found else None


def may_concern_a_parameter(status: int, said: str) -> bool:
    # Several local servers report a parameter that they cannot validate as a 500.
    return status in (400, 422, 500) and not _FILTERED.search(said)


def diagnose(status: int, said: str, about_the_key: str) -> tuple[type[ProviderError], str]:
    """The kind of failure, and what it means for the user."""
    if status == 402 or (status < 500 and _NO_CREDIT.search(said)):
        return Misconfigured, "The account is out of credit or quota; add some or raise its limit"
    if status == 429:
        return Throttled, "The provider asks for fewer calls"
    # Any other 503 may be a gateway's, after the model has done the work.
    if status == 529 or (status == 503 and _NO_CAPACITY.search(said)):
        return Overloaded, "The provider is overloaded, so the work waits"
    if status >= 500 or status in (408, 409):
        return Outage, "The provider is failing"
    if _FILTERED.search(said):
        return Refused, "The request was filtered"
    if status in (401, 403, 407) or _BAD_KEY.search(said):
        return Misconfigured, f"Access was denied; {about_the_key}"
    if _BAD_MODEL.search(said):
        return Misconfigured, "The model is unknown; check --model"
    if status < 400 or status in (404, 405, 410):
        return Misconfigured, "There is no such model or endpoint; check --model and --base-url"
    return Refused, "The provider refused the request"


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks us to wait."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(wait := float(headers[name]) / per_second):
                return max(wait, 0.0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0.0)
    delay = _RETRY_DELAY.search(body)  # Gemini sends no header
    return float(delay[1]) if delay else None
