"""What is kept of an outcome, wherever it is stored or sent."""

from ..contracts.outcome import Outcome
from ..learning.transcripts import bounded
from ..safety import scrub


def as_sent(outcome: Outcome, with_transcript: bool) -> Outcome:
    """Redacted. An agent may be waiting, so bounding a transcript of its own is left to intake."""
    if outcome.transcript and not with_transcript:
        outcome = outcome.model_copy(update={"transcript": []})
    return scrub(outcome)


def as_kept(outcome: Outcome, with_transcript: bool) -> Outcome:
    """Redacted, with a bounded transcript or none."""
    clean = as_sent(outcome, with_transcript)  # first: a cut could leave half a secret
    if not clean.transcript:
        return clean
    return clean.model_copy(update={"transcript": bounded(clean.transcript)})
