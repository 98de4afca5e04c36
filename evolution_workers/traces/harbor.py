"""Harbor keeps a trial's verdict and task beside its trajectory, not in it."""

from pathlib import Path

from ..contracts.ids import fingerprint
from .records import objects_in
from .trace import Trace
from .values import Fields, fields, label, reward

TRAJECTORY = Path("agent", "trajectory.json")
_REWARD_BYTES = 100


def is_trial(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("result.json", "verifier", "trial.log"))


def verdict_files(trajectory: Path) -> list[Path]:
    """The result, and the reward as JSON and as text. None if the trajectory is no trial's."""
    folder = trajectory.absolute().parent
    names = ("result.json", "verifier/reward.json", "verifier/reward.txt")
    return [folder.parent / name for name in names if folder.name == TRAJECTORY.parent.name]


def add_verdict(trace: Trace, trajectory: Path) -> None:
    if not (files := verdict_files(trajectory)):
        return
    result_file, reward_file, plain = files
    trial, result = result_file.parent, _object(result_file)
    rewards = fields(fields(result.get("verifier_result")).get("rewards"))
    rewards = rewards or _object(reward_file)
    if not rewards and plain.is_file():
        with plain.open(encoding="utf-8-sig", errors="replace") as stream:
            rewards = {"reward": stream.read(_REWARD_BYTES).strip() or None}
    # Among several metrics, only one named "reward" is known to be the verdict.
    trace.reward = reward(
        next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
    )
    if task := label(result.get("task_name")):
        trace.family = fingerprint(label(result.get("source")), task)
    # The folder has the trial's name before result.json exists, so a late verdict keeps the id.
    trace.task_id = fingerprint(trace.task_id, trial.name)
    trace.saw(result.get("finished_at"))


def _object(path: Path) -> Fields:
    return next(objects_in(path), {}) if path.is_file() else {}
