"""Has a model read a group of episodes in one call, and counts what it can cite."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from ..contracts.records import Lesson
from ..contracts.replies import Assessment
from ..contracts.work import Job
from ..evidence import leftovers, triage
from ..evidence.ballot import Ballot
from ..jobs.leases import Lease
from ..learning.policy import Ruling, rule
from ..learning.screening import Findings, Reading, screen
from ..learning.shortlist import Shortlist, may_be_synonym, merged
from ..learning.transcripts import shortened
from ..ledger import jobs, journal, transcripts
from ..reflectors import citations, requests
from ..reflectors.model import most_that_fit
from ..reflectors.pages import Page, page
from ..reflectors.provider import Request
from ..runtime.context import Context

# While many keys are being founded, any arrival uses up an ask; the rest are for likely synonyms.
MOST_ASKS, WARY_ASKS = 6, 2
_KNOWN_TOKENS = 800  # of a call's bound, for each known item of a sort that it shows


@dataclass(slots=True)
class _Member:
    job: Job
    loaded: transcripts.Loaded
    ruling: Ruling  # with only the failures that the miner has no remedy for
    troubles: list[leftovers.Trouble]


def read_group(lease: Lease) -> None:
    context = lease.context
    with context.ledger.read() as db:
        members = _members(db, lease.jobs)
        context.knowledge.refresh(db)
        failed = (
            x for x in members if x.ruling.classed == "failure" and x.loaded.outcome.transcript
        )
        successes = transcripts.successes_of(db, {x.job.family for x in failed})
    wanted = [member for member in members if member.ruling.for_model]
    if len(wanted) < len(lease.jobs):
        _pass_over(lease, wanted)
    if not wanted:
        return
    limits = context.server_limits()
    known, chars = _shortlists(context, wanted), limits.call_tokens
    pages = [page(x.loaded.outcome, x.ruling, successes.get(x.job.family), chars) for x in wanted]

    def shown(count: int) -> Shortlist:
        kinds = dict.fromkeys(member.job.kind for member in wanted[:count])
        return merged([known[kind] for kind in kinds], max(3, limits.call_tokens // _KNOWN_TOKENS))

    def request(count: int) -> Request:
        kinds = len({member.job.kind for member in wanted[:count]})
        return requests.assessment(
            pages[:count], kinds, shown(count), _operator(pages[:count], chars)
        )

    count = most_that_fit(len(wanted), request, limits)
    group, asked = wanted[:count], request(count)
    lease.keep([member.job for member in group])
    assessment, is_whole = lease.model.ask(asked, Assessment)
    readings = citations.readings(assessment, pages[:count], _operator(pages[:count], chars))
    if not (is_whole or any(reading.is_cited for reading in readings)):
        raise lease.model.complain(asked, "it cites no episode")
    read = [pair for pair in zip(group, readings, strict=True) if is_whole or pair[1].is_cited]
    _count(lease, read, merged([*known.values()], sys.maxsize))


def _members(db: Connection, held: Sequence[Job]) -> list[_Member]:
    """Each topic's together, the most urgent first."""
    loaded = transcripts.load(db, [job.subject for job in held])
    troubles, members = leftovers.troubles(db, loaded), []
    first: dict[str, int] = {}
    for job in sorted(held, key=lambda job: (job.priority, job.kind, job.family)):
        if each := loaded.get(job.subject):
            seen = troubles.get(job.subject, [])
            ruling = leftovers.left(each.outcome, rule(each.outcome), seen)
            members.append(_Member(job, each, ruling, seen))
            first.setdefault(job.topic, len(first))
    return sorted(members, key=lambda member: first[member.job.topic])


def _pass_over(lease: Lease, wanted: Sequence[_Member]) -> None:
    """Episodes that have expired, or in which the miner has left nothing to ask about."""
    own = {member.job.id for member in wanted}
    with lease.write() as (db, held):
        others = [job for job in held if job.id not in own]
        triage.pass_over(db, lease.context.settings, others)
    lease.jobs = [member.job for member in wanted] or lease.jobs


def _shortlists(context: Context, members: Sequence[_Member]) -> dict[str, Shortlist]:
    """For each kind of episode."""
    return {
        kind: context.knowledge.shortlist(x.job.tenant, x.loaded.outcome, x.ruling)
        for kind, x in {member.job.kind: member for member in members}.items()
    }


def _operator(pages: Sequence[Page], most_chars: int) -> str:
    """The lines of their system prompts that the operator wrote, once."""
    entries = (entry for page in pages for entry in page.outcome.transcript[:1])
    prompts = dict.fromkeys(entry.text for entry in entries if entry.role == "system")
    lines = dict.fromkeys(line for prompt in prompts for line in prompt.splitlines())
    return shortened("\n".join(lines), min(most_chars, 12_000))


def _findings(member: _Member, reading: Reading, shown: Shortlist) -> Findings:
    lessons = [lesson.id for lesson in shown.lessons]
    findings = screen(reading, member.loaded.outcome, member.ruling, "model", lessons)
    for seen in findings.observations:
        seen.same_as = sorted({x.cluster for x in member.troubles if x.is_in(seen.quote)})
    return findings


def _count(lease: Lease, read: Sequence[tuple[_Member, Reading]], shown: Shortlist) -> None:
    """The other episodes are read again, and so is one that may have coined a synonym.

    `shown` is what was known when the model was asked.
    """
    context = lease.context
    found = {x.job.id: (x, _findings(x, reading, shown)) for x, reading in read}
    with lease.write() as (db, held):
        context.knowledge.refresh(db)
        now = _shortlists(context, [member for member, _ in found.values()])
        ballot, done = Ballot(db, context.settings, "model"), list[triage.Read]()
        for job in (job for job in held if job.id in found):
            (member, findings), known = found[job.id], now[job.kind]
            chosen = ballot.choose(member.loaded.episode, findings, known)
            new = (x for x, _ in chosen if not isinstance(x, Lesson) and ballot.is_new(x))
            doubts = (may_be_synonym(x, shown, known, job.delays >= WARY_ASKS) for x in new)
            if job.delays < MOST_ASKS and any(doubts):
                job.delays += 1
                journal.record(db, job.tenant, "asked_again", job.subject, "new keys appeared")
                continue
            targets = ballot.cast(job, member.loaded, chosen)
            ballot.conclude(member.loaded.episode, targets, findings)
            done.append(triage.Read(job, targets, meets_lessons=bool(known.lessons)))
        ballot.batch.make_way_for_model([each.job.subject for each in done])
        ballot.close()
        finished = {each.job.id for each in done}
        jobs.release(db, [job for job in held if job.id not in finished], "ready")
        jobs.finish(db, [each.job for each in done])
        triage.note_readings(db, done)
