"""Every gate that a revision passes, in order. One `fail` rejects it; one `hold` asks a person.

The evaluation gate may take hours, so it follows these as a step of its own: see `binding`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..contracts.records import GateResult, Lesson, Revision, Vote
from ..contracts.settings import Settings
from ..evidence.independence import ONE_USER
from ..learning import gates as rules
from ..learning import repair, track_record
from ..learning.consensus import Success, same_steps
from ..runtime import plugins
from .revisions import Base, section_of

APPROVAL = "approval"


@dataclass(slots=True)
class Evidence:
    """What a learned revision rests on, each list newest first."""

    votes: list[Vote]
    successes: list[Success]
    lessons: list[Lesson]  # active ones of its workflow
    served: list[Revision]  # earlier ones of its workflow
    record: track_record.TrackRecord
    one_user: bool  # it rests on one of several users


def on_draft(
    settings: Settings, base: Base, draft: Revision, evidence: Evidence | None = None
) -> Iterator[GateResult]:
    """The gates that run outside a transaction, since the user's own may be slow."""
    need, key = settings.min_successful_episodes, draft.workflow_key
    if section := section_of(draft.sections, key):
        before = len(base.served.document) if base.served else 0
        yield rules.structure(base.name, section)
        yield rules.safety(section)
        yield rules.length(section, base.section(key), before, len(draft.document or b""))
        if evidence:
            yield rules.risk(section, base.section(key), evidence.successes)
    if evidence:
        if draft.repair:
            yield repair.rounds(evidence.served)
        yield rules.effectiveness(evidence.votes, evidence.successes, need)
        yield track_record.gate(evidence.record, need)
        yield _independence(evidence.one_user)
        yield rules.generality(evidence.successes)
        yield rules.conflicts(evidence.successes, need)
        yield rules.lessons(evidence.lessons, evidence.votes, evidence.successes, need)
    yield from plugins.run_gates(settings, draft)


def on_submission(
    settings: Settings, base: Base, draft: Revision, earlier: list[Revision]
) -> list[GateResult]:
    """The gates that depend on the Skill's state at the moment that the draft is stored."""
    return _past_harm(base, draft, earlier) + _approval(settings, base)


def _independence(one_user: bool) -> GateResult:
    reason = ONE_USER if one_user else ""
    return GateResult(gate="independence", verdict="hold" if reason else "pass", reason=reason)


def _past_harm(base: Base, revision: Revision, earlier: list[Revision]) -> list[GateResult]:
    """Steps that were withdrawn do not slip back in with some other line changed."""
    key = revision.workflow_key
    ours, live = section_of(revision.sections, key), base.section(key)
    if ours is None or (live and same_steps(live, ours)):
        return []
    for undone in earlier:
        theirs = section_of(undone.sections, key)
        if undone.status == "withdrawn" and theirs and same_steps(theirs, ours):
            reason = f"its steps were withdrawn as revision {undone.number}"
            return [GateResult(gate="history", verdict="hold", reason=reason)]
    return []


def _approval(settings: Settings, base: Base) -> list[GateResult]:
    held = {
        "none": False,
        "handwritten": base.served is not None and not base.served.learned,
        "create": base.served is None,
        "all": True,
    }[settings.approval]
    reason = f"the setting approval is {settings.approval}"
    return [GateResult(gate=APPROVAL, verdict="hold", reason=reason)] if held else []
