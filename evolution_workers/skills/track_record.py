"""Reads from the ledger how a section's steps have fared."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.records import Candidate, Section
from ..evidence import trials
from ..learning import pitfalls
from ..learning.consensus import Success
from ..learning.thresholds import EVIDENCE_WINDOW
from ..learning.track_record import TrackRecord, follows, main_action, path_of, tally
from ..ledger import tables, votes
from . import workflow_lessons


def measure(
    db: Connection, candidate: Candidate, section: Section, served: bool = False
) -> tuple[str, TrackRecord]:
    """Where its trials are filed, and their record, less the failures that its pitfalls explain.

    A `served` section is not blamed for failures that await reflection: a pitfall may explain them.
    """
    successes = [Success(**v.evidence) for v in votes.latest(db, candidate.id, EVIDENCE_WINDOW)]
    path = path_of(section.steps, successes)
    work = trials.work_of(candidate, main_action(path))
    own = (trial for trial in trials.latest(db, work) if trial.skill in ("", candidate.skill))
    followed = [t for t in own if t.received_at > candidate.waived_at and follows(t, path)]
    failed = [trial.episode for trial in followed if not trial.succeeded]
    excused = set[str]()
    if failed and section.pitfalls:
        clusters = [
            lesson.cluster
            for lesson in workflow_lessons.active(db, candidate, successes)
            if pitfalls.has_remedy(lesson) and pitfalls.text(lesson) in section.pitfalls
        ]
        excused = _voters(db, failed, clusters) | (_unreflected(db, failed) if served else excused)
    return work, tally(trial for trial in followed if trial.episode not in excused)


def _voters(db: Connection, episode_ids: Collection[str], targets: Collection[str]) -> set[str]:
    # The target is checked here: in the query, it would draw the database to another index.
    vote = tables.votes.c
    cast = db.execute(sa.select(vote.episode, vote.target).where(vote.episode.in_(episode_ids)))
    return {episode for episode, target in cast if target in targets}


def _unreflected(db: Connection, episode_ids: Collection[str]) -> set[str]:
    episode = tables.episodes.c
    pending = sa.select(episode.id).where(episode.id.in_(episode_ids), episode.status == "pending")
    return set(db.scalars(pending))
