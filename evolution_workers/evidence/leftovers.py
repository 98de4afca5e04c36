"""What is left for a model in an episode that the miner has read."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from ..contracts.notes import Sighting
from ..contracts.outcome import CODING_AGENTS, Outcome
from ..learning.policy import Failure, Ruling
from ..learning.terms import Terms, terms
from ..ledger import tables, votes
from ..safety import mask_values


@dataclass(frozen=True, slots=True)
class Trouble:
    """An error or a correction that the miner saw, under one of its clusters."""

    cluster: str
    said: Terms
    is_settled: bool  # a Lesson has its remedy, or there is nothing to learn

    def is_in(self, text: str) -> bool:
        own = terms(mask_values(text))
        return 3 * len(self.said & own) > 2 * min(len(self.said), len(own))


def troubles(db: Connection, episode_ids: Collection[str]) -> dict[str, list[Trouble]]:
    cast = [vote for vote in votes.of_episodes(db, episode_ids) if votes.is_note(vote)]
    cast = [vote for vote in cast if vote.evidence["seen"]["kind"] != "command"]
    clusters = tables.clusters.many(db, {vote.target for vote in cast})
    lessons = tables.lessons.many(db, [cluster.lesson for cluster in clusters if cluster.lesson])
    remedied = {lesson.cluster for lesson in lessons if lesson.kind in ("fix", "convention")}
    found: defaultdict[str, list[Trouble]] = defaultdict(list)
    for vote in cast:
        seen = Sighting(**vote.evidence["seen"])
        # Checks are meant to fail at times, and any agent knows how its everyday tools can.
        is_usual = (seen.deed.checks and seen.retried) or (seen.deed.everyday and seen.deed.looks)
        is_settled = vote.target in remedied or (seen.kind == "error" and is_usual)
        found[vote.episode].append(Trouble(vote.target, terms(mask_values(seen.said)), is_settled))
    return found


def left(outcome: Outcome, ruling: Ruling, seen: Collection[Trouble]) -> Ruling:
    """The ruling, with only the failures that are still to be explained."""
    settled = [trouble for trouble in seen if trouble.is_settled]
    failures = [
        failure
        for failure in ruling.failures
        if failure.source == "verdict" or not any(x.is_in(failure.text) for x in settled)
    ]
    # A remedied error need not be why a verifier failed the task.
    if ruling.classed == "failure" and outcome.verification == "verified" and outcome.transcript:
        failures = failures or [Failure("verdict", "")]
    is_method = ruling.succeeded and (
        outcome.primary is not None
        or outcome.verification == "verified"
        or outcome.source not in CODING_AGENTS
    )
    is_worth = ruling.for_model and bool(
        failures or is_method or (ruling.succeeded and not outcome.transcript)
    )
    return replace(ruling, failures=tuple(failures), for_model=is_worth)
