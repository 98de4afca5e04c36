"""How long each part of the work holds the ledger's one writer turn, on PostgreSQL."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.workload import Workload, stand_in
from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.fleet import local_run
from evolution_workers.jobs import upkeep
from tests.support.model_server import ModelServer
from tests.support.servers import PostgresServer
from tests.support.workspace import Workspace


def turn_ms(context, action):
    held, write = [], context.ledger.write

    @contextmanager
    def timed(*args, **kwargs):
        with write(*args, **kwargs) as db:
            started = time.perf_counter()
            yield db
        held.append(time.perf_counter() - started)

    context.ledger.write = timed
    action()
    context.ledger.write = write
    return sum(held) * 1000


def measure(workspace, count, workflows):
    """The turn's milliseconds for taking the outcomes in, and for learning from them."""
    load = Workload(workflows, seed=1)
    outcomes = [parse_outcome(load.outcome()) for _ in range(count)]
    with workspace.context() as context:
        upkeep.begin_local_run(context)
        return (
            turn_ms(context, lambda: local_run.take_in(context, outcomes)),
            turn_ms(context, lambda: local_run.work(context)),
        )


def main():
    with (
        tempfile.TemporaryDirectory() as root,
        PostgresServer(tempfile.mkdtemp(dir=root)) as postgres,
        ModelServer(lambda call: stand_in(call, latency=0)) as model,
    ):

        def fresh(name):
            return Workspace(Path(root, name), database_url=postgres.new_database(), concurrency=1)

        intake, mining = measure(fresh("miner"), 20_000, 20)
        print(f"Intake: {intake / 20_000:.2f} ms an outcome; the miner: {mining / 20_000:.2f} more")
        _, asking = measure(fresh("model").use_model(model), 20_000, 20)
        calls = len(model.requests)
        print(f"A model: {asking / 20_000:.2f} ms an outcome, at {calls / 20_000:.3f} calls each")
        _, asking = measure(fresh("distinct").use_model(model), 500, 500)
        print(f"A model call: {asking / (len(model.requests) - calls):.1f} ms")


if __name__ == "__main__":
    main()
