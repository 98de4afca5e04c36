"""Makes an outcome ready to store: its episode, its job and its transcript."""

import time
from dataclasses import dataclass, replace

from ..contracts import ids
from ..contracts.outcome import Outcome
from ..contracts.records import Checkout, Episode
from ..contracts.settings import Settings
from ..contracts.tenants import owner_of, tenant_of
from ..contracts.work import MINING, Job
from ..learning.policy import Ruling, measured_success, rule
from ..learning.repeats import topic_and_kind, urgency
from ..ledger import budget, jobs, journal, transcripts
from ..runtime import plugins
from ..traces.keeping import as_kept
from . import projects, versions


@dataclass(slots=True)
class Arrival:
    """An outcome made ready outside the transaction, which only has to store it."""

    outcome: Outcome
    episode: Episode
    job: Job | None
    transcript: transcripts.Packed | None
    checkout: Checkout | None

    @property
    def size(self) -> int:
        kept = self.transcript
        return len(self.episode.body or "") + (len(kept.entries) + len(kept.prompt) if kept else 0)

    def move_to(self, tenant: str) -> None:
        self.episode.tenant = tenant
        if self.job:
            self.job = reflection_job(self.episode, self.outcome, rule(self.outcome), self.job.run)


def prepare(settings: Settings, raw: Outcome, run: str | None = None) -> Arrival:
    """`run` pays for it; by default, the run that the outcome names."""
    outcome = as_kept(raw, settings.evidence != "names")
    ruling, now = rule(outcome), time.time()
    succeeded = measured_success(outcome, ruling)
    if ruling.classed != "diagnostic" and (refusal := plugins.declines(settings, outcome)):
        ruling = Ruling("diagnostic", note=refusal)
    tenant = tenant_of(settings, outcome.app, outcome.user, outcome.project)
    owner, transcript = owner_of(tenant), transcripts.pack(outcome.transcript)
    project, folder = outcome.project, outcome.checkout
    checkout = projects.checkout_of(owner, project, folder) if project and folder else None
    primary, completed = outcome.primary, outcome.completed_at
    episode = Episode(
        id=ids.episode_id(owner, outcome.source, outcome.root),
        tenant=tenant,
        source=outcome.source,
        task=outcome.root,
        family=ids.fingerprint(owner, outcome.source, outcome.family or outcome.root),
        app=outcome.app or "",
        user=outcome.user or "",
        digests=versions.digests_of(outcome, transcript),
        body=outcome.model_dump_json(exclude_defaults=True, exclude={"transcript"}),
        classed=ruling.classed,
        status="diagnostic" if ruling.classed == "diagnostic" else "pending",
        note=ruling.note,
        skill=primary.skill_name if primary else "",
        skill_digest=(primary.content_sha256 or "") if primary else "",
        succeeded=succeeded,
        tool_calls=len(outcome.lineage),
        # A clock that runs ahead must not make an outcome the latest for ever.
        completed_at=min(now, completed.timestamp()) if completed else now,
        dated=completed is not None,
        received_at=now,
        checkout=checkout.id if checkout else "",
    )
    payer = budget.named_run(outcome.run_id) if run is None else run
    job = reflection_job(episode, outcome, ruling, payer) if episode.status == "pending" else None
    return Arrival(outcome, episode, job, transcript, checkout)


def judged(outcome: Outcome, good: bool) -> Outcome:
    """The outcome with a late verdict in place of its own."""
    verdict, statuses = "success" if good else "failure", outcome.criteria_statuses
    stands = outcome.final_verdict == verdict and outcome.verification == "verified"
    return outcome.model_copy(
        update={
            "final_verdict": verdict,
            "verification": "verified",
            "score": outcome.score if stands else float(good),
            "criteria_statuses": dict.fromkeys(statuses, "satisfied") if good else statuses,
        }
    )


def with_feedback(
    settings: Settings, episode: Episode, outcome: Outcome, good: bool, run: str | None
) -> Arrival:
    """The same task at the same time. Its digests stay, so that a replay undoes nothing."""
    arrival = prepare(settings, judged(outcome, good), run)
    arrival.episode = replace(
        arrival.episode,
        id=episode.id,
        checkout=episode.checkout,
        family=episode.family,
        completed_at=episode.completed_at,
        digests=versions.merged(episode, arrival.episode),
        feedback=good,
    )
    arrival.move_to(episode.tenant)
    return arrival


def reflection_job(episode: Episode, outcome: Outcome, ruling: Ruling, run: str) -> Job:
    to_mine = outcome.transcript or any(item.errored for item in outcome.lineage)
    job = jobs.new(
        episode.tenant, "reflect", episode.id, run, MINING if to_mine else urgency(ruling)
    )
    job.topic, job.kind = topic_and_kind(episode.tenant, outcome, ruling)
    job.family, job.completed_at = episode.family, episode.completed_at
    return job


def tallies_of(episode: Episode, outcome: Outcome | None = None) -> journal.Tallies:
    """What the episode adds to the daily counts. Without `outcome`, its body is read."""
    if outcome is None and episode.body:
        outcome = Outcome.model_validate_json(episode.body)
    when = episode.tenant, journal.day_of(episode.completed_at)
    tallies = journal.Tallies({("outcomes", *when, episode.classed): 1})
    for item in outcome.lineage if outcome else ():
        tallies["tool_calls", *when, item.action_semantics] += 1
        if item.errored:
            tallies["tool_errors", *when, item.action_semantics] += 1
    return tallies
