"""Lessons, Skills and episodes as plain data, for every interface that lists them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.dates import iso
from ..contracts.records import Episode, Lesson, Revision, Row, Skill, Vote
from ..contracts.tenants import SHARED, labels, served_in
from ..ledger import tables, votes
from ..skills import catalog
from . import queries


def revision_row(revision: Revision) -> Row:
    shown = ("id", "skill", "number", "parent", "status", "origin", "workflow_key", "block")
    return {
        name: getattr(revision, name) for name in (*shown, "reviewer", "comment", "evidence")
    } | {
        **labels(revision.tenant),
        "digest": ids.digest(revision.document) if revision.document else None,
        "gates": [*map(asdict, revision.gates)],
        "created_at": iso(revision.created_at),
        "decided_at": iso(revision.decided_at),
    }


def lesson_row(lesson: Lesson) -> Row:
    row = asdict(lesson)
    for name in ("skill", "change", "supersedes"):
        del row[name]
    return row | {
        "skill_name": lesson.skill or None,
        **labels(lesson.tenant),
        "created_at": iso(lesson.created_at),
        "activated_at": iso(lesson.activated_at),
    }


def lessons(db: Connection, tenant: str | None = None, skill: str | None = None) -> list[Row]:
    return [*map(lesson_row, tables.lessons.all(db, queries.lessons(tenant, skill)))]


def skill_row(skill: Skill, active_lessons: int) -> Row:
    state = "retired" if skill.retired else "pinned" if skill.pinned else "active"
    return {
        "name": skill.name,
        **labels(skill.tenant),
        "description": skill.description,
        "source": skill.source,
        "learned": skill.learned,
        "revision": skill.live,
        "status": state if skill.present or skill.retired else "missing",
        "lessons": active_lessons,
        "digest": skill.digest,
        "obstacle": skill.obstacle,
    }


def skills(db: Connection, tenant: str | None = None) -> list[Row]:
    """Its own, its projects' and those that it inherits, unless it overrides them."""
    store, lesson = tables.skills, tables.lessons.c
    above = [SHARED, *served_in(tenant or "")[1:]]
    owners = [own | store.c.tenant.in_(above) for own in store.of_tenant(tenant)]
    listed = store.c.present | (store.c.live > 0) | store.c.retired | store.c.pinned
    found = store.all(db, store.select(listed, *owners).order_by(store.c.name, store.c.tenant))
    found = [  # an entry without a file may only carry a tenant's decision on an inherited Skill
        replace(inherited, tenant=s.tenant, pinned=s.pinned, retired=s.retired)
        if not (s.present or s.live) and (inherited := catalog.find(db, s.tenant, s.name))
        else s
        for s in found
    ]
    overridden = {s.name for s in found if s.tenant == (tenant or "") and s.present}
    per_skill = sa.select(lesson.tenant, lesson.skill, sa.func.count()).where(
        lesson.status == "active"
    )
    counts = {(t, s): n for t, s, n in db.execute(per_skill.group_by(lesson.tenant, lesson.skill))}
    return [
        skill_row(s, counts.get((tenant or "" if s.tenant in above else s.tenant, s.name), 0))
        for s in found
        if s.tenant not in above or s.name not in overridden
    ]


def episode_row(episode: Episode) -> Row:
    body = json.loads(episode.body or "{}")
    return {
        "id": episode.id,
        **labels(episode.tenant),
        "source": episode.source,
        "task_id": episode.task,
        "goal": body.get("goal"),
        "outcome": episode.classed,
        "verification": body.get("verification", "verified") if body else None,
        "status": episode.status,
        "reflector": episode.reflector,
        "note": episode.note,
        "skill_name": episode.skill or None,
        "tool_calls": episode.tool_calls,
        "completed_at": iso(episode.completed_at),
    }


def evidence_rows(db: Connection, target: str, episode_ids: Sequence[str]) -> list[Row]:
    """The episodes in this order, each with its words that made it a vote for `target`."""
    cast = (vote for vote in votes.of_episodes(db, episode_ids) if vote.target == target)
    quotes = {vote.episode: quote_of(vote) for vote in cast}
    found = {episode.id: episode for episode in tables.episodes.many(db, episode_ids)}
    return [episode_row(found[x]) | {"quote": quotes.get(x, "")} for x in episode_ids if x in found]


def quote_of(vote: Vote) -> str:
    return str(vote.evidence.get("quote") or vote.evidence.get("seen", {}).get("said", ""))


def episode_line(row: Row) -> str:
    goal = " ".join((row["goal"] or "(no goal kept)").split())
    return f"{row['id']} {row['outcome']}: {goal if len(goal) <= 60 else goal[:59] + '…'}"


def episodes(db: Connection, tenant: str | None = None, limit: int | None = None) -> list[Row]:
    return [*map(episode_row, tables.episodes.all(db, queries.episodes(tenant).limit(limit)))]
