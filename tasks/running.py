"""Makes a step a Celery task, which claims its jobs, retries the step and reports a failure."""

import logging
from collections.abc import Callable
from contextlib import suppress

from celery import Task, shared_task

from evolution_workers.contracts.errors import Conflict, EvolveError, LedgerUnavailable
from evolution_workers.contracts.work import Job
from evolution_workers.jobs.leases import Lease, LeaseLost, claimed
from evolution_workers.jobs.metering import Deferred, Paused
from evolution_workers.jobs.retrying import retried

log = logging.getLogger(__name__)

Step = Callable[[Lease], None]

# A longer Retry-After is waited out in the ledger, where it holds no thread.
LONGEST_WAIT = 10


class StepFailed(EvolveError):
    """What Flower shows. It names jobs and kinds of error, since a message may quote a task."""


def as_task(step: Step, together: Callable[[Job], bool] = lambda _: False) -> Task:
    """The task `evolve.STEP`. Its one argument is a list of job ids.

    The step gets them one by one, or all at once where the first is to be done `together`.
    """

    @shared_task(name=f"evolve.{step.__name__}", bind=True, throws=(StepFailed,))
    def run(task: Task, job_ids: list[int]) -> None:
        context, failures = task.app.context, []
        try:
            with claimed(context, job_ids) as held:
                is_group = held and together(held[0])
                for group in [held] if is_group else [[job] for job in held]:
                    with suppress(LeaseLost):
                        if cause := _attempt(Lease(context, group), step):
                            failures.append(f"job {group[0].id}: {cause}")
        except LedgerUnavailable as error:
            log.warning("%s; the jobs will be sent again", error)
            failures.append("the ledger is unavailable")
        if failures:
            raise StepFailed(f"{'; '.join(failures)}; see `evolve jobs`")

    return run


def _attempt(lease: Lease, step: Step) -> str:
    """The kind of error that failed the step, once the ledger has it. Waiting is no failure."""
    try:
        # A group that has been halved has shown already that its bad reply is no accident.
        reword = len(lease.jobs) == 1 or not lease.job.company
        retried(lambda: step(lease), LONGEST_WAIT, lease.context.stopping, reword)
    except LeaseLost:
        raise
    except Exception as error:
        lease.give_back(error)
        return "" if isinstance(error, Deferred | Paused | Conflict) else type(error).__name__
    return ""
