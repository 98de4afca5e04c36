"""The catalog: the ledger's copy of the Skills on disk, for workers that have no disk."""

import logging
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.errors import Conflict, InvalidInput
from ..contracts.records import Edition, Skill, Source
from ..contracts.settings import Settings
from ..contracts.tenants import SHARED, owner_of, project_of, served_in
from ..contracts.work import Flag
from ..evidence import next_steps
from ..ledger.tables import editions, flags, revisions, skills
from ..library import block, files
from ..library.document import parse
from ..runtime.context import Context

log = logging.getLogger(__name__)

Entry = TypeVar("Entry", Skill, sa.Row[Any])

_STAMPS = sa.select(skills.c.name, skills.c.stamp).where(
    skills.c.tenant == sa.bindparam("tenant"), skills.c.present == sa.true()
)


def find(db: Connection, tenant: str, name: str) -> Skill | None:
    """The Skill that a tenant's agents get under this name: its own, else one that it inherits.

    A project inherits from its owner, and an owner the built-in and installed Skills.
    """
    own = skills.get(db, ids.skill_id(tenant, name))
    if own and own.present:
        return own
    above = None if tenant == SHARED else find(db, parent(tenant), name)
    if above:
        above.canary, above.canary_share = (own.canary, own.canary_share) if own else (0, 0)
        above.pinned |= bool(own and own.pinned)
        if own and own.retired:  # for this tenant alone, so its entry stands in the other's place
            above.id, above.retired = own.id, True
    return above


def holder(db: Connection, owner: str, name: str, revised: bool = False) -> str:
    """Whose Skill a bare name means: the owner's, or else that of the one project that has it.

    `revised` prefers a tenant in which the Skill has revisions.
    """
    theirs = sa.select(revisions.c.tenant).where(revisions.c.skill == name)
    holders = set[str](db.scalars(theirs.where(*revisions.of_tenant(owner)).distinct()))
    if not (revised and holders):
        if find(db, owner, name):
            return owner
        present = (skills.c.name == name, skills.c.present, *skills.of_tenant(owner))
        holders.update(db.scalars(sa.select(skills.c.tenant).where(*present)))
    if owner in holders or not holders:
        return owner
    if len(holders) > 1:
        projects = ", ".join(sorted(map(project_of, holders)))
        raise Conflict(f"several projects have a Skill {name}; add --project: {projects}")
    return holders.pop()


def parent(tenant: str) -> str:
    """Whose Skills it inherits."""
    return owner_of(tenant) if project_of(tenant) else SHARED


def visible(entries: Iterable[Entry], tenant: str) -> dict[str, Entry]:
    """By name, those of the entries that decide what the tenant is served, retired ones too."""
    order = [SHARED, *reversed(served_in(tenant))]
    ranked = sorted(entries, key=lambda entry: (entry.name, order.index(entry.tenant)))
    return {entry.name: entry for entry in ranked if entry.present or entry.retired}


def entry(db: Connection, tenant: str, name: str) -> Skill:
    """The tenant's own entry, or a blank one that is not stored yet."""
    key = ids.skill_id(tenant, name)
    return skills.get(db, key) or Skill(
        id=key, tenant=tenant, name=name, description="", document=b"", digest="", present=False
    )


def root(settings: Settings, tenant: str) -> Path:
    return settings.workspace / files.tenant_folder(tenant) / "skills"


def on_disk(settings: Settings, tenant: str) -> dict[str, tuple[files.Found, Source]]:
    roots: list[tuple[Path, Source]] = [(root(settings, tenant), "workspace")]
    if tenant == SHARED:
        roots = [(settings.folder(path), "builtin") for path in settings.builtin_skills]
        roots += [(settings.folder(path), "installed") for path in settings.installed_skills]
    return {found.name: (found, source) for path, source in roots for found in files.discover(path)}


def path_of(settings: Settings, skill: Skill) -> Path:
    """Where a workspace Skill's file is, or would be."""
    return root(settings, skill.tenant) / (skill.file or f"{skill.name}/SKILL.md")


def file_of(settings: Settings, skill: Skill) -> Path | None:
    """Where any Skill's file is, a built-in or installed one's too."""
    if skill.tenant != SHARED:
        return path_of(settings, skill)
    shared = on_disk(settings, SHARED).get(skill.name)
    return shared[0].path if shared else None


