"""Times each feature through each interface, on small and large inputs that are made afresh.

Run it as `make bench`, on an idle machine. Where the unit is per outcome or per call, the last
column should stay near 1 or below.
"""

import argparse
import asyncio
import random
import socket
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from mcp import Client as McpClient
from mcp import StdioServerParameters

from benchmarks import many_lessons, transcripts
from benchmarks.measure import Table, cost_of, evolve, median_ms
from benchmarks.workload import Workload, stand_in, write
from evolution_workers import Client
from evolution_workers.fleet import stream
from evolution_workers.fleet.intake import Receiver, StreamReader
from tests.support.fleet import Fleet
from tests.support.model_server import ModelServer
from tests.support.servers import PostgresServer, RedisServer
from tests.support.workspace import EVOLVE, Workspace

# Outcomes and workflows. A workflow gives one Skill or five Lessons.
SMALL, LARGE, FULL = (1_000, 20), (20_000, 400), (100_000, 4_000)
CALLS = 200
PAGES = ["", "review", "skills", "lessons", "progress", "episodes", "events"]


class Library:
    """A workspace that the miner has filled."""

    def __init__(self, folder, size, seed, database_url):
        self.count, self.workload = size[0], Workload(size[1], seed)
        self.workspace = Workspace(folder / "workspace", database_url=database_url)
        self.folder = folder
        self.mining = self.learn(self.count)
        names = set(self.workspace.skill_names())
        self.learned = [n for n in range(0, size[1], 2) if self.workload.skill(n) in names]

    def learn(self, count, among=None):
        load = self.workload
        path = write(self.folder / "in.jsonl", count, lambda: load.outcome(among))
        return evolve(self.workspace, "run", path)

    def commands(self):
        skill = self.workload.skill(self.learned[0])
        each = [
            *(["status"], ["episodes"], ["explain", skill], ["effect", skill], ["review"]),
            *(["report"], ["skills"], ["lessons"]),
            ["rollback", self.workload.skill(self.learned.pop())],
            ["export", self.folder / "exported"],
        ]
        return {f"evolve {words[0]}": evolve(self.workspace, *words).seconds for words in each}

    def calls(self, client):
        load = self.workload
        picks = load.rng.choices(self.learned, k=CALLS)
        tasks = [f"task-{n}" for n in load.rng.sample(range(1, self.count), 50)]
        return {
            "activate_skill": median_ms(
                lambda n: client.activate_skill(load.skill(n), task=load.goal(n)), picks
            ),
            "recall": median_ms(
                lambda n: client.recall(load.goal(n + 1), load.tools(n + 1)), picks
            ),
            "feedback": median_ms(lambda task: client.feedback(task, good=True), tasks),
            "publish": median_ms(client.publish, [load.outcome() for _ in picks]),
        }

    def in_python(self, redis):
        stream.connect(redis.url, 10).flushall()
        return self.calls(
            Client(self.workspace.path, redis_url=redis.url, **self.workspace.overrides)
        )

    def over_http(self):
        skill = f"skills/{self.workload.skill(self.learned[0])}"
        pages = [*PAGES, skill, f"{skill}/history", f"{skill}/effect"]
        with served(self.workspace) as url, httpx2.Client(base_url=f"{url}/console/") as browser:
            slowest = max(
                median_ms(lambda p: browser.get(p).raise_for_status(), [p] * 5) for p in pages
            )
            return self.calls(Client(self.folder / "agent", server_url=url)) | {
                "slowest console page": slowest
            }

    async def over_mcp(self):
        program, *words = self.workspace.command("mcp")
        server = StdioServerParameters(command=program, args=words, env=self.workspace.environment)
        times = []
        async with McpClient(server) as agent:
            for index in self.workload.rng.choices(self.learned, k=50):
                started = time.perf_counter()
                reply = await agent.call_tool("recall", {"task": self.workload.goal(index)})
                times.append(time.perf_counter() - started)
                assert not reply.is_error
        return {"recall": statistics.median(times) * 1000}

    def intake(self, redis, count=5_000):
        """Milliseconds per entry, from a full stream to the ledger, in one process."""
        workspace = Workspace(self.workspace.path, redis_url=redis.url, **self.workspace.overrides)
        with Fleet(workspace) as fleet:
            fleet.redis.flushall()
            fleet.publish([self.workload.outcome() for _ in range(count)])
            reader = StreamReader(fleet.context, Receiver(fleet.context))
            started = time.perf_counter()
            while fleet.redis.xlen(stream.STREAM):
                reader.step()
            return (time.perf_counter() - started) / count * 1000


