"""Keeps the miner's Lessons true: each is written again from its cluster's latest votes."""

import json
from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy import Connection

from .. import mining
from ..contracts import ids
from ..contracts.notes import WHOLE, Details
from ..contracts.records import Cluster, Lesson
from ..contracts.replies import Observation
from ..contracts.settings import Settings
from ..learning import gates
from ..learning.screening import tidy
from ..learning.thresholds import EVIDENCE_WINDOW
from ..ledger import tables, topics, votes
from . import lessons, next_steps

NO_NOTE = "its tasks agree on nothing worth telling"


@dataclass(slots=True)
class Draft:
    """What a cluster's votes say now. Without a Lesson, `reason` says why."""

    lesson: Lesson | None = None
    reason: str = ""
    refused: bool = False  # by the content policy
    reversed: bool = False  # later evidence says the opposite
    reverses: list[str] = field(default_factory=list)  # Lessons that this is later than
    repeats: list[Cluster] = field(default_factory=list)  # those that now say the same


def draft(db: Connection, settings: Settings, cluster: Cluster) -> Draft:
    cast = votes.latest(db, cluster.id, EVIDENCE_WINDOW, from_round=cluster.round)
    seen = {vote.episode: Observation.model_validate(vote.evidence) for vote in cast}
    if not seen or (note := mining.write([*seen.values()])) is None:
        return Draft(reason=NO_NOTE)
    if _is_chance(db, cluster, note, [*seen]):
        return Draft(reason=NO_NOTE)
    if refusal := gates.note_content(note.text):
        return Draft(reason=refusal, refused=True)
    result = Draft()
    for rival, is_preferred in _rivals(db, settings, cluster, seen):
        if (rival.support, is_preferred) <= (cluster.support, False):
            result.repeats += [rival] * bool(rival.lesson)
        elif _says_it(db, rival, seen, note):
            return Draft(reason=f"the cluster {rival.id} says the same")
    earlier = tables.lessons.get(db, cluster.lesson)
    details = note.details(mining.sightings([*seen.values()]), earlier.details if earlier else {})
    details.times = [vote.completed_at for vote in cast[: settings.min_lesson_episodes]]
    details = topics.describe(db, cluster.tenant, seen, details)
    for other in _opposed(db, cluster, details):
        theirs = Details(**other.details)
        if _are_both_true(theirs, details):
            continue
        if _prevails(theirs, other.support, details, cluster.support):
            return Draft(reason=f"the Lesson {other.id} reverses it", reversed=True)
        result.reverses.append(other.id)
    result.lesson = lessons.new(
        cluster,
        failure_mode=tidy(note.title),
        recommendation=" ".join(note.text.split()),
        tools=note.tools or cluster.tools,
        applies_when=cluster.applies_when,
        does_not_apply_when=[],
        reason=note.hold,
        details=details.model_dump(exclude_defaults=True),
    )
    return result


def apply(db: Connection, settings: Settings, cluster: Cluster, drafted: Draft) -> None:
    if drafted.lesson is None:
        for lesson in lessons.open_in(db, cluster):
            lessons.retire(db, lesson.id, drafted.reason, new_round=False)
        now = tables.clusters.get(db, cluster.id) or cluster
        if drafted.refused:
            lessons.block(db, now, drafted.reason)
        elif now.reason != drafted.reason:
            now.reason = drafted.reason
            tables.clusters.save(db, now, only=["reason"])
        return
    current, new = tables.lessons.get(db, cluster.lesson), drafted.lesson
    if current and current.recommendation == new.recommendation:
        current.details, current.support = new.details, cluster.support
        tables.lessons.save(db, current, only=["details", "support"])
    else:
        lessons.adopt(db, settings, cluster, new)
    if (tables.lessons.get(db, cluster.lesson) or new).status == "active":
        for key in drafted.reverses:
            lessons.retire(db, key, f"the Lesson {cluster.lesson} reverses it")
    for rival in drafted.repeats:
        next_steps.after_votes(db, settings, rival)


def _is_chance(db: Connection, cluster: Cluster, note: mining.Note, episodes: list[str]) -> bool:
    """In a long history, some deed follows some remark a few times."""
    if note.unless_as_many:
        key = ids.cluster_id(cluster.tenant, cluster.scope, *note.unless_as_many)
        if (other := tables.clusters.get(db, key)) and other.support >= cluster.support:
            return True
    return note.tentative and not topics.are_common(db, cluster.tenant, episodes)


def _rivals(
    db: Connection, settings: Settings, cluster: Cluster, seen: dict[str, Observation]
) -> list[tuple[Cluster, bool]]:
    """One sighting votes under several keys. These clusters got most of this one's sightings."""
    own, counts, ahead = (cluster.workflow_key, cluster.pattern_key), Counter[str](), set[str]()
    for keys in (one.seen.keys for one in seen.values() if one.seen):
        for key in keys:
            rival = ids.cluster_id(cluster.tenant, cluster.scope, *key)
            counts[rival] += key != own
            if own in keys and keys.index(key) < keys.index(own):
                ahead.add(rival)
    found = tables.clusters.many(db, [key for key, n in counts.items() if 2 * n > len(seen)])
    return [(x, x.id in ahead) for x in found if x.support >= settings.min_lesson_episodes]


def _says_it(
    db: Connection, rival: Cluster, seen: dict[str, Observation], ours: mining.Note
) -> bool:
    """Whatever became of its Lesson: a person who retired one does not want its twin."""
    cast = votes.latest(db, rival.id, EVIDENCE_WINDOW)
    theirs = {vote.episode: Observation.model_validate(vote.evidence) for vote in cast}
    both = [key for key in seen if key in theirs]
    note = mining.write([*theirs.values()]) if theirs else None
    if note and ours.kind == "command":
        return True
    if note is None or 2 * sum(seen[key].seen == theirs[key].seen for key in both) < len(both):
        return False
    return ours.kind != "fix" or (note.kind == "fix" and {*ours.advises} <= {*note.advises})


def _opposed(db: Connection, cluster: Cluster, details: Details) -> list[Lesson]:
    """The Lessons that advise what this avoids, or avoid what it advises."""
    store, names = tables.lessons, [*details.advises, *details.avoids]
    text = sa.type_coerce(store.c.details, sa.Text)
    naming = (
        text.contains(json.dumps(name, ensure_ascii=False), autoescape=True) for name in names
    )
    own = (store.c.tenant == cluster.tenant, store.c.status == "active")
    found = (
        store.all(db, store.select(*own, store.c.cluster != cluster.id, sa.or_(*naming)))
        if names
        else []
    )
    return [
        lesson
        for lesson in found
        if {*details.avoids} & {*lesson.details.get("advises", ())}
        or {*details.advises} & {*lesson.details.get("avoids", ())}
    ]


def _alternate(one: Details, other: Details) -> bool:
    return one.times[-1] <= other.times[0] and other.times[-1] <= one.times[0]


def _are_both_true(one: Details, other: Details) -> bool:
    """One form of a command may work in some tasks and fail in others."""
    disputed = {*one.advises} & {*other.avoids} | {*one.avoids} & {*other.advises}
    return _alternate(one, other) and all(name.startswith(WHOLE) for name in disputed)


def _prevails(one: Details, support: int, other: Details, other_support: int) -> bool:
    """A full round of later evidence wins. Where the two alternate, a user's word or the more."""
    if not _alternate(one, other):
        return one.times[0] > other.times[0]
    ours, theirs = one.kind == "convention", other.kind == "convention"
    return (ours, support, one.times) > (theirs, other_support, other.times)
