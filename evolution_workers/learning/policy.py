"""The outcome policy: what an episode may be evidence for."""

from dataclasses import dataclass
from typing import Literal

from ..contracts.outcome import FAILED_VERDICTS, Outcome
from ..contracts.records import EpisodeClass
from ..safety import error_line
from .inference import worth_reflecting
from .outages import is_outage, passing_errors


@dataclass(frozen=True, slots=True)
class Failure:
    """Something that went wrong and may be the workflow's fault."""

    source: Literal["error", "verdict", "correction"]
    text: str
    position: int | None = None  # in the lineage


@dataclass(frozen=True, slots=True)
class Ruling:
    classed: EpisodeClass
    failures: tuple[Failure, ...] = ()
    note: str = ""
    for_model: bool = True  # False where only the miner, which costs nothing, should read it

    @property
    def succeeded(self) -> bool:
        return self.classed in ("success", "mixed")


def rule(outcome: Outcome) -> Ruling:
    verdict, inferred = outcome.final_verdict, outcome.verification == "inferred"
    if outcome.verification == "off":
        return _diagnostic("verification was off")
    has_calls = any(entry.role == "call" for entry in outcome.transcript)
    if verdict == "inconclusive" or (verdict is None and not (inferred or has_calls)):
        return _diagnostic("the verdict was inconclusive" if verdict else "there was no verdict")
    enough = worth_reflecting(outcome)
    if not enough and not has_calls:
        return _diagnostic("an inferred outcome with too little to reflect on")

    seen = _failures(outcome)
    own = [failure for failure in seen if not _external(failure)]
    if own and (passing := passing_errors(outcome.transcript)):
        own = [f for f in own if f.source != "error" or error_line(f.text) not in passing]
    if verdict is None:
        # It supports no Skill, so a model could find something only in its failures.
        return Ruling("unjudged", tuple(own), for_model=enough and bool(own))
    if verdict == "success":
        if any(status != "satisfied" for status in outcome.criteria_statuses.values()):
            return _diagnostic("a success with a criterion that was not satisfied")
        return Ruling("mixed" if own else "success", tuple(own), for_model=enough)
    if any(_external(failure) and not _recovered(outcome, failure) for failure in seen):
        # The verdict follows from the outage, however it is worded.
        own = [failure for failure in own if failure.source != "verdict"]
        if not own:
            note = "an outage, a rate limit or a missing program"
            return Ruling("unjudged" if has_calls else "diagnostic", note=note, for_model=False)
    elif not own:
        if outcome.lineage and outcome.lineage[-1].execution_status == "refused":
            return _diagnostic("the user refused a permission")
        own = [Failure("verdict", "")]
    return Ruling("failure", tuple(own), for_model=enough)


def measured_success(outcome: Outcome, ruling: Ruling) -> bool | None:
    """The verdict where it is a fair measure of a Skill: verified, and not due to an outage."""
    if outcome.verification != "verified" or ruling.classed in ("diagnostic", "unjudged"):
        return None
    if ruling.succeeded:
        return True
    outage = any(_external(f) and not _recovered(outcome, f) for f in _failures(outcome))
    return None if outage else False


def _diagnostic(note: str) -> Ruling:
    return Ruling("diagnostic", note=note, for_model=False)


def _failures(outcome: Outcome) -> list[Failure]:
    found = [
        Failure("error" if item.errored else "verdict", item.reason or item.verifier_lesson, at)
        for at, item in enumerate(outcome.lineage)
        if item.failed and item.execution_status != "refused"
    ]
    if outcome.final_verdict in FAILED_VERDICTS and outcome.lineage:
        last = outcome.lineage[-1]
        if last.reason and not last.failed and last.semantic_verdict is None:
            found.append(Failure("verdict", last.reason, len(outcome.lineage) - 1))
    return found + [Failure("correction", text) for text in outcome.corrections]


def _external(failure: Failure) -> bool:
    return failure.source != "correction" and is_outage(failure.text)


def _recovered(outcome: Outcome, failure: Failure) -> bool:
    return failure.source == "error" and recovery_position(outcome, failure) is not None


def recovery_position(outcome: Outcome, failure: Failure) -> int | None:
    """Where the tool that failed next worked, if it soon did."""
    if failure.position is None:
        return None
    lineage = outcome.lineage
    tool = lineage[failure.position].action_semantics
    # Much later, a call of the same tool is other work; the bound also keeps this linear.
    for at in range(failure.position + 1, min(failure.position + 50, len(lineage))):
        item = lineage[at]
        if item.action_semantics == tool and not item.failed and item.execution_status != "refused":
            return at
    return None
