"""The synthesis queue."""

from evolution_workers.steps.synthesize import synthesize

from .running import as_task

synthesize_task = as_task(synthesize)
