"""Erases Lessons, revisions and tenants: from the ledger, the Skills' files and the archive."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.errors import Conflict
from ..contracts.records import Candidate, Cluster, Lesson, Revision, Section, Skill
from ..contracts.settings import Settings
from ..evidence import candidates, lessons
from ..learning import pitfalls
from ..ledger import tables
from ..ledger.store import metadata
from ..library import files
from ..skills import catalog, publishing, revisions
from ..steps import retract

_event = tables.events.c


def erase_lessons(
    db: Connection, settings: Settings, cluster: Cluster, own: Sequence[Lesson]
) -> None:
    """All of a cluster's, also where a revision carries one as a pitfall."""
    if not own:
        return
    keys, lines = [lesson.id for lesson in own], set(map(pitfalls.text, own))
    tables.lessons.delete(db, tables.lessons.c.id.in_(keys))
    tables.votes.delete(db, tables.votes.c.target.in_(keys))
    tables.events.delete(db, _event.subject.in_(keys))
    if cluster.lesson:
        lessons.reopen(db, replace(cluster), new_round=False)
    carriers = [
        revision
        for revision in tables.revisions.where(db, tenant=cluster.tenant)
        if any(lines.intersection(section.pitfalls) for section in revision.sections)
    ]
    for live in (revision for revision in carriers if revision.status == "live"):
        for section in live.sections:
            if lines.intersection(section.pitfalls):
                rest = replace(section, pitfalls=[p for p in section.pitfalls if p not in lines])
                base = revisions.base_of(db, live.tenant, live.skill)
                imposed = revisions.draft(base, section.workflow_key, rest, "retraction")
                revisions.impose(db, imposed)
                if any(lines.intersection(each.pitfalls) for each in imposed.sections):
                    carriers = [*carriers, imposed]
    _erase_revisions(db, settings, carriers)


def erase_sections(
    db: Connection, settings: Settings, candidate: Candidate, doomed: Callable[[Section], bool]
) -> None:
    """Every revision in which the candidate's section is `doomed`."""
    history = revisions.history(db, candidate.tenant, candidate.skill)
    first = min((r.number for r in history if r.candidate == candidate.id), default=None)
    holders = [
        revision
        for revision in history
        if first is not None and revision.number >= first
        if (section := revisions.section_of(revision.sections, candidate.workflow_key))
        and doomed(section)
    ]
    if any(revision.status in ("live", *revisions.WAITING) for revision in holders):
        if any(revision.status == "live" for revision in holders):
            retract.withdraw_section(db, replace(candidate))
        elif candidate.status in ("held", "blocked"):
            candidates.retract(db, replace(candidate))
    _erase_revisions(db, settings, holders)
    for revision in revisions.history(db, candidate.tenant, candidate.skill) if holders else ():
        removes = not revisions.section_of(revision.sections, candidate.workflow_key)
        if removes and revision.workflow_key == candidate.workflow_key:
            revision.workflow_key = ""
            tables.revisions.save(db, revision, only=["workflow_key"])


def _erase_revisions(db: Connection, settings: Settings, doomed: Sequence[Revision]) -> None:
    """The only exception to a revision's never changing. The file is put right first."""
    for skill in tables.skills.many(db, {ids.skill_id(r.tenant, r.skill) for r in doomed}):
        _write_now(db, settings, skill)
    for revision in tables.revisions.many(db, [r.id for r in doomed if r.number]):
        tenant, name, number = revision.tenant, revision.skill, revision.number
        revision.sections, revision.block, revision.document = [], None, None
        revision.gates, revision.workflow_key, revision.comment = [], "", ""
        revisions.close(db, revision, "erased")
        about = f"{name} revision {number}"
        told = (_event.subject == ids.skill_id(tenant, name), _event.detail.startswith(f"{about}:"))
        db.execute(tables.events.table.update().where(*told).values(detail=about))
        for path in publishing.archive_folder(settings, tenant, name).glob(f"{number}-*"):
            path.unlink()


def _write_now(db: Connection, settings: Settings, skill: Skill) -> None:
    if cause := publishing.write_files(db, settings, skill):
        raise Conflict(f"the Skill {skill.name} must change, and cannot: {cause}")


def blank_events(db: Connection, subject: str) -> None:
    db.execute(tables.events.table.update().where(_event.subject == subject).values(detail=""))


def erase_unused_name(db: Connection, settings: Settings, tenant: str, name: str) -> None:
    """Of a Skill that we made or proposed, if nothing of it is left but its name."""
    key, place = ids.skill_id(tenant, name), {"tenant": tenant, "skill": name}
    skill = tables.skills.get(db, key)
    if (
        (skill and skill.document)
        or catalog.find(db, tenant, name)
        or tables.candidates.where(db, **place)
        or any(revision.document for revision in revisions.history(db, tenant, name))
    ):
        return
    for store in (tables.revisions, tables.activations):
        store.delete(db, store.c.tenant == tenant, store.c.skill == name)
    tables.skills.delete(db, tables.skills.c.id == key)
    tables.editions.delete(db, tables.editions.c.skill == key)
    bound = (_event.name == "cluster_bound") & (_event.tenant == tenant) & (_event.detail == name)
    tables.events.delete(db, (_event.subject == key) | bound)
    shutil.rmtree(publishing.archive_folder(settings, tenant, name), ignore_errors=True)


def erase_tenant(db: Connection, settings: Settings, tenant: str) -> None:
    """What people wrote in the tenant's folder stays; they may delete it."""
    for skill in tables.skills.where(db, tenant=tenant):
        if skill.live:
            revisions.go_live(db, revisions.get(db, tenant, skill.name, 0))
    for store in (tables.lessons, tables.clusters):
        store.delete(db, store.c.tenant == tenant)
    for skill in tables.skills.where(db, tenant=tenant):
        _write_now(db, settings, skill)
        tables.editions.delete(db, tables.editions.c.skill == skill.id)
    for table in metadata.tables.values():
        if "tenant" in table.c:
            db.execute(table.delete().where(table.c.tenant == tenant))
    folder, archive = files.tenant_folder(tenant), settings.home / "archive"
    shutil.rmtree(archive / folder, ignore_errors=True)
    for root in (settings.workspace, archive):
        for empty in (folder / "skills", folder, *folder.parents[:-1]):
            with suppress(OSError):
                (root / empty).rmdir()
