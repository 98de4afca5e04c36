"""What 1,000 more outcomes cost in a large ledger, against one of a twentieth of its size."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.coding import Coding
from benchmarks.measure import Table, evolve
from benchmarks.workload import Workload, write
from tests.support.workspace import Workspace


def costs(folder, episodes, make):
    workspace, path = Workspace(folder / "workspace"), folder / "in.jsonl"
    filling = evolve(workspace, "run", write(path, episodes, make))
    size = sum(path.stat().st_size for path in workspace.path.glob(".evolution/ledger*"))
    more = [evolve(workspace, "run", write(path, 1_000, make)) for _ in range(5)]
    return {
        ("outcomes", "thousand"): episodes / 1_000,
        ("Lessons", "active"): len(workspace.lessons()),
        ("filling, per outcome", "CPU-ms"): filling.cpu_seconds / episodes * 1_000,
        ("filling", "MB"): filling.peak_mb,
        ("stored, per outcome", "KB"): size / episodes / 1_000,
        ("1,000 more", "CPU-s"): min(cost.cpu_seconds for cost in more),
        ("evolve status", "CPU-s"): min(evolve(workspace, "status").cpu_seconds for _ in range(3)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1_000_000, help="without transcripts")
    parser.add_argument("--transcripts", type=int, default=100_000, help="in ten projects")
    options, table = parser.parse_args(), Table()
    for name, large, source in (
        ("names", options.episodes, lambda: Workload(40, seed=1)),
        ("transcripts", options.transcripts, lambda: Coding(10, seed=1)),
    ):
        if not large:
            continue
        both = []
        for episodes in (large // 20, large):
            with tempfile.TemporaryDirectory() as folder:
                both.append(costs(Path(folder), episodes, source().outcome))
        for row, unit in both[0]:
            table.add(f"{row}, {name}", unit, *(figures[row, unit] for figures in both))


if __name__ == "__main__":
    main()
