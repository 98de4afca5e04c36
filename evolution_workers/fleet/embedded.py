"""A Celery worker in a thread of this process, for when there is no Redis."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from celery import bootsteps

from ..contracts.work import QUEUES, Queue
from ..runtime.context import Context
from .celery_app import create_app
from .service import Service


@contextmanager
def embedded_worker(
    context: Context, queues: Sequence[Queue] = QUEUES, local: bool = False
) -> Iterator[Service]:
    app = create_app(context.settings, private_suffix=f".{context.worker}")
    service = Service(app, context, queues, local)
    worker = app.WorkController(
        hostname=context.worker, without_mingle=True, without_gossip=True, without_heartbeat=True
    )
    threading.Thread(target=worker.start, daemon=True).start()
    try:
        service.start()
        yield service
    finally:
        service.close()
        # The consumer sees this within two seconds; nobody needs to wait for that.
        worker.consumer.blueprint.state = bootsteps.CLOSE
        worker.pool.executor.shutdown(wait=False, cancel_futures=True)
