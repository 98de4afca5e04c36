"""Prometheus metrics. They are read from the ledger, so any one process reports the fleet."""

import re
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..contracts.errors import LedgerUnavailable, SettingsError
from ..runtime.context import Context
from ..views import counts, status
from .intake import unread

_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\s]*)):)?(?P<port>[0-9]{1,5})")


def render(context: Context) -> bytes:
    """The exposition text."""
    return generate_latest(_registry(context))


def parse_address(address: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < int(found["port"]) < 65_536:
        raise SettingsError("metrics_address: write PORT or HOST:PORT")
    return found["v6"] or found["host"] or "127.0.0.1", int(found["port"])


def listen(context: Context, host: str, port: int) -> None:
    """Serve from a thread, for as long as the process lives."""
    start_http_server(port, host, _registry(context))


def _registry(context: Context) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Fleet(context))
    return registry


class _Fleet(Collector):
    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        waiting = unread(self._context.settings)
        if self._context.settings.redis_url:
            yield _metric("redis_up", "Whether Redis answers.", waiting is not None)
        if waiting is not None:
            yield _metric("unread_outcomes", "Outcomes in the stream or the spool.", waiting)
        try:
            found = [*self._of_ledger()]
        except LedgerUnavailable:
            found = []
        yield _metric("ledger_up", "Whether the database answers.", bool(found))
        yield from found

    def _of_ledger(self) -> Iterator[Metric]:
        now = status.status(self._context)
        with self._context.ledger.read() as db:
            attempts = counts.totals(db, "calls", "refunds")
            refunds, gates = counts.totals(db, "refunds"), counts.totals(db, "gates")
            deferrals = counts.totals(db, "deferrals").total()
        for name, key, meaning in (
            ("backlog_jobs", "pending", "Jobs that are queued, running or awaiting a retry."),
            ("oldest_job_seconds", "oldest_seconds", "The age of the oldest of those."),
            ("deferred_jobs", "deferred", "Jobs that wait for budget."),
            ("failed_jobs", "failed", "Jobs that wait for a person."),
            ("workers", "workers", "Live workers."),
        ):
            yield _metric(name, meaning, {q: of[key] for q, of in now["queues"].items()}, "queue")
        for name, key, meaning in (
            ("episodes", "episodes", "Episodes in the ledger."),
            ("rejected_entries", "rejected", "Entries that were no valid outcome."),
            ("active_lessons", "lessons", "Lessons that are served."),
            ("learned_skills", "skills", "Skills with a live revision."),
            ("held_for_review", "held", "Lessons and revisions that await approval."),
            ("calls_today", "calls_today", "Calls that count towards the daily ceiling."),
        ):
            yield _metric(name, meaning, now[key])
        yield _metric("daily_ceiling", "0 is unlimited.", self._context.settings.daily_ceiling)
        # Refunds stand apart, since Prometheus takes a counter that falls for a restart.
        yield _metric("calls_total", "Model calls, refunded ones included.", attempts, "purpose")
        yield _metric(
            "refunds_total", "Calls that the provider did no work for.", refunds, "purpose"
        )
        tokens = {kind: now[f"{kind}_tokens"] for kind in ("prompt", "completion")}
        yield _metric("tokens_total", "Tokens that the provider reported.", tokens, "kind")
        yield _metric("deferrals_total", "Times that a job was deferred.", deferrals)
        yield _metric("gate_results_total", "Verdicts of the gates.", gates, "gate", "verdict")


def _metric(name: str, meaning: str, values: float | Mapping[str, float], *labels: str) -> Metric:
    """A key of `values` holds its labels, joined by colons."""
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = family(f"evolve_{name}", meaning, labels=labels)
    for key, value in sorted(values.items()) if isinstance(values, Mapping) else [("", values)]:
        metric.add_metric(key.split(":", len(labels) - 1) if labels else [], value)
    return metric
