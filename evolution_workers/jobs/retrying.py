"""Which errors are worth another try at once, with backoff, jitter and Retry-After."""

import threading
from collections.abc import Callable
from typing import TypeVar

import tenacity

from ..contracts.errors import Conflict, LedgerUnavailable
from ..reflectors.model import BadReply
from ..reflectors.provider import Adapted, Outage, Throttled, Unreachable

Answer = TypeVar("Answer")

ATTEMPTS: dict[type[Exception], int] = {
    Adapted: 6,
    Throttled: 5,
    Outage: 3,
    Unreachable: 3,
    LedgerUnavailable: 3,
    Conflict: 3,
    BadReply: 2,
}
_backoff = tenacity.wait_random_exponential(multiplier=0.5, max=4)


def retried(
    ask: Callable[[], Answer],
    longest_wait: float,
    stopping: threading.Event | None = None,
    reword: bool = True,
) -> Answer:
    """Raises the last error, at once if its Retry-After is over `longest_wait` seconds.

    Without `reword`, a bad reply is not asked for again.
    """
    left, stop = ATTEMPTS | ({} if reword else {BadReply: 1}), stopping or threading.Event()

    def worth_retrying(error: BaseException) -> bool:
        kind = next((kind for kind in left if isinstance(error, kind)), None)
        if kind is None or stop.is_set() or _retry_after(error) > longest_wait:
            return False
        left[kind] -= 1
        return left[kind] > 0

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return 0 if isinstance(error, Adapted | BadReply) else _retry_after(error) + _backoff(state)

    def sleep(seconds: float) -> None:
        stop.wait(seconds)

    retry = tenacity.retry_if_exception(worth_retrying)
    return tenacity.Retrying(retry=retry, wait=wait, sleep=sleep, reraise=True)(ask)


def _retry_after(error: BaseException | None) -> float:
    return getattr(error, "retry_after", None) or 0
