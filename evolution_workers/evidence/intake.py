"""From outcomes to episodes: an episode and its job are stored in one transaction."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.outcome import Outcome
from ..contracts.records import Episode, Event, Serving
from ..contracts.settings import Settings
from ..contracts.tenants import owner_of, tenant_of
from ..contracts.work import Job, Reject
from ..learning.policy import Ruling, measured_success, rule
from ..learning.repeats import topic_and_kind
from ..ledger import budget, jobs, journal, tables, transcripts
from ..runtime import plugins
from ..runtime.context import Context
from ..safety import redact
from ..traces.keeping import as_kept
from . import next_steps, versions
from .voting import VoteBatch

_EXCERPT_CHARS = 4_000
_MOST_LESSONS = 100
_REVISITED_AT_ONCE = 200


@dataclass(slots=True)
class Arrival:
    """An outcome made ready outside the transaction, which only has to store it."""

    outcome: Outcome
    episode: Episode
    job: Job | None
    transcript: transcripts.Packed | None

    @property
    def size(self) -> int:
        kept = self.transcript
        return len(self.episode.body or "") + (len(kept.entries) + len(kept.prompt) if kept else 0)


def prepare(settings: Settings, raw: Outcome, run: str | None = None) -> Arrival:
    """`run` pays for it; by default, the run that the outcome names."""
    outcome = as_kept(raw, settings.evidence != "names")
    ruling, now = rule(outcome), time.time()
    succeeded = measured_success(outcome, ruling)
    if ruling.classed != "diagnostic" and (refusal := plugins.declines(settings, outcome)):
        ruling = Ruling("diagnostic", note=refusal)
    tenant = tenant_of(settings, outcome.app, outcome.user, outcome.project)
    owner, transcript = owner_of(tenant), transcripts.pack(outcome.transcript)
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
    )
    payer = budget.named_run(outcome.run_id) if run is None else run
    job = reflection_job(episode, outcome, ruling, payer) if episode.status == "pending" else None
    return Arrival(outcome, episode, job, transcript)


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
        tenant=episode.tenant,
        family=episode.family,
        completed_at=episode.completed_at,
        digests=versions.merged(episode, arrival.episode),
        feedback=good,
    )
    if job := arrival.job:
        after = arrival.outcome
        arrival.job = reflection_job(arrival.episode, after, rule(after), job.run)
    return arrival


def reflection_job(episode: Episode, outcome: Outcome, ruling: Ruling, run: str) -> Job:
    job = jobs.new(episode.tenant, "reflect", episode.id, run)
    job.topic, job.kind = topic_and_kind(episode.tenant, outcome, ruling)
    job.family, job.completed_at = episode.family, episode.completed_at
    return job


def accept(db: Connection, settings: Settings, arrivals: Sequence[Arrival]) -> Counter[str]:
    """Store them, and count how many were `new`, `replaced` an episode or `known` already."""
    stored = {e.id: e for e in tables.episodes.many(db, {a.episode.id for a in arrivals})}
    current, winners, counts = dict(stored), dict[str, Arrival](), Counter[str]()
    for arrival in arrivals:
        key = arrival.episode.id
        earlier = current.get(key)
        if earlier and not versions.supersedes(arrival.episode, arrival.outcome, earlier):
            counts["known"] += 1
            continue
        counts["replaced" if earlier else "new"] += 1
        winners[key] = _following(settings, arrival, earlier) if earlier else arrival
        current[key] = winners[key].episode
    store(db, settings, list(winners.values()), stored)
    transcripts.erase(db, winners.keys() & stored.keys())
    transcripts.add(db, [(a.episode, a.transcript) for a in winners.values() if a.transcript])
    return counts


def _following(settings: Settings, arrival: Arrival, earlier: Episode) -> Arrival:
    """With what it keeps of the episode that it replaces."""
    episode, outcome = arrival.episode, arrival.outcome
    if earlier.feedback is not None and versions.is_reread(episode, outcome, earlier):
        run = arrival.job.run if arrival.job else None
        arrival = with_feedback(settings, episode, outcome, earlier.feedback, run)
    arrival.episode.digests = versions.merged(earlier, arrival.episode)
    return arrival


def store(
    db: Connection, settings: Settings, arrivals: Sequence[Arrival], earlier: dict[str, Episode]
) -> None:
    """Add each episode, or put it in the place of its entry in `earlier`. Not its transcript."""
    replacing = [a.episode for a in arrivals if a.episode.id in earlier]
    tables.episodes.add(db, *(a.episode for a in arrivals if a.episode.id not in earlier))
    tallies = journal.Tallies()
    for arrival in arrivals:
        tallies.update(tallies_of(arrival.episode, arrival.outcome))
    if replacing:
        tables.episodes.save(db, *replacing)
        tables.jobs.delete(db, tables.jobs.c.subject.in_([episode.id for episode in replacing]))
        tables.servings.delete(db, tables.servings.c.episode.in_([e.id for e in replacing]))
        # In the same project and under the same verdict, the old votes stand until reflection
        # exchanges them.
        batch = VoteBatch(db, settings)
        pairs = ((episode, earlier[episode.id]) for episode in replacing)
        batch.withdraw([a.id for a, b in pairs if (a.tenant, a.classed) != (b.tenant, b.classed)])
        batch.close()
        for episode in replacing:
            tallies.subtract(tallies_of(earlier[episode.id]))
    tables.jobs.add(db, *(arrival.job for arrival in arrivals if arrival.job))
    tables.events.add(db, *(_event(a.episode, a.episode.id in earlier) for a in arrivals))
    journal.add_tallies(db, tallies)
    _note_servings(db, arrivals)


def _note_servings(db: Connection, arrivals: Sequence[Arrival]) -> None:
    """What each task was served, so that its effect can be measured."""
    measured = [(a.episode, a.outcome) for a in arrivals if a.episode.succeeded is not None]
    tables.servings.add(
        db,
        *(
            Serving(episode=episode.id, lesson=lesson, at=episode.received_at)
            for episode, outcome in measured
            for lesson in set(outcome.lesson_ids[:_MOST_LESSONS])
        ),
    )
    named = [episode for episode, _ in measured if episode.skill_digest]
    used = {(e.tenant, e.skill) for e in named}
    failed = {(e.tenant, e.skill) for e in named if not e.succeeded}
    for skill in tables.skills.many(db, [ids.skill_id(*place) for place in used]):
        next_steps.after_use(db, skill, (skill.tenant, skill.name) in failed)


def _event(episode: Episode, replaced: bool) -> Event:
    name = "episode_replaced" if replaced else "episode_created"
    detail = ": ".join(filter(None, (episode.classed, episode.note)))
    return journal.event(episode.tenant, name, episode.id, detail)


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


def rejection(origin: str, entry: bytes, reason: str) -> Reject:
    # The margin keeps a secret that straddles the cut whole, so that it is recognised.
    text = redact(entry[: 4 * _EXCERPT_CHARS].decode(errors="replace"))[:_EXCERPT_CHARS]
    return Reject(
        id=f"rj-{ids.fingerprint(origin, text)}",
        at=time.time(),
        origin=origin,
        reason=redact(reason).replace("\0", ""),
        excerpt=text.replace("\0", ""),
    )


def keep_rejects(db: Connection, rejects: Sequence[Reject]) -> None:
    unique = {reject.id: reject for reject in rejects}
    for kept in tables.rejects.many(db, unique):
        del unique[kept.id]
    tables.rejects.add(db, *unique.values())


def reflect_again(db: Connection, episodes: Sequence[Episode], run: str) -> int:
    """Queue episodes that have been dealt with. Their new votes will replace their old ones."""
    queued = []
    done = [episode for episode in episodes if episode.status in ("reflected", "counted")]
    loaded = transcripts.load(db, [episode.id for episode in done])
    for episode in done:
        if episode.id in loaded:
            outcome = loaded[episode.id].outcome
            episode.status = "pending"
            queued.append((episode, reflection_job(episode, outcome, rule(outcome), run)))
    tables.episodes.save(db, *(episode for episode, _ in queued), only=["status"])
    tables.jobs.add(db, *(job for _, job in queued))
    return len(queued)


def revisit(context: Context, run: str) -> int:
    """Queue, for the model, the episodes that only the miner has seen."""
    episode, count, after = tables.episodes.c, 0, ""
    mined = tables.episodes.select(episode.reflector == "miner", episode.id > sa.bindparam("after"))
    query = mined.order_by(episode.id).limit(_REVISITED_AT_ONCE)
    while True:
        with context.ledger.write() as db:
            found = tables.episodes.all(db, query, after=after)
            count += reflect_again(db, found, run)
        if not found:
            return count
        after = found[-1].id
