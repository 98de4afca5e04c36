"""Turns a ripe cluster into a Lesson, or into the reason why there is none."""

import time
from collections import Counter

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.records import Cluster, Lesson
from ..contracts.replies import LessonProposal, Observation
from ..contracts.settings import Settings
from ..evidence import lessons, next_steps
from ..jobs.leases import Lease
from ..jobs.metering import Deferred
from ..learning import gates
from ..learning.screening import tidy
from ..learning.thresholds import EVIDENCE_WINDOW, is_ripe, start_round
from ..ledger import budget, journal, tables, votes
from ..reflectors.miner import Miner
from ..reflectors.protocol import Reflects


def synthesize(lease: Lease) -> None:
    settings = lease.context.settings
    with lease.context.ledger.read() as db:
        cluster = tables.clusters.get(db, lease.job.subject)
        observations, others = _evidence(db, cluster) if cluster else ([], [])
    if cluster is None or not observations or not _due(cluster, settings):
        with lease.finish():
            return
    if cluster.reflector == "model" and not settings.model:
        raise Deferred("needs a model", time.time() + budget.ROLLING_SECONDS)
    reflector: Reflects = lease.model if cluster.reflector == "model" else Miner()
    proposal = _proposal(lease, reflector, observations, others)
    refusal = gates.lesson_content(proposal) or gates.lesson_validation(
        reflector.validate(proposal, observations)
    )
    with lease.finish() as db:
        # Read again: support may have come or gone meanwhile.
        now = tables.clusters.get(db, cluster.id)
        if now is None or now.round != cluster.round or not _due(now, settings):
            return
        journal.tally(db, "gates", now.tenant, {f"lesson:{'fail' if refusal else 'pass'}": 1})
        if refusal:
            _block(db, now, refusal)
        else:
            proposal.supersedes_lesson_ids = [
                other.id for other in others if other.id in proposal.supersedes_lesson_ids
            ]
            _adopt(db, settings, now, proposal, observations)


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
    lease: Lease, reflector: Reflects, observations: list[Observation], others: list[Lesson]
) -> LessonProposal:
    job = lease.job
    if job.draft:
        return LessonProposal.model_validate_json(job.draft)
    proposal = reflector.synthesize(observations, others)
    if not isinstance(reflector, Miner) and not gates.lesson_content(proposal):
        job.draft = proposal.model_dump_json()
        with lease.write() as (db, _):
            tables.jobs.save(db, job, only=["draft"])
    return proposal


def _block(db: Connection, cluster: Cluster, reason: str) -> None:
    """The refused text is not kept."""
    cluster.status, cluster.reason = "blocked", reason
    cluster.blocks += 1
    start_round(cluster)
    tables.clusters.save(db, cluster)
    journal.record(db, cluster.tenant, "cluster_blocked", cluster.id, reason)
    next_steps.after_skill_changed(db, cluster.tenant, cluster.skill)


def _adopt(
    db: Connection,
    settings: Settings,
    cluster: Cluster,
    proposal: LessonProposal,
    observations: list[Observation],
) -> None:
    concerned = Counter(tool for observation in observations for tool in observation.tools)
    earlier = tables.lessons.where(
        db, tenant=cluster.tenant, skill=cluster.skill, workflow_key=cluster.workflow_key
    )
    lesson = Lesson(
        id=ids.lesson_id(cluster.id, str(sum(x.cluster == cluster.id for x in earlier))),
        tenant=cluster.tenant,
        cluster=cluster.id,
        skill=cluster.skill,
        workflow_key=cluster.workflow_key,
        tools=sorted(tool for tool, n in concerned.items() if 2 * n > len(observations)),
        applies_when=[*map(tidy, proposal.applies_when)],
        does_not_apply_when=[*map(tidy, proposal.does_not_apply_when)],
        failure_mode=tidy(proposal.failure_mode),
        recommendation=tidy(proposal.recommendation),
        severity=proposal.severity,
        status="shadow" if settings.shadow else "pending_approval",
        reflector=cluster.reflector,
        support=cluster.support,
        supersedes=proposal.supersedes_lesson_ids,
    )
    tables.lessons.add(db, lesson)
    cluster.status, cluster.reason, cluster.lesson = "activated", "", lesson.id
    tables.clusters.save(db, cluster)
    journal.record(db, cluster.tenant, "cluster_activated", cluster.id, lesson.id)
    if settings.shadow or settings.approval == "all":
        journal.record(db, lesson.tenant, "lesson_held", lesson.id, lesson.status)
        if lesson.status == "pending_approval":
            next_steps.after_held(db, settings, lesson)
    else:
        lessons.activate(db, lesson)
