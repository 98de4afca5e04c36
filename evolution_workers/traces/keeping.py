"""What is kept of an outcome, wherever it is stored or sent."""

from ..contracts.outcome import Outcome
from ..learning.transcripts import bounded
from ..safety import scrub


def as_kept(outcome: Outcome, with_transcript: bool) -> Outcome:
    """Redacted, with a bounded transcript or none."""
    if outcome.transcript and not with_transcript:
        outcome = outcome.model_copy(update={"transcript": []})
    clean = scrub(outcome)  # first: a cut could leave half a secret that no rule knows
    if not clean.transcript:
        return clean
    return clean.model_copy(update={"transcript": bounded(clean.transcript)})
