"""Takes a workflow out of its Skill when too little of its evidence is left."""

from sqlalchemy import Connection

from ..contracts.records import Candidate
from ..evidence import candidates
from ..jobs.leases import Lease
from ..ledger import tables
from ..skills import revisions, shadow


def retract(lease: Lease) -> None:
    with lease.finish() as db:
        settings, candidate = lease.context.settings, tables.candidates.get(db, lease.job.subject)
        if candidate is None or candidate.support >= settings.min_successful_episodes:
            return
        base = revisions.base_of(db, candidate.tenant, candidate.skill)
        if settings.shadow and base.live and base.section(candidate.workflow_key):
            revisions.drop_waiting(db, candidate)
            shadow.postpone(db, lease.job)
        else:
            withdraw_section(db, candidate)


def withdraw_section(db: Connection, candidate: Candidate) -> None:
    candidates.retract(db, candidate)
    revisions.drop_waiting(db, candidate)
    base = revisions.base_of(db, candidate.tenant, candidate.skill)
    if (
        base.live
        and base.section(candidate.workflow_key)
        and (candidate.scope or candidate.founder)
    ):
        if len(base.sections) == 1:
            revisions.go_live(db, revisions.get(db, base.tenant, base.name, 0))
            return
        revisions.impose(db, revisions.draft(base, candidate.workflow_key, None, "retraction"))
