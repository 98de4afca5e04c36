"""How much independent evidence is enough."""

from ..contracts.records import Candidate, Cluster, Lesson, Target
from ..contracts.settings import Settings

DISAGREEMENT = "its episodes do not agree on its steps yet"
ROUNDS_TO_AGREE = 3
EVIDENCE_WINDOW = 50


def needed(target: Cluster | Candidate | Lesson, settings: Settings) -> int:
    """Reflected votes in one round. Each block doubles it, so that luck cannot validate."""
    if isinstance(target, Cluster):
        return int(settings.min_lesson_episodes * 2 ** max(0, target.blocks - 1))
    return settings.min_successful_episodes


def is_ripe(target: Cluster | Candidate, settings: Settings) -> bool:
    return target.fresh >= needed(target, settings)


def start_round(target: Target) -> None:
    """From now on, only new families count towards its next decision."""
    target.round, target.fresh = target.round + 1, 0


def shortfall(target: Cluster | Candidate | Lesson, settings: Settings) -> int:
    """The reflections that would decide something."""
    need = needed(target, settings)
    if isinstance(target, Lesson):
        return need - target.against if target.status == "active" else 0
    if target.status != "collecting":
        return 0
    if target.reason == DISAGREEMENT and target.fresh < need * ROUNDS_TO_AGREE:
        return max(1, need - target.fresh)
    return max(0, need - target.fresh)


def passed_milestone(before: int, after: int, need: int) -> bool:
    """What is served is looked at again as its evidence doubles, then at a steady pace."""

    def milestone(votes: int) -> int:
        return (min(votes, EVIDENCE_WINDOW) // need).bit_length() + votes // EVIDENCE_WINDOW

    return milestone(after) > milestone(before)


def is_news(before: int, after: int) -> bool:
    """Whether a mined Lesson is written again: at each vote, and later at every tenth."""
    return after > before if after <= EVIDENCE_WINDOW else after // 10 > before // 10
