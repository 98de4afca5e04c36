"""Turns an episode into votes for clusters and candidates."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection

from .. import mining
from ..contracts import ids
from ..contracts.outcome import Outcome
from ..contracts.records import Candidate, Cluster, Episode, Lesson, Reflector
from ..contracts.replies import Assessment, Observation
from ..contracts.work import Job
from ..evidence import triage
from ..evidence.voting import VoteBatch, Voted
from ..jobs.leases import Lease
from ..learning.consensus import Success
from ..learning.matching import same_name
from ..learning.policy import Ruling, rule
from ..learning.screening import Findings, screen
from ..learning.shortlist import Shortlist, matching_candidate, matching_cluster, may_be_synonym
from ..ledger import jobs, journal, tables, transcripts
from ..reflectors.workflows import workflow

# While many keys are being founded, any arrival uses up an ask; the rest are for likely synonyms.
MOST_ASKS, WARY_ASKS = 8, 3


@dataclass(slots=True)
class _Reading:
    episode: Episode
    outcome: Outcome
    ruling: Ruling


def reflect(lease: Lease) -> None:
    with lease.context.ledger.read() as db:
        loaded = transcripts.load(db, [job.subject for job in lease.jobs])
    readings = {key: _Reading(x.episode, x.outcome, rule(x.outcome)) for key, x in loaded.items()}
    if lease.context.reflector == "model" and readings:
        _ask_model(lease, readings[lease.job.subject])
    else:
        _mine(lease, readings)


def _mined(outcome: Outcome, ruling: Ruling) -> Findings:
    proposal = workflow(outcome) if ruling.succeeded else None
    assessment = Assessment.model_construct(reusable=True, skill_candidate=proposal, confidence=1)
    findings = screen(assessment, outcome, ruling, "miner") if proposal else Findings()
    findings.observations = mining.observe(outcome, ruling)
    return findings


def _mine(lease: Lease, readings: dict[str, _Reading]) -> None:
    findings, nothing = (
        {key: _mined(r.outcome, r.ruling) for key, r in readings.items()},
        Shortlist(),
    )
    with lease.write() as (db, held):
        voting = _Voting(db, VoteBatch(db, lease.context.settings, "miner"), "miner", nothing)
        done = [job for job in held if job.subject in readings]
        voting.batch.withdraw([job.subject for job in done])
        for job in done:
            voting.cast(job, readings[job.subject], findings[job.subject])
        voting.close()
        jobs.finish(db, held)


def _ask_model(lease: Lease, reading: _Reading) -> None:
    context, outcome, ruling = lease.context, reading.outcome, reading.ruling
    tenant = reading.episode.tenant
    with context.ledger.read() as db:
        shown = context.knowledge.shortlist(db, tenant, outcome, ruling)
    for asks in range(1, MOST_ASKS + 1):
        findings = Findings(rationale="too little to pay a model for")
        if ruling.for_model:
            assessment = lease.model.assess(outcome, ruling, shown)
            findings = screen(assessment, outcome, ruling, "model", [x.id for x in shown.lessons])
        with lease.write() as (db, held):
            now = context.knowledge.shortlist(db, tenant, outcome, ruling)
            voting = _Voting(db, VoteBatch(db, context.settings, "model"), "model", now)
            targets = voting.cast(held[0], reading, findings)
            doubts = (may_be_synonym(x, shown, now, asks > WARY_ASKS) for x in voting.founded)
            if asks < MOST_ASKS and any(doubts):
                journal.record(db, tenant, "asked_again", reading.episode.id, "new keys appeared")
                shown = now
                continue
            voting.batch.withdraw([reading.episode.id])
            voting.close()
            jobs.finish(db, held)
            triage.note_reflection(db, held[0], targets, meets_lessons=bool(now.lessons))
            return


class _Voting:
    """Finds or founds what each finding is a vote for. Nothing is stored before `close`."""

    def __init__(self, db: Connection, batch: VoteBatch, by: Reflector, known: Shortlist) -> None:
        self._db, self.batch, self._by, self._known = db, batch, by, known
        self._episodes: list[Episode] = []
        self.founded: list[Cluster | Candidate] = []

    def cast(self, job: Job, reading: _Reading, findings: Findings) -> list[str]:
        episode, batch = reading.episode, self.batch
        chosen: list[tuple[Voted, dict[str, Any]]] = []
        if findings.success:
            candidate = self._candidate(episode, findings.success)
            chosen.append((candidate, asdict(findings.success)))
        for observation in findings.observations:
            evidence = observation.model_dump(exclude_defaults=True)
            chosen.append((self._cluster(episode.tenant, observation), evidence))
        for lesson in map(batch.get, findings.contradicted):
            if isinstance(lesson, Lesson) and lesson.status == "active":
                chosen.append((lesson, {}))
        for target, evidence in chosen:
            batch.vote(target, job, evidence, reading.outcome.verification == "verified")
        targets = list(dict.fromkeys(target.id for target, _ in chosen))
        assessed = ("episode_assessed", f"by the {self._by}: {' '.join(targets) or 'no evidence'}")
        for name, detail in (*findings.refusals, assessed):
            batch.events.append(journal.event(episode.tenant, name, episode.id, detail))
        episode.status, episode.reflector, episode.note = "reflected", self._by, findings.rationale
        self._episodes.append(episode)
        return targets

    def close(self) -> None:
        tables.episodes.save(self._db, *self._episodes, only=["status", "reflector", "note"])
        self.batch.close()

    def _scope(self, tenant: str, skill: str, workflow_key: str) -> tuple[str, str]:
        """The scope and the Skill of a workflow. A Skill that we made for it opens no new scope."""
        root = self.batch.get(ids.candidate_id(tenant, "", workflow_key))
        if isinstance(root, Candidate) and root.founder and skill in ("", root.skill):
            return "", root.skill
        return skill, skill

    def _found(self, target: Cluster | Candidate) -> None:
        self.founded.append(target)
        self.batch.found(target)

    def _candidate(self, episode: Episode, success: Success) -> Candidate:
        scope, _ = self._scope(episode.tenant, episode.skill, success.workflow_key)
        key = ids.candidate_id(episode.tenant, scope, success.workflow_key)
        candidate = self.batch.get(key)
        if candidate is None and (
            match := matching_candidate(success, scope, self._known.candidates)
        ):
            candidate = self.batch.get(match.id)
        if not isinstance(candidate, Candidate):
            description, steps = success.general_outline()
            candidate = Candidate(
                id=key,
                tenant=episode.tenant,
                scope=scope,
                skill=scope or success.skill_name,
                workflow_key=success.workflow_key,
                description=description,
                steps=steps,
                tools=success.tools,
                reflector=self._by,
            )
            self._found(candidate)
        return candidate

    def _cluster(self, tenant: str, seen: Observation) -> Cluster:
        keys = (key for key in self._known.workflow_keys if same_name(key, seen.workflow_key))
        exact = seen.workflow_key in self._known.workflow_keys
        workflow_key = seen.workflow_key if exact else next(keys, seen.workflow_key)
        scope, skill = self._scope(tenant, seen.skill_name, workflow_key)
        key = ids.cluster_id(tenant, scope, workflow_key, seen.pattern_key)
        cluster = self.batch.get(key)
        if cluster is None and (match := matching_cluster(seen, self._known.clusters)):
            cluster = self.batch.get(match.id)
        if not isinstance(cluster, Cluster):
            cluster = Cluster(
                id=key,
                tenant=tenant,
                scope=scope,
                skill=skill,
                workflow_key=workflow_key,
                pattern_key=seen.pattern_key,
                summary=seen.pattern_summary,
                recovery=seen.recovery_principle,
                applies_when=seen.applies_when,
                tools=seen.tools,
                reflector=self._by,
            )
            self._found(cluster)
        return cluster
