"""Gets entries to their destination: at once if it answers, and otherwise through the spool."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..contracts import limits
from ..contracts.errors import InvalidInput
from ..fleet.batching import batches
from ..fleet.spool import Spool
from .timeouts import REFUSALS, Unavailable, explain

log = logging.getLogger(__name__)

# Its flag says that an agent is waiting, so that it must be quick or give up.
Send = Callable[[Sequence[bytes], bool], object]
Fate = Literal["sent", "spooled", "held"]

MOST_HELD_BYTES = 16 * limits.MIB
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 5.0


class Outbox:
    """While anything waits, new entries queue behind it: order is kept, and nobody waits twice.

    A thread delivers what waits and then ends. Delivery is at least once, which the ledger bears.
    Without `send`, the spool is the destination.
    """

    def __init__(self, spool: Spool, send: Send | None, batch: int = 1, hold: bool = True) -> None:
        """`hold` keeps entries in memory when the disk takes none."""
        self._spool, self._send, self._batch, self._may_hold = spool, send, batch, hold
        self._lock = threading.Lock()
        self._sender: threading.Thread | None = None
        self._hurry = threading.Event()
        self._closed = False
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._more = False  # something was queued since the sender last looked
        self._left: set[Path] = set()  # refused for now; another process may have better luck
        self.trouble = ""

    @property
    def busy(self) -> bool:
        return self._sender is not None

    def resume(self) -> None:
        """Deliver what an earlier process left."""
        with suppress(OSError):
            if self._send and self._spool.waiting(1):
                self._wake()

    def post(self, entries: Sequence[bytes]) -> Fate:
        """Raises a refusal, or Unavailable if there is nowhere left to keep the entries."""
        if self._send and not self.busy:
            try:
                self._send(entries, True)
                return "sent"
            except REFUSALS:
                raise
            except Exception as error:
                self._note(error)
        return self.keep(entries)

    def keep(self, entries: Sequence[bytes]) -> Fate:
        fate: Fate = "spooled"
        for entry in entries:
            try:
                self._spool.put(entry.decode())
            except OSError as error:
                self._hold(entry, f"cannot write to {self._spool.folder}: {error.strerror}")
                fate = "held"
        if self._send or self._held:
            self._wake()
        return fate

    def flush(self, seconds: float) -> bool:
        """Whether nothing waits any more."""
        self.resume()
        self._hurry.set()
        if sender := self._sender:
            sender.join(seconds)
        return not (self.busy or self._left)

    def finish(self, seconds: float) -> None:
        """Like `flush`, but what is safe on disk does not wait for a destination that is down."""
        if self.busy and (self._held or not self.trouble):
            self.flush(seconds)

    def close(self) -> None:
        self._closed = True
        self._hurry.set()

    def _hold(self, entry: bytes, cause: str) -> None:
        with self._lock:
            if not self._may_hold or self._held_bytes + len(entry) > MOST_HELD_BYTES:
                raise Unavailable(cause)
            if not self._held:
                log.warning("%s; keeping entries in memory", cause)
            self._held.append(entry)
            self._held_bytes += len(entry)

    def _note(self, error: Exception) -> None:
        if not self.trouble:
            log.warning("%s; entries wait in %s", explain(error), self._spool.folder)
        self.trouble = explain(error)

    def _wake(self) -> None:
        with self._lock, suppress(RuntimeError):  # no thread starts once Python is exiting
            self._more, self._closed = True, False
            if not self._sender:
                sender = threading.Thread(target=self._run, name="evolve-sender", daemon=True)
                sender.start()
                self._sender = sender

    def _run(self) -> None:
        pause = _FIRST_RETRY_SECONDS if self.trouble else 0
        while True:
            self._hurry.wait(pause)
            self._hurry.clear()
            with self._lock:
                if not self._more or (self._closed and not self._held):
                    self._sender = None
                    return
                self._more = False
            started = time.monotonic()
            try:
                self._deliver()
                pause, self.trouble = 0, ""
            except Exception as error:
                self._note(error)
                self._more = True
                waited = max(2 * pause, time.monotonic() - started, _FIRST_RETRY_SECONDS)
                pause = min(waited, _LAST_RETRY_SECONDS)

    def _deliver(self) -> None:
        self._empty_memory()
        if not self._send:
            return
        waiting = (pair for pair in self._spool.entries() if pair[0] not in self._left)
        for entries in batches(waiting, self._batch, lambda pair: len(pair[1]), limits.MIB):
            try:
                self._send([entry for _, entry in entries], False)
            except REFUSALS as error:
                self._set_aside([path for path, _ in entries], error)
                continue
            for path, _ in entries:
                path.unlink(missing_ok=True)
            self.trouble = ""

    def _empty_memory(self) -> None:
        while self._held:
            entry = self._held[0]
            try:
                self._spool.put(entry.decode())
            except OSError:
                if not self._send:
                    raise
                try:
                    self._send([entry], False)
                except REFUSALS as error:
                    log.warning("an entry was refused: %s", explain(error))
            with self._lock:
                self._held_bytes -= len(self._held.popleft())

    def _set_aside(self, paths: list[Path], error: Exception) -> None:
        for path in paths:
            log.warning("%s was refused, and is kept: %s", path, explain(error))
            if isinstance(error, InvalidInput):
                with suppress(FileNotFoundError):
                    path.rename(path.with_suffix(".rejected"))
            else:
                self._left.add(path)
