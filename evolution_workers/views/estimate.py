"""What a model would be asked about some outcomes, worked out without storing or sending any."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from ..contracts.outcome import Outcome
from ..contracts.settings import Settings
from ..evidence.arrivals import prepare
from ..evidence.versions import supersedes
from ..evidence.voting import VoteBatch
from ..learning import repeats
from ..learning.policy import rule
from ..learning.shortlist import Shortlist
from ..ledger import tables
from ..reflectors import requests
from ..reflectors.provider import estimated_tokens

# Typical sizes, in tokens: what a prompt shows of earlier learning, a Lesson's prompts, a reply.
KNOWN_TOKENS, LESSON_PROMPT_TOKENS, REPLY_TOKENS = 200, 750, 250


@dataclass(slots=True)
class Estimate:
    outcomes: int = 0
    known: int = 0
    diagnostic: int = 0
    calls: int = 0
    prompt_tokens: int = 0

    @property
    def completion_tokens(self) -> int:
        return self.calls * REPLY_TOKENS


@dataclass(slots=True)
class _Group:
    wanted: int
    tokens: int
    failing: bool
    families: set[str] = field(default_factory=set)
    repeats: int = 0


def estimate(db: Connection, settings: Settings, outcomes: Iterable[Outcome]) -> Estimate:
    result, seen, groups = Estimate(), set[str](), dict[str, _Group]()
    for outcome in outcomes:
        arrival = prepare(settings, outcome)
        episode, job = arrival.episode, arrival.job
        stored = tables.episodes.get(db, episode.id)
        result.outcomes += 1
        if episode.id in seen or (stored and not supersedes(episode, outcome, stored)):
            result.known += 1
        elif job is None or not rule(arrival.outcome).for_model:
            result.diagnostic += 1
        else:
            if job.kind not in groups:
                groups[job.kind] = _group(db, settings, job.kind, arrival.outcome)
            group = groups[job.kind]
            if len(group.families) < group.wanted:
                group.families.add(job.family)
            else:
                group.repeats += 1
        seen.add(episode.id)
    for group in groups.values():
        asked = len(group.families) + round(group.repeats / repeats.SAMPLE_ONE_IN)
        ripens = group.failing and len(group.families) >= settings.min_lesson_episodes
        result.calls += asked + 2 * ripens
        result.prompt_tokens += asked * group.tokens + 2 * ripens * LESSON_PROMPT_TOKENS
    return result


def _group(db: Connection, settings: Settings, kind_id: str, outcome: Outcome) -> _Group:
    ruling = rule(outcome)
    wanted = settings.min_successful_episodes if ruling.succeeded else settings.min_lesson_episodes
    if (kind := tables.kinds.get(db, kind_id)) and kind.asked:
        targets = filter(None, map(VoteBatch(db, settings).get, kind.targets))
        wanted = repeats.reflections_wanted(kind, [*targets], settings)
    tokens = estimated_tokens(requests.assessment(outcome, ruling, Shortlist()))
    return _Group(wanted, tokens + KNOWN_TOKENS, bool(ruling.failures))
