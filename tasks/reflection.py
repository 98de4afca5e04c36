"""The reflection queue. A message holds one episode for a model, or many for the miner."""

from evolution_workers.steps.reflect import reflect

from .running import as_task

reflect_task = as_task(reflect, in_one_transaction=True)
