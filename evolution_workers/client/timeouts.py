"""Timeouts and a circuit breaker, so that the client never hangs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ..contracts.errors import Conflict, EvolveError, InvalidInput, NotFound
from ..safety import redact

Answer = TypeVar("Answer")

# The request is at fault. Every other error is ours, and may pass.
REFUSALS = (InvalidInput, NotFound, Conflict)
COOL_OFF_SECONDS = 5.0


class Unavailable(EvolveError):
    """Redis, the ledger or the server is down, slow or does not let us in."""


def explain(error: Exception) -> str:
    """Our own messages hold no secret; a library's might."""
    if isinstance(error, EvolveError):
        return str(error)
    return redact(f"{type(error).__name__}: {error}"[:8_000])[:500]


def within(seconds: float, call: Callable[[], Answer]) -> Answer:
    """Socket timeouts do not cover a name lookup, a trickling reply or a frozen PostgreSQL."""
    future: Future[Answer] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="evolve-call", daemon=True).start()
    try:
        return future.result(seconds)
    except TimeoutError:
        raise Unavailable(f"no answer within {seconds:g} s") from None


class Breaker:
    """After a failure, calls fail at once for a while, so that an outage costs one wait."""

    def __init__(self) -> None:
        self._until, self._cause = 0.0, ""

    def reset(self) -> None:
        self._until = 0

    def call(self, seconds: float, call: Callable[[], Answer]) -> Answer:
        if time.monotonic() < self._until:
            raise Unavailable(self._cause)

        def mend() -> Answer:
            answer = call()
            self.reset()  # even a late answer shows that it is up
            return answer

        try:
            return within(seconds, mend)
        except REFUSALS:
            raise
        except Exception as error:
            self._until, self._cause = time.monotonic() + COOL_OFF_SECONDS, explain(error)
            raise Unavailable(self._cause) from None