@contextmanager
def served(workspace):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def answers():
        with suppress(httpx2.HTTPError):
            return httpx2.get(f"{url}/health").is_success

    with Fleet(workspace) as fleet:
        fleet.spawn(workspace.command("serve", "--port", port))
        fleet.until(answers)
        yield url


def with_miner(table, name, both, redis):
    per_outcome = (x.mining.cpu_seconds / x.count * 1000 for x in both)
    table.add(f"run with the miner, per outcome, {name}", "CPU-ms", *per_outcome)
    table.add(f"run with the miner, {name}", "MB", *(x.mining.peak_mb for x in both))
    # As few workflows on both sides, so that only the ledger's size differs.
    more = (x.learn(1_000, among=SMALL[1]).cpu_seconds for x in both)
    table.add(f"1,000 more outcomes, {name}", "CPU-s", *more)
    table.add_all(name, "s", *(x.commands() for x in both))
    table.add_all(f"MCP, {name}", "ms", *(asyncio.run(x.over_mcp()) for x in both))
    table.add_all(f"HTTP, {name}", "ms", *(x.over_http() for x in both))
    table.add_all(f"Python, {name}", "ms", *(x.in_python(redis) for x in both))
    table.add(f"XADD to episode, {name}", "ms", *(x.intake(redis) for x in both))


def with_model(folder, size, seed, database_url):
    count, workflows = size
    with ModelServer(stand_in) as model:
        workspace = Workspace(folder / "workspace", database_url=database_url)
        path = write(folder / "in.jsonl", count, Workload(workflows, seed).outcome)
        cost = evolve(workspace.use_model(model, concurrency=64), "run", path)
    now = workspace.status()
    assert now["lessons"] and now["skills"]
    return cost.cpu_seconds / count * 1000, now["calls"] / count, now["prompt_tokens"] / count


def from_traces(folder, count, seed):
    workload = Workload(20, seed)
    path = write(folder / "traces.jsonl", count, workload.chat_trace)
    cost = evolve(Workspace(folder / "workspace"), "run", path)
    size = path.stat().st_size
    path.unlink()
    return size / 1e9, cost.cpu_seconds / size * 1e9, cost.peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="100,000 outcomes as the large input")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    large, seed = FULL if options.full else LARGE, options.seed
    print(f"Seed {seed}. Outcomes and workflows: small {SMALL}, large {large}.")
    for command in ([sys.executable, "-c", ""], [EVOLVE, "--help"]):
        best = min(cost_of(command).seconds for _ in range(5))
        print(f"{Path(command[0]).name} {command[1]}: {best:.3f} s")
    with tempfile.TemporaryDirectory() as root:

        def fresh():
            return Path(tempfile.mkdtemp(dir=root))

        with RedisServer(fresh()) as redis, PostgresServer(fresh()) as postgres:
            table = Table()
            read = [from_traces(fresh(), count, seed) for count in (1_000, large[0] * 7 // 10)]
            for unit, *figures in zip(("GB read", "CPU-s/GB", "MB"), *read, strict=True):
                table.add("run on chat traces", unit, *figures)
            transcripts.add_rows(table, fresh, redis, 300 if options.full else 100, seed)
            many_lessons.add_rows(table, fresh, seed)
            for name, database in (("SQLite", lambda: None), ("PostgreSQL", postgres.new_database)):
                libraries = [Library(fresh(), size, seed, database()) for size in (SMALL, large)]
                with_miner(table, name, libraries, redis)
                costs = [
                    with_model(fresh(), size, seed, database()) for size in (SMALL, (10_000, 100))
                ]
                for unit, *figures in zip(("CPU-ms", "calls", "tokens"), *costs, strict=True):
                    table.add(f"run with a model, per outcome, {name}", unit, *figures)


if __name__ == "__main__":
    main()
