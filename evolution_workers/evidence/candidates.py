"""Every change of a candidate's state.

collecting ─▶ held or blocked ─▶ promoted, and from any of them back to collecting
"""

import time

from sqlalchemy import Connection

from ..contracts.records import Candidate, CandidateStatus, Revision, Skill
from ..learning.thresholds import start_round
from ..ledger import journal
from ..ledger.tables import candidates
from . import lessons


def move(
    db: Connection, candidate: Candidate, status: CandidateStatus, reason: str = "", event: str = ""
) -> None:
    """Store the new state, and journal it if it is a change."""
    if event or (candidate.status, candidate.reason) != (status, reason):
        journal.record(db, candidate.tenant, f"candidate_{event or status}", candidate.id, reason)
    candidate.status, candidate.reason = status, reason
    if status in ("collecting", "promoted"):
        candidate.lifts_wanted = 0
    candidates.save(db, candidate)


def retract(db: Connection, candidate: Candidate, reason: str = "") -> None:
    """Too little of its evidence is left, or else `reason` speaks against it."""
    move(db, candidate, "collecting", reason, event="retracted")


def reopen(db: Connection, revision: Revision, reason: str) -> None:
    """Its revision was refused or undone, so it needs a full new round of evidence."""
    if candidate := candidates.get(db, revision.candidate):
        start_round(candidate)
        move(db, candidate, "collecting", reason, event="reopened")


def explain(db: Connection, revision: Revision, reason: str, blocked: bool = False) -> None:
    """Say why its revision is not served."""
    if candidate := candidates.get(db, revision.candidate):
        move(db, candidate, "blocked" if blocked else candidate.status, reason)


def waive_failures(db: Connection, revision: Revision) -> None:
    """A reviewer has seen its figures, so only later tasks can withdraw it."""
    if candidate := candidates.get(db, revision.candidate):
        candidate.waived_at = time.time()
        candidates.save(db, candidate)


def follow_live(db: Connection, skill: Skill, live: Revision) -> None:
    """Bring the Skill's candidates, and the Lessons of their workflows, in line with `live`."""
    taught = {section.workflow_key for section in live.sections}
    for candidate in candidates.where(db, tenant=skill.tenant, skill=skill.name):
        included = candidate.workflow_key in taught
        founder = included and skill.learned and not candidate.scope
        if founder != candidate.founder:
            old, new = ("", skill.name) if founder else (skill.name, "")
            lessons.rebind(db, skill.tenant, candidate.workflow_key, old, new)
            candidate.founder = founder
            candidates.save(db, candidate)
        if included and candidate.id == live.candidate:
            move(db, candidate, "promoted")
        elif candidate.status == "promoted" and not included:
            move(db, candidate, "blocked", "it is not in the live revision")
