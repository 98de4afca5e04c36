"""Turns a ripe cluster into a Lesson, or into the reason why there is none."""

import time
from collections import Counter

from sqlalchemy import Connection

from ..contracts.notes import Details
from ..contracts.records import Cluster, Lesson
from ..contracts.replies import LessonProposal, Observation
from ..contracts.settings import Settings
from ..evidence import lessons, notes
from ..evidence.independence import ONE_USER, rests_on_one_user
from ..jobs.leases import Lease
from ..jobs.metering import Deferred
from ..learning import gates
from ..learning.screening import tidy
from ..learning.thresholds import EVIDENCE_WINDOW, is_ripe
from ..ledger import budget, journal, tables, topics, votes


def synthesize(lease: Lease) -> None:
    context = lease.context
    with context.ledger.read() as db:
        cluster = tables.clusters.get(db, lease.job.subject)
        ripe = cluster if cluster and is_ripe(cluster, context.settings) else None
        alone = ripe and not ripe.lesson and rests_on_one_user(db, ripe.tenant, ripe.id)
    if ripe is None or alone:
        with lease.finish() as db:
            if ripe:
                ripe.reason = ONE_USER
                tables.clusters.save(db, ripe, only=["reason"])
    elif ripe.reflector == "miner":
        _by_the_miner(lease, ripe)
    else:
        _by_a_model(lease, ripe)


def _by_the_miner(lease: Lease, cluster: Cluster) -> None:
    """It costs nothing, so a Lesson is written again whenever its evidence changes."""
    settings = lease.context.settings
    with lease.context.ledger.read() as db:
        drafted = notes.draft(db, settings, cluster)
    with lease.finish() as db:
        now = tables.clusters.get(db, cluster.id)
        if now and now.round == cluster.round and is_ripe(now, settings):
            if not now.lesson:
                verdict = "fail" if drafted.refused else "pass"
                journal.tally(db, "gates", now.tenant, {f"lesson:{verdict}": 1})
            notes.apply(db, settings, now, drafted)


def _by_a_model(lease: Lease, cluster: Cluster) -> None:
    settings = lease.context.settings
    with lease.context.ledger.read() as db:
        observations, others = _evidence(db, cluster)
    if not observations or not _due(cluster, settings):
        with lease.finish():
            return
    if not settings.model:
        raise Deferred("needs a model", time.time() + budget.ROLLING_SECONDS)
    proposal = _proposal(lease, observations, others)
    refusal = gates.lesson_content(proposal) or gates.lesson_validation(
        lease.model.validate(proposal, observations)
    )
    with lease.finish() as db:
        # Read again: support may have come or gone meanwhile.
        now = tables.clusters.get(db, cluster.id)
        if now is None or now.round != cluster.round or not _due(now, settings):
            return
        journal.tally(db, "gates", now.tenant, {f"lesson:{'fail' if refusal else 'pass'}": 1})
        if refusal:
            lessons.block(db, now, refusal)
        else:
            proposal.supersedes_lesson_ids = [
                other.id for other in others if other.id in proposal.supersedes_lesson_ids
            ]
            lessons.adopt(db, settings, now, _lesson(db, now, proposal, observations))


def _due(cluster: Cluster, settings: Settings) -> bool:
    return cluster.status != "activated" and is_ripe(cluster, settings)


def _evidence(db: Connection, cluster: Cluster) -> tuple[list[Observation], list[Lesson]]:
    observations = [
        Observation.model_validate(vote.evidence)
        for vote in votes.latest(db, cluster.id, EVIDENCE_WINDOW, from_round=cluster.round)
    ]
    return observations, lessons.active(
        db, cluster.tenant, [cluster.skill], [cluster.workflow_key]
    )[:8]


def _proposal(
    lease: Lease, observations: list[Observation], others: list[Lesson]
) -> LessonProposal:
    job = lease.job
    if job.draft:
        return LessonProposal.model_validate_json(job.draft)
    proposal = lease.model.synthesize(observations, others)
    if not gates.lesson_content(proposal):
        job.draft = proposal.model_dump_json()
        with lease.write() as (db, _):
            tables.jobs.save(db, job, only=["draft"])
    return proposal


def _lesson(
    db: Connection, cluster: Cluster, proposal: LessonProposal, observations: list[Observation]
) -> Lesson:
    concerned = Counter(tool for observation in observations for tool in observation.tools)
    details = topics.describe(db, cluster.tenant, topics.voters(db, cluster.id), Details())
    return lessons.new(
        cluster,
        tools=sorted(tool for tool, n in concerned.items() if 2 * n > len(observations)),
        applies_when=[*map(tidy, proposal.applies_when)],
        does_not_apply_when=[*map(tidy, proposal.does_not_apply_when)],
        failure_mode=tidy(proposal.failure_mode),
        recommendation=tidy(proposal.recommendation),
        severity=proposal.severity,
        supersedes=proposal.supersedes_lesson_ids,
        details=details.model_dump(exclude_defaults=True),
    )
