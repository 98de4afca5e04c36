"""How much has been learned, and how much work is left."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from ..jobs import spending, upkeep
from ..ledger import budget, jobs, tables
from ..runtime.context import Context
from . import counts


def status(context: Context, unread: int = 0) -> dict[str, Any]:
    """`unread` outcomes are still in the stream or the spool. Count them before calling this."""
    settings = context.settings
    with context.ledger.read() as db:
        # Episodes before jobs: one that is counted has its job counted too.
        outcomes = counts.totals(db, "outcomes")
        backlog, workers = counts.backlog(db, None), upkeep.live_workers(db)
        left = sum(backlog.values(), Counter())
        tokens, pause = counts.totals(db, "tokens"), budget.current_pause(db, settings)
        since = counts.oldest_job(db, ["deferred"])
        shortfall = spending.shortfall(db, settings, left["deferred"], since)
        return {
            "enabled": settings.enabled,
            "evidence": settings.evidence,
            "episodes": outcomes.total(),
            "diagnostic": outcomes["diagnostic"],
            "pending": unread + left["pending"],
            "unread": unread,
            "deferred": left["deferred"],
            "failed": left["failed"],
            "rejected": tables.rejects.count(db),
            "workers": len(workers),
            **counts.learned(db, None),
            "held": counts.waiting(db, None),
            "calls": counts.totals(db, "calls").total(),
            "calls_today": budget.spent_today(db),
            "prompt_tokens": tokens["prompt"],
            "completion_tokens": tokens["completion"],
            "paused": pause.note if pause else None,
            "shortfall": asdict(shortfall) if shortfall else None,
            "queues": {
                name: {state: queue[state] for state in ("pending", "deferred", "failed")}
                | {"oldest_seconds": _age(counts.oldest_job(db, jobs.PENDING, [name]))}
                | {"workers": sum(name in worker.queues for worker in workers)}
                for name, queue in backlog.items()
            },
        }


def _age(since: float) -> float:
    return round(max(0.0, time.time() - since), 1)
