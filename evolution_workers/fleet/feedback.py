"""Feedback on a task whose outcome may still be on its way to the ledger."""

import json
import re

from ..contracts.errors import EvolveError, NotFound
from ..contracts.serving import FeedbackResult
from ..evidence import feedback
from ..runtime.context import Context
from ..safety import safe_id
from . import stream
from .intake import BATCH, Receiver
from .spool import Spool


def give(
    context: Context, tenant: str, task_id: str, good: bool, source: str | None = None
) -> FeedbackResult:
    """Like `evidence.feedback.give`, but first takes in the task's outcomes that are still unread.

    An outcome moves from the spool to the stream to the ledger, and leaves a place only once it
    is in the next. Looking in that order cannot miss it, and its later delivery changes nothing.
    """
    settings, unanswered = context.settings, None
    if settings.enabled:
        names_it = _naming(task_id.strip()).search
        unread = [(f"spool {p.name}", e) for p, e in Spool(settings).entries() if names_it(e)]
        try:
            if settings.redis_url:
                with stream.opened(settings.redis_url, timeout=1) as redis:
                    entries = stream.entries(redis, BATCH)
                    unread[:0] = [(f"stream {k.decode()}", e) for k, e in entries if names_it(e)]
        except EvolveError as error:
            unanswered = error
        if unread:
            Receiver(context).receive(unread)
    try:
        return feedback.give(context, tenant, task_id, good, source)
    except NotFound as error:
        raise unanswered or error from None


def _naming(task_id: str) -> re.Pattern[bytes]:
    """Finds an outcome's `task_id` or `root_task_id` without parsing the whole backlog."""
    spellings = {
        json.dumps(text, ensure_ascii=escaped)[1:-1].encode(errors="replace")
        for text in (task_id, safe_id(task_id))
        for escaped in (False, True)
    }
    return re.compile(
        rb'(?i:task.?id)"\s*:\s*"?(?:%b)["\s,}]' % b"|".join(map(re.escape, spellings))
    )
