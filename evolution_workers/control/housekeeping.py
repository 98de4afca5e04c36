"""What the process with the Skills' disk does now and then, besides its jobs."""

from ..runtime.context import Context
from ..serving import exports
from ..skills import catalog
from . import legacy, retention, review


def begin(context: Context) -> None:
    catalog.claim_disk(context)
    catalog.scan(context)
    if context.settings.enabled:
        legacy.import_root_lessons(context)
        review.release_due(context)


def keep_house(context: Context) -> None:
    catalog.scan(context)
    exports.refresh(context)
    if context.settings.enabled:
        review.release_due(context)
        retention.expire(context)
