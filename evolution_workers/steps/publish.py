"""Writes a Skill's files after the ledger has changed."""

from ..jobs.leases import Lease
from ..ledger import tables
from ..skills import shadow
from ..skills.publishing import write_files


def publish(lease: Lease) -> None:
    with lease.finish() as db:
        settings, skill = lease.context.settings, tables.skills.get(db, lease.job.subject)
        if skill and settings.shadow and skill.live == skill.written:
            shadow.postpone(db, lease.job)
        elif skill:
            write_files(db, settings, skill)
