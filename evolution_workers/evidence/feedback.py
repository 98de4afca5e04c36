"""A late verdict on a task. It replaces the episode and its votes, and never adds one."""

from dataclasses import replace

from sqlalchemy import Connection

from ..contracts.errors import Conflict, NotFound
from ..contracts.outcome import Outcome
from ..contracts.records import Episode
from ..contracts.serving import FeedbackResult
from ..contracts.settings import Settings
from ..learning.policy import rule
from ..ledger import journal
from ..ledger.tables import episodes
from ..runtime.context import Context
from ..safety import safe_id
from . import intake


def give(
    context: Context, tenant: str, task_id: str, good: bool, source: str | None = None
) -> FeedbackResult:
    """`task_id` is a root task's id, or an episode's. `source` tells equal ids apart."""
    task = safe_id(task_id.strip())
    result = FeedbackResult(task_id=task, verdict="success" if good else "failure")
    if not context.settings.enabled:
        result.status = "disabled"
        return result
    with context.ledger.write(durable=True) as db:
        earlier = _episode(db, tenant, task, source and safe_id(source.strip()))
        if earlier.body is None:
            raise Conflict(f"the outcome of the task {task} is no longer kept")
        before = Outcome.model_validate_json(earlier.body)
        after = _judged(before, good)
        result.episode_id = earlier.id
        if after == before:
            result.status = "unchanged"
            return result
        arrival = _in_place_of(earlier, context.settings, after, context.run or None)
        intake.store(db, context.settings, [arrival], {earlier.id: earlier})
        journal.record(db, tenant, "feedback_given", earlier.id, "good" if good else "bad")
    context.work_changed.set()
    return result


def _episode(db: Connection, tenant: str, task: str, source: str | None) -> Episode:
    # Asking by task alone keeps the database on that index, however large the tenant is.
    named = episodes.where(db, task=task) or episodes.where(db, id=task)
    found = [e for e in named if e.tenant == tenant and (not source or e.source == source)]
    if not found:
        raise NotFound(f"no task has the id {task}; a retry goes by its root_task_id")
    if len(found) > 1:
        sources = ", ".join(sorted(episode.source for episode in found))
        raise Conflict(f"several sources have a task {task}; name one of them: {sources}")
    return found[0]


def _judged(outcome: Outcome, good: bool) -> Outcome:
    verdict, statuses = "success" if good else "failure", outcome.criteria_statuses
    stands = outcome.final_verdict == verdict and outcome.verification == "verified"
    return outcome.model_copy(
        update={
            "final_verdict": verdict,
            "verification": "verified",
            "score": outcome.score if stands else float(good),
            "criteria_statuses": dict.fromkeys(statuses, "satisfied") if good else statuses,
        }
    )


def _in_place_of(
    earlier: Episode, settings: Settings, outcome: Outcome, run: str | None
) -> intake.Arrival:
    """The same task at the same time. Its earlier digests stay, so that a replay undoes nothing."""
    arrival = intake.prepare(settings, outcome, run)
    digest = arrival.episode.digests[-1]
    arrival.episode = replace(
        arrival.episode,
        id=earlier.id,
        tenant=earlier.tenant,
        family=earlier.family,
        completed_at=earlier.completed_at,
        digests=[*(seen for seen in earlier.digests if seen != digest), digest],
    )
    if arrival.job:
        arrival.job = intake.reflection_job(
            arrival.episode, outcome, rule(outcome), arrival.job.run
        )
    return arrival
