"""Walks from a Skill, Lesson, candidate, cluster or episode to its evidence and gate results."""

import difflib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.dates import iso
from ..contracts.errors import NotFound
from ..contracts.records import Candidate, Cluster, Episode, Lesson, Revision, Vote
from ..contracts.settings import Settings
from ..contracts.tenants import project_of
from ..learning.thresholds import needed
from ..ledger import tables, votes
from ..ledger.store import Store
from ..safety import safe_id
from ..skills import catalog, revisions
from . import queries
from .listings import episode_line, evidence_rows, quote_of

MOST_SHOWN = 10
_GATES = {
    "miner": "passed the content policy",
    "model": "passed the content policy, the check of its literals, and validation by the model",
}


@dataclass(slots=True)
class Node:
    text: str
    children: list["Node"] = field(default_factory=list)


def explain(db: Connection, settings: Settings, name: str, tenant: str | None = None) -> Node:
    """`name` is a Skill's name, a task's id, or one of our ids or the start of one."""
    walk = _Walk(db, settings)
    kinds: tuple[tuple[Store[Any], Callable[[Any], Node]], ...] = (
        (tables.lessons, walk.lesson),
        (tables.clusters, walk.cluster),
        (tables.candidates, walk.candidate),
        (tables.revisions, walk.revision),
        (tables.episodes, walk.episode),
        (tables.skills, lambda skill: walk.skill(skill.tenant, skill.name) or Node(skill.name)),
    )
    for store, describe in kinds:
        if found := store.by_prefix(db, name, tenant):
            return describe(found)
    if skill := walk.skill(catalog.holder(db, tenant or "", name.lower(), True), name.lower()):
        return skill
    episodes = tables.episodes
    tasks = episodes.select(episodes.c.task == safe_id(name), *episodes.of_tenant(tenant))
    if nodes := [*map(walk.episode, episodes.all(db, tasks.limit(MOST_SHOWN)))]:
        return nodes[0] if len(nodes) == 1 else Node("Episodes with this task id", nodes)
    names = db.scalars(sa.select(tables.skills.c.name).where(*tables.skills.of_tenant(tenant)))
    meant = difflib.get_close_matches(name.lower(), set(names), 1)
    hint = f"; did you mean {meant[0]}?" if meant else ""
    raise NotFound(f"no Skill, Lesson or episode is called {name}{hint}")


def _branch(text: str, children: list[Node]) -> list[Node]:
    return [Node(text, children)] if children else []


def _facts(**facts: str | list[str] | None) -> list[Node]:
    return [
        Node(f"{name.replace('_', ' ').capitalize()}: {v if isinstance(v, str) else '; '.join(v)}")
        for name, v in facts.items()
        if v
    ]


