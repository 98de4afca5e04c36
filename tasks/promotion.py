"""The promotion queue, whose workers need the Skills' disk and no model."""

from evolution_workers.evaluation.evaluate import evaluate
from evolution_workers.steps.notify import notify
from evolution_workers.steps.promote import promote
from evolution_workers.steps.publish import publish
from evolution_workers.steps.retract import retract
from evolution_workers.steps.watch import watch

from .running import as_task

promote_task = as_task(promote)
retract_task = as_task(retract)
publish_task = as_task(publish)
notify_task = as_task(notify)
watch_task = as_task(watch)
evaluate_task = as_task(evaluate)
