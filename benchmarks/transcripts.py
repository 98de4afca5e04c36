"""What keeping transcripts costs: `evolve run` on Claude Code's files, and `Client.publish`."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.coding import Coding
from benchmarks.measure import Table, evolve, median_cpu_ms
from benchmarks.workload import Workload
from evolution_workers import Client
from evolution_workers.fleet import stream
from tests.support.servers import RedisServer
from tests.support.workspace import Workspace


def run(folder, megabytes, seed):
    files = Coding(2, seed).write_sessions(folder / "projects", megabytes * 10**6)
    workspace = Workspace(folder / "workspace")
    first, second = (evolve(workspace, "run", files) for _ in range(2))
    assert workspace.lessons()
    shutil.rmtree(files)
    return megabytes, first.cpu_seconds, first.peak_mb, second.cpu_seconds


def publish(folder, redis, make, size):
    outcomes = [make(size) for _ in range(200)]
    with Client(folder, redis_url=redis.url, evidence="transcript") as client:
        took = median_cpu_ms(client.publish, outcomes)
    stream.connect(redis.url, 10).flushall()
    return took


def add_rows(table, fresh, redis, megabytes, seed):
    costs = [run(fresh(), size, seed) for size in (megabytes // 10, megabytes)]
    rows = [("run", "MB read"), ("run", "CPU-s"), ("run", "MB"), ("second run", "CPU-s")]
    for (name, unit), *figures in zip(rows, *costs, strict=True):
        table.add(f"{name} on Claude Code transcripts", unit, *figures)
    makers = {"code": Coding(10, seed).outcome, "personal data": Workload(20, seed).conversation}
    for name, make in makers.items():
        times = (publish(fresh(), redis, make, size) for size in (2_000, 30_000))
        table.add(f"publish 2 and 30 KB of {name}", "CPU-ms", *times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:

        def fresh():
            return Path(tempfile.mkdtemp(dir=root))

        with RedisServer(fresh()) as redis:
            add_rows(Table(), fresh, redis, options.megabytes, options.seed)


if __name__ == "__main__":
    main()
