"""What waits for a reviewer, with its diff, gates and evidence; and a Skill's past texts."""

import difflib
from dataclasses import dataclass, field

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.dates import iso
from ..contracts.errors import NotFound
from ..contracts.records import GateResult, Revision, Row
from ..contracts.tenants import label, project_of
from ..control.review import find
from ..ledger import tables, votes
from ..library.render import render_lesson
from ..skills import catalog, revisions
from . import listings, queries

MOST_EVIDENCE = 10


@dataclass(slots=True, kw_only=True)
class Held:
    id: str
    kind: str  # "revision" or "lesson"
    status: str
    tenant: str
    project: str
    skill: str
    title: str
    since: str | None
    diff: str
    gates: list[GateResult] = field(default_factory=list)
    evidence: list[Row] = field(default_factory=list)


def text_diff(before: bytes | None, after: bytes | None, old: str, new: str) -> str:
    lines = [(text or b"").decode("utf-8-sig", "replace").splitlines() for text in (before, after)]
    return "\n".join(difflib.unified_diff(lines[0], lines[1], old, new, lineterm=""))


def queue(db: Connection, tenant: str | None = None) -> list[Held]:
    """Oldest first."""
    return [held(db, key, tenant) for key in db.scalars(queries.held(tenant)).all()]


def held(db: Connection, key: str, tenant: str | None = None) -> Held:
    item = find(db, key, tenant)
    if isinstance(item, Revision):
        served = catalog.find(db, item.tenant, item.skill)
        before = served.document if served else None
        title = f"Revision {item.number} of {item.skill}" if served else f"New Skill {item.skill}"
        after = revisions.document_now(served, item)
        target, voters, gates = item.candidate, item.evidence, item.gates
    else:
        before, after = None, render_lesson(item).encode()
        title = f"New Lesson for {item.skill or item.workflow_key}"
        target, gates = item.cluster, []
        voters = [vote.episode for vote in votes.latest(db, target, MOST_EVIDENCE)]
    return Held(
        id=item.id,
        kind=type(item).__name__.lower(),
        status=item.status,
        tenant=label(item.tenant),
        project=project_of(item.tenant),
        skill=item.skill,
        title=title,
        since=iso(item.created_at),
        diff=text_diff(before, after, "now", "proposed"),
        gates=gates,
        evidence=listings.evidence_rows(db, target, voters[:MOST_EVIDENCE]),
    )


def history(db: Connection, tenant: str, name: str) -> list[Row]:
    """Newest first."""
    found = revisions.history(db, tenant, name)
    if not found and not catalog.find(db, tenant, name):
        raise NotFound(f"no Skill is named {name}")
    return [*map(listings.revision_row, found)]


def diff(db: Connection, tenant: str, name: str, old: int | None, new: int | None) -> str:
    """By default, what the live revision changed; with `old` alone, from it to the live one."""
    if new is None:
        skill = tables.skills.get(db, ids.skill_id(tenant, name))
        if not (skill or catalog.find(db, tenant, name)):
            raise NotFound(f"no Skill is named {name}")
        if not (skill and (skill.live or old is not None)):
            raise NotFound(f"{name} has no live revision; `evolve history {name}` lists all")
        new = skill.live
    after = revisions.get(db, tenant, name, new)
    number = after.parent if old is None else old
    if number == 0 and not tables.revisions.get(db, ids.revision_id(tenant, name, 0)):
        served = catalog.find(db, tenant, name)
        before = served.document if served else None
    else:
        before = revisions.get(db, tenant, name, number).document
    return text_diff(before, after.document, f"revision {number}", f"revision {new}")