class _Walk:
    def __init__(self, db: Connection, settings: Settings) -> None:
        self._db, self._settings = db, settings

    def skill(self, tenant: str, name: str) -> Node | None:
        db, own = self._db, {"tenant": tenant, "skill": name}
        skill = catalog.find(db, tenant, name)
        history = [r for r in revisions.history(db, tenant, name) if r.number][:MOST_SHOWN]
        children = [
            *_branch("Revisions", [self.revision(r, evidence=False) for r in history]),
            *_branch("Workflows", [*map(self.candidate, tables.candidates.where(db, **own))]),
            *_branch("Lessons", [*map(self.lesson, tables.lessons.where(db, **own))]),
            *self._events(ids.skill_id(tenant, name)),
        ]
        if skill is None:
            return Node(f"Skill {name} (not published)", children) if children else None
        origin = "learned" if skill.learned else skill.source
        facts = _facts(
            project=project_of(tenant), description=skill.description, obstacle=skill.obstacle
        )
        return Node(f"Skill {name} ({origin}, revision {skill.live})", facts + children)

    def revision(self, revision: Revision, evidence: bool = True) -> Node:
        gates = [
            Node(": ".join(filter(None, (f"{g.gate} gate", g.verdict, g.reason))))
            for g in revision.gates
        ]
        episodes = self._episodes(revision.evidence) if evidence else []
        return Node(
            f"Revision {revision.number} of {revision.skill} ({revision.status}, "
            f"by the {revision.origin}, {iso(revision.created_at)})",
            gates
            + _facts(reviewer=revision.reviewer, comment=revision.comment)
            + _branch("Evidence", episodes),
        )

    def candidate(self, candidate: Candidate) -> Node:
        return Node(
            f"Candidate {candidate.id}: {candidate.workflow_key} ({candidate.status})",
            _facts(reason=candidate.reason) + self._support(candidate) + self._events(candidate.id),
        )

    def cluster(self, cluster: Cluster) -> Node:
        facts = _facts(failure=cluster.summary, reason=cluster.reason, lesson=cluster.lesson)
        return Node(
            f"Cluster {cluster.id}: {cluster.workflow_key} ({cluster.status})",
            facts + self._support(cluster) + self._events(cluster.id),
        )

    def lesson(self, lesson: Lesson) -> Node:
        cluster = tables.clusters.get(self._db, lesson.cluster)
        against = [vote.episode for vote in votes.latest(self._db, lesson.id, MOST_SHOWN)]
        facts = _facts(
            project=project_of(lesson.tenant),
            failure=lesson.failure_mode,
            advice=lesson.recommendation,
            applies_when=lesson.applies_when,
            does_not_apply_when=lesson.does_not_apply_when,
            reason=lesson.reason,
            gates=_GATES.get(lesson.reflector or ""),
        )
        return Node(
            f"Lesson {lesson.id} ({lesson.status}, {lesson.skill or 'no Skill yet'})",
            facts
            + (self._support(cluster) if cluster else [])
            + _branch("Contradicted by", self._episodes(against))
            + self._events(lesson.id),
        )

    def episode(self, episode: Episode) -> Node:
        body = json.loads(episode.body or "{}")
        calls = [
            Node(" → ".join(filter(None, (item["action_semantics"], item.get("reason")))))
            for item in body.get("lineage", [])[:50]
        ]
        cast = [self._vote(vote) for vote in tables.votes.where(self._db, episode=episode.id)]
        by = f" by the {episode.reflector}" if episode.status == "reflected" else ""
        return Node(
            f"Episode {episode.id} ({episode.classed}, {episode.status}{by})",
            _facts(project=project_of(episode.tenant), task=episode.task)
            + _facts(goal=body.get("goal"), skill=episode.skill, note=episode.note)
            + _branch("Tool calls", calls)
            + _branch("Votes", cast)
            + self._events(episode.id),
        )

    def _vote(self, vote: Vote) -> Node:
        target = vote.target
        text = f"against Lesson {target}"
        if cluster := tables.clusters.get(self._db, target):
            text = f"cluster {target} ({cluster.lesson or cluster.status}): {cluster.summary}"
        elif candidate := tables.candidates.get(self._db, target):
            text = f"candidate {target} ({candidate.status}): Skill {candidate.skill}"
        text += "" if vote.seated else " (another trial of this task holds the vote)"
        return Node(text, _facts(quote=quote_of(vote)))

    def _support(self, target: Cluster | Candidate) -> list[Node]:
        voters = [vote.episode for vote in votes.latest(self._db, target.id, MOST_SHOWN)]
        nodes = self._episodes(voters, target.id)
        if more := target.support - len(nodes):
            nodes.append(Node(f"and {more} more"))
        need = needed(target, self._settings)
        return [Node(f"Evidence: {target.support} independent tasks ({need} needed)", nodes)]

    def _episodes(self, episode_ids: list[str], target: str = "") -> list[Node]:
        rows = evidence_rows(self._db, target, episode_ids[:MOST_SHOWN])
        return [Node(episode_line(row), _facts(quote=row["quote"])) for row in rows]

    def _events(self, subject: str) -> list[Node]:
        query = queries.events(None, subject).limit(MOST_SHOWN)
        latest = reversed(tables.events.all(self._db, query))
        lines = (
            " ".join(filter(None, (iso(e.at), e.name, e.detail, e.actor and f"({e.actor})")))
            for e in latest
        )
        return _branch("Events", [*map(Node, lines)])
