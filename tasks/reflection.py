"""The reflection queue. A message holds many episodes, for the miner or for one model call."""

from evolution_workers.steps.reflect import reflect

from .running import as_task

reflect_task = as_task(reflect, together=lambda _: True)
