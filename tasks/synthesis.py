"""The synthesis queue. A model's clusters share their calls."""

from evolution_workers.contracts.work import MINING
from evolution_workers.steps.synthesize import synthesize

from .running import as_task

synthesize_task = as_task(synthesize, together=lambda job: job.priority != MINING)