def tenants(db: Connection) -> set[str]:
    return {"", *db.scalars(sa.select(skills.c.tenant).distinct())} - {SHARED}


def _disk(settings: Settings) -> str:
    return f"disk-{ids.fingerprint(socket.gethostname(), str(settings.workspace))}"


def claim_disk(context: Context) -> None:
    """Note that the Skills live in this workspace, so that an action taken here may write them."""
    with context.ledger.write() as db:
        flags.put(db, Flag(id=_disk(context.settings), value=1))


def owns_disk(db: Connection, settings: Settings) -> bool:
    return settings.on_sqlite or flags.get(db, _disk(settings)) is not None


def has_disk(db: Connection) -> bool:
    """Whether any process has claimed one."""
    return flags.count(db, flags.c.id.startswith("disk-")) > 0


def scan(context: Context, only: Iterable[str] | None = None) -> None:
    """Take in what people added, edited or deleted, for some tenants or all. Cheap if nothing."""
    settings = context.settings
    with context.ledger.read() as db:
        wanted = tenants(db) if only is None else only
        owners = [SHARED, *sorted({each for tenant in wanted for each in served_in(tenant)})]
        known = {owner: dict(db.execute(_STAMPS, {"tenant": owner}).all()) for owner in owners}
    for owner, stamps in known.items():
        present = on_disk(settings, owner)
        changed = {name for name, (found, _) in present.items() if stamps.get(name) != found.stamp}
        if changed := changed | (stamps.keys() - present.keys()):
            with context.ledger.write() as db:
                # Only under the writer's turn is it sure that no revision is half published.
                present = on_disk(settings, owner)
                for name in sorted(changed):
                    _take_in(db, settings, owner, name, present.get(name))


def freshen(context: Context, tenant: str, name: str) -> None:
    """Scan only if this one Skill's file is not as the catalog says."""
    for each in served_in(tenant):
        with context.ledger.read() as db:
            skill = entry(db, each, name)
        if files.stamp_of(path_of(context.settings, skill)) != (
            (skill.present and skill.stamp) or ""
        ):
            scan(context, [each])


def _take_in(
    db: Connection,
    settings: Settings,
    tenant: str,
    name: str,
    file: tuple[files.Found, Source] | None,
) -> None:
    skill = entry(db, tenant, name)
    if skill.live != skill.written:
        return  # its publish job reads the file
    obstacle, was_present = skill.obstacle, skill.present
    if file:
        found, skill.source = file
        skill.learned &= skill.live > 0
        read_into(db, settings, skill, found.path)
    else:
        skill.present = False
    skills.put(db, skill)
    if skill.present and (not was_present or obstacle != skill.obstacle):
        next_steps.after_obstacle_cleared(db, tenant, name)


def read_into(db: Connection, settings: Settings, skill: Skill, path: Path) -> None:
    """Make the entry say what the file says. The caller saves it."""
    skill.stamp, skill.file = files.stamp_of(path), f"{path.parent.name}/{path.name}"
    try:
        document = files.read(path)
    except InvalidInput as error:
        log.warning("cannot read a Skill: %s", error)
        skill.present, skill.obstacle = False, str(error)
        return
    skill.present = document is not None
    if document is None:
        return
    header = parse(document)
    skill.document, skill.digest = document, ids.digest(document)
    skill.description = header.description.replace("\0", "")
    skill.requires_programs = header.requires_programs
    skill.requires_variables = header.requires_variables
    skill.obstacle = _obstacle(settings, skill, path)
    note_edition(db, skill.id, skill.digest, skill.written)
    canary = skill.canary and revisions.get(
        db, ids.revision_id(skill.tenant, skill.name, skill.canary)
    )
    if canary and not skill.obstacle:
        note_edition(
            db, skill.id, ids.digest(block.with_block(document, canary.block)), canary.number
        )


def note_edition(db: Connection, skill: str, digest: str, revision: int) -> None:
    editions.delete(db, editions.c.skill == skill, editions.c.digest == digest)
    editions.add(db, Edition(skill=skill, digest=digest, revision=revision))


def _obstacle(settings: Settings, skill: Skill, path: Path) -> str:
    if skill.source == "workspace" and files.escapes(path, settings.workspace):
        return "its file is linked from outside the workspace"
    try:
        block.read_block(skill.document)
    except InvalidInput as error:
        return str(error)
    return ""
