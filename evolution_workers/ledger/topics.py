"""What the tasks behind a Lesson or a Skill were about. It is kept, since their goals expire."""

from collections.abc import Collection

import sqlalchemy as sa
from pydantic_core import from_json
from sqlalchemy import Connection

from ..contracts import limits
from ..contracts.notes import Details
from ..learning.recall import common_topic, shares
from . import tables, votes

_GOALS, _OTHERS, _TERMS, _ONE_IN = 24, 40, 16, 10
_STANDING_SHARE, _TELLING = 0.6, 0.3

_episode = tables.episodes.c
# The goal comes before an outcome's long lists, so the rest need not be read.
_OPENINGS = sa.select(_episode.id, sa.func.substr(_episode.body, 1, 3 * limits.GOAL_CHARS)).where(
    _episode.body.is_not(None)
)
_OF = _OPENINGS.where(_episode.id.in_(sa.bindparam("ids", expanding=True)))
_LATEST = (
    _OPENINGS.where(_episode.tenant == sa.bindparam("tenant"))
    .where(_episode.skill == "", _episode.skill_digest == "")
    .order_by(_episode.received_at.desc())
    .limit(_OTHERS)
)


def _goals(db: Connection, query: sa.Executable, **parameters: object) -> dict[str, str]:
    rows = ((key, text.partition(',"lineage":')[0]) for key, text in db.execute(query, parameters))
    return {key: from_json(text, allow_partial=True).get("goal", "") for key, text in rows}


def describe(db: Connection, tenant: str, episodes: Collection[str], earlier: Details) -> Details:
    """`earlier` with the topic of these episodes, unless too few of their goals are left."""
    goals = _goals(db, _OF, ids=[*episodes][:_GOALS])
    if len(goals) < min(3, len(episodes)):
        return earlier
    latest = _goals(db, _LATEST, tenant=tenant)
    others = [goal for key, goal in latest.items() if key not in episodes]
    usual, elsewhere = shares([*goals.values()]), shares(others)
    lifts = {term: round(share - elsewhere.get(term, 0), 2) for term, share in usual.items()}
    telling = sorted((t for t in lifts if lifts[t] >= _TELLING), key=lambda t: (-lifts[t], t))
    topic = {
        "topic": sorted(common_topic([*goals.values()]))[: 2 * _TERMS],
        "telling": {term: lifts[term] for term in telling[:_TERMS]},
        "standing": len(latest) - len(others) >= _STANDING_SHARE * len(latest),
    }
    return earlier.model_copy(update=topic)


def are_common(db: Connection, tenant: str, episodes: Collection[str]) -> bool:
    """Whether these are a fair share of the tenant's tasks since the first of them."""
    first = sa.select(sa.func.min(_episode.received_at)).where(_episode.id.in_(episodes))
    since = sa.select(_episode.id).where(
        _episode.tenant == tenant,
        _episode.skill == "",
        _episode.skill_digest == "",
        _episode.received_at >= first.correlate(None).scalar_subquery(),
    )
    return db.execute(since.offset(_ONE_IN * len(episodes)).limit(1)).first() is None


def voters(db: Connection, target: str) -> list[str]:
    return [vote.episode for vote in votes.latest(db, target, _GOALS)]


def of_workflow(db: Connection, candidate: str) -> list[str]:
    goals = _goals(db, _OF, ids=voters(db, candidate))
    return sorted(common_topic([*goals.values()]))[: 2 * _TERMS]


def fill_in(db: Connection) -> None:
    """For what was learned before topics were kept."""
    for lesson in tables.lessons.where(db, details={}):
        found = describe(db, lesson.tenant, voters(db, lesson.cluster), Details())
        lesson.details = found.model_dump(exclude_defaults=True)
        tables.lessons.save(db, lesson, only=["details"])
    for candidate in tables.candidates.where(db, founder=True, topic=[]):
        candidate.topic = of_workflow(db, candidate.id)
        tables.candidates.save(db, candidate, only=["topic"])
