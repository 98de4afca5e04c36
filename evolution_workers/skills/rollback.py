"""Serves an earlier revision again, for a person or after a revision has proved harmful."""

from sqlalchemy import Connection

from ..contracts.errors import Conflict
from ..contracts.records import Revision, Skill
from ..evidence import candidates
from ..ledger import tables
from . import revisions


def previous(db: Connection, skill: Skill) -> Revision:
    served = tables.revisions.c.status == "archived"
    older = tables.revisions.c.number < skill.live
    found = revisions.history(db, skill.tenant, skill.name, served, older)
    if not found:
        raise Conflict(f"{skill.name} has no earlier revision to go back to")
    return found[0]


def revert(db: Connection, skill: Skill, target: Revision, why: str, actor: str) -> None:
    """Every revision that this skips over is withdrawn, so that its text does not return."""
    if target.number == skill.live:
        raise Conflict(f"revision {target.number} of {skill.name} is already live")
    if target.status == "erased":
        raise Conflict(f"revision {target.number} was erased with the tasks that it rested on")
    if target.status not in ("archived", "withdrawn"):
        raise Conflict(f"revision {target.number} is {target.status}, and was never served")
    if not (target.number == 0 or target.was_served):
        raise Conflict(f"revision {target.number} was withdrawn before it went live")
    later = tables.revisions.c.number > target.number
    served = tables.revisions.c.status.in_(("live", "archived"))
    undone = revisions.history(db, skill.tenant, skill.name, later, served)
    revisions.note(db, target, "rolled_back", why, actor)
    # A person who goes back to a withdrawn text has seen its figures.
    target.watched &= target.status != "withdrawn"
    revisions.go_live(db, target, actor=actor)
    for revision in undone:
        revision.comment = why or revision.comment
        revisions.close(db, revision, "withdrawn", why, actor)
        candidates.reopen(db, revision, f"revision {revision.number} was rolled back")
