"""The settings, ledger, provider and signals that the threads of one process share."""

import secrets
import threading
from typing import TYPE_CHECKING

from ..contracts.records import Reflector
from ..contracts.settings import Settings
from ..contracts.work import UPGRADED_FROM_NAMES
from ..ledger.budget import ROLLING
from ..ledger.database import Ledger
from ..ledger.tables import flags
from .knowledge import Knowledge

if TYPE_CHECKING:
    from ..reflectors.provider import Provider, ProviderError


class Context:
    def __init__(self, settings: Settings, lock_timeout: float = 60) -> None:
        self.ledger = Ledger(settings, lock_timeout)
        self.settings = settings if settings.evidence else _with_evidence(settings, self.ledger)
        self.knowledge = Knowledge()
        self.worker = f"worker-{secrets.token_hex(4)}"
        self.reflector: Reflector = "model" if settings.model else "miner"
        self.run = ROLLING  # pays for jobs that name no run
        self.leases: set[str] = set()  # the tokens that the heartbeat renews
        self.call_slots = threading.Semaphore(settings.concurrency)
        self.suspect_slot = threading.Lock()
        self.stopping = threading.Event()
        self.work_changed = threading.Event()
        # The provider's latest failure and when its failures began; None while it answers.
        self.trouble: tuple[ProviderError, float] | None = None
        self._provider: Provider | None = None
        self._connecting = threading.Lock()

    def provider(self) -> "Provider":
        from ..reflectors.connecting import connect

        settings = self.settings
        with self._connecting:
            self._provider = self._provider or connect(
                settings.model or "",
                settings.base_url,
                settings.model_timeout_seconds,
                settings.concurrency,
            )
            return self._provider

    def close(self) -> None:
        self.ledger.close()


def _with_evidence(settings: Settings, ledger: Ledger) -> Settings:
    """Until the owner chooses, a new ledger keeps transcripts and an upgraded one does not."""
    with ledger.read() as db:
        upgraded = flags.get(db, UPGRADED_FROM_NAMES)
    return settings.model_copy(update={"evidence": "names" if upgraded else "transcript"})
