"""The one path from a draft to a live revision, whatever proposed it."""

from sqlalchemy import Connection

from ..contracts.errors import Conflict
from ..contracts.records import Revision, RevisionStatus
from ..contracts.settings import Settings
from ..evidence import candidates, next_steps
from ..learning.consensus import same_substance
from ..ledger import journal, tables
from . import binding, gates, revisions
from .revisions import WAITING, Obstructed, section_of


def submit(db: Connection, settings: Settings, revision: Revision) -> Revision:
    """Store a draft as rejected, waiting or live. The same waiting text is not stored twice."""
    base = revisions.open_base(db, revision.tenant, revision.skill)
    if base.live != revision.parent:
        raise Conflict("the Skill changed while its revision was drafted")
    open_or_undone = tables.revisions.c.status.in_((*WAITING, "withdrawn"))
    earlier = revisions.history(db, base.tenant, base.name, open_or_undone)
    if undone := next((r for r in earlier if r.status == "withdrawn" and _same(r, revision)), None):
        raise Obstructed(f"the same text was withdrawn as revision {undone.number}")
    revision.gates += gates.on_submission(settings, base, revision, earlier)
    waiting = next((r for r in earlier if r.status in WAITING), None)
    if waiting and _same(waiting, revision):
        rerun = {result.gate for result in revision.gates} | {gates.APPROVAL}
        waiting.gates = revision.gates + [g for g in waiting.gates if g.gate not in rerun]
        waiting.evidence, waiting.inferred = revision.evidence, revision.inferred
        tables.revisions.save(db, waiting)
        return advance(db, settings, waiting)
    if waiting and _next_status(db, settings, revision) in WAITING:
        if (
            waiting.workflow_key != revision.workflow_key
            or waiting.status == "canary"
            or waiting.origin not in ("miner", "model")
        ):
            raise Obstructed(f"revision {waiting.number} of this Skill waits for a decision")
        revisions.close(db, waiting, "replaced")
    revisions.add(db, revision)
    journal.tally(db, "gates", base.tenant, {f"{g.gate}:{g.verdict}": 1 for g in revision.gates})
    return advance(db, settings, revision, new=True)


def _same(one: Revision, other: Revision) -> bool:
    if one.workflow_key != other.workflow_key:
        return False
    ours, theirs = (section_of(r.sections, other.workflow_key) for r in (one, other))
    return same_substance(ours, theirs) if ours and theirs else ours is theirs


def _next_status(db: Connection, settings: Settings, revision: Revision) -> RevisionStatus:
    verdicts = {result.verdict for result in revision.gates}
    if "fail" in verdicts:
        return "rejected"
    if binding.is_due(db, settings, revision):
        return "pending_eval"  # which no approval waives
    if settings.shadow:
        return "shadow"
    if "hold" in verdicts and not revision.approved:
        return "pending_approval"
    # A new Skill has nothing to be tried against.
    return "canary" if settings.canary_share and not revision.creates else "live"


def advance(
    db: Connection,
    settings: Settings,
    revision: Revision,
    new: bool = False,
    actor: str = "",
    skip_canary: bool = False,
) -> Revision:
    """Move a stored, waiting revision as far as its gates and the settings let it go."""
    status = _next_status(db, settings, revision)
    if status == "pending_eval":
        binding.request(db, revision)
    if status == "live" or (status == "canary" and skip_canary):
        revisions.go_live(db, revision, actor=actor)
    elif new or status != revision.status:
        revisions.close(db, revision, status, revisions.objections(revision), actor)
        if status == "rejected":
            candidates.reopen(db, revision, revisions.objections(revision))
        elif status == "canary":
            revisions.start_canary(db, revision, settings.canary_share)
        elif status == "pending_approval":
            next_steps.after_held(db, settings, revision)
    return revision
