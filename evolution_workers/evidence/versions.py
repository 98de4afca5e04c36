"""Tells a replay of a task's outcome from a fuller reading of it, and from a later outcome."""

from ..contracts import ids
from ..contracts.outcome import Outcome
from ..contracts.records import Episode
from ..ledger.transcripts import Packed

_DIGESTS_KEPT = 192


def digests_of(outcome: Outcome, transcript: Packed | None) -> list[str]:
    """Of what was said, not of how: defaults that are spelled out make no difference.

    The first leaves out the project and the transcript, which each add one. So an outcome that
    comes again with less is known, and one that comes again with more is not.
    """
    apart = {"task_id", "root_task_id", "family", "run_id", "project", "checkout", "transcript"}
    content = outcome.model_dump_json(exclude_defaults=True, exclude=apart)
    digests = [ids.fingerprint(content, outcome.family or outcome.root)]
    if outcome.project:
        digests.append(f"project:{ids.fingerprint(digests[-1], outcome.project)}")
    if transcript:
        whole = ids.fingerprint(digests[-1], transcript.entries, transcript.prompt)
        digests.append(f"transcript:{whole}")
    return digests


def merged(earlier: Episode, episode: Episode) -> list[str]:
    older = [digest for digest in earlier.digests if digest not in episode.digests]
    return [*older, *episode.digests][-_DIGESTS_KEPT:]


def supersedes(episode: Episode, outcome: Outcome, earlier: Episode) -> bool:
    if earlier.status == "forgotten" or episode.digests[-1] in earlier.digests:
        return False
    # A newer reader may end a conversation's first task sooner than an older one did.
    reread = outcome.verification == "inferred" and _tells_more(episode, earlier)
    return reread or not _ended_before(episode, earlier)


def is_reread(episode: Episode, outcome: Outcome, earlier: Episode) -> bool:
    """Whether it tells of the same events again, so that feedback on them still holds."""
    if episode.digests[0] in earlier.digests:
        return True
    same_trace = outcome.verification == "inferred" and episode.dated and earlier.dated
    return (same_trace or _tells_more(episode, earlier)) and not _ended_before(earlier, episode)


def _ended_before(one: Episode, other: Episode) -> bool:
    return one.dated and other.dated and one.completed_at < other.completed_at


def _tells_more(episode: Episode, earlier: Episode) -> bool:
    """Whether it is the first to come with a project, or with a transcript."""
    new, old = ({digest.rpartition(":")[0] for digest in e.digests} for e in (episode, earlier))
    return bool(new - old)
