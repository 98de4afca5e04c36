"""Timers, and the table of results."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


# A child starts with its parent's peak memory, so a small process stands between.
TIMER = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cost_of(command, environment=None):
    timed = [sys.executable, "-S", "-c", TIMER, *command]
    return Cost(*map(float, subprocess.check_output(timed, env=environment).split()))


def evolve(workspace, *words):
    return cost_of(workspace.command(*words), workspace.environment)


def median_ms(action, arguments, clock=time.perf_counter):
    """A result that reports an error would be a quick way to do nothing, so it stops the run."""
    times = []
    for argument in arguments:
        started = clock()
        result = action(argument)
        times.append(clock() - started)
        if getattr(result, "error", None):
            raise SystemExit(result.error)
    return statistics.median(times) * 1000


def median_cpu_ms(action, arguments):
    """Of this process alone, so that other work on the machine matters less."""
    return median_ms(action, arguments, time.process_time)


class Table:
    """Each row is one feature on a small and on a large input."""

    def __init__(self):
        print("| Feature | Unit | Small | Large | Ratio |\n|---|---|--:|--:|--:|")

    def add(self, feature, unit, small, large):
        figures = f"{small:>7.2f} | {large:>7.2f} | {large / small:>5.2f}"
        print(f"| {feature:<44} | {unit:<8} | {figures} |", flush=True)

    def add_all(self, label, unit, small, large):
        for feature in small:
            self.add(f"{feature}, {label}", unit, small[feature], large[feature])
