"""How the tasks that followed a workflow ended. One that mostly fails is not taught."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ..contracts.records import GateResult, Trial
from .consensus import Success, step_tools, usual_tools
from .tools import actions

GATE = "failures"

# For each step that calls a tool, in order: the tools of which any one will do.
Path = list[frozenset[str]]


@dataclass(frozen=True, slots=True)
class TrackRecord:
    tasks: int  # families
    failed: Fraction  # each family's share of failed trials, summed

    def mostly_fails(self, need: int) -> bool:
        return self.tasks >= need and 2 * self.failed > self.tasks

    def __str__(self) -> str:
        failed = f"{float(self.failed):.1f}".removesuffix(".0")
        return f"{failed} of the {self.tasks} tasks that followed its steps failed"


def path_of(steps: Sequence[str], successes: Sequence[Success]) -> Path:
    """Steps in prose, which name no action, stand for the calls that the successes usually made."""
    tools = {tool for success in successes for tool in success.tools}
    named = [calls for step in steps if (calls := step_tools(step, tools))]
    if main_action(named):
        return named
    return [frozenset([tool]) for tool in usual_tools(successes)] or named


def main_action(path: Path) -> str:
    """The first action that every task on this path calls, or nothing."""
    return next(iter(actions([min(step) for step in path if len(step) == 1])), "")


def follows(trial: Trial, path: Path) -> bool:
    """Whether it took each step, and before each action all that the path puts before it.

    A task that ended on a step's error followed the path as far as it could. One that ended on
    another tool's error failed at other work.
    """
    if trial.stopped_at and not any(trial.stopped_at in step for step in path):
        return False
    furthest = -1
    for step in path:
        at = next((at for at, tool in enumerate(trial.tools) if tool in step), None)
        if at is None:
            return False
        if actions([trial.tools[at]]):
            if at < furthest:
                return False
        else:
            furthest = max(furthest, at)
        if trial.stopped_at in step and actions([trial.stopped_at]):
            break
    return True


def tally(trials: Iterable[Trial]) -> TrackRecord:
    families = defaultdict[str, list[bool]](list)
    for trial in trials:
        families[trial.family].append(not trial.succeeded)
    shares = (Fraction(sum(failed), len(failed)) for failed in families.values())
    return TrackRecord(len(families), sum(shares, Fraction()))


def gate(record: TrackRecord, need: int) -> GateResult:
    fails = record.mostly_fails(need)
    return GateResult(gate=GATE, verdict="hold" if fails else "pass", reason=str(record) * fails)
