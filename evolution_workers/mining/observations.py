"""Sightings as the observations that votes hold, and a cluster's observations as a note."""

from collections.abc import Sequence

from ..contracts.notes import Deed, Remedy, Sighting
from ..contracts.outcome import Outcome
from ..contracts.replies import Eligibility, Observation
from ..learning.phrases import code
from ..learning.policy import Ruling
from .acts import Story
from .commands import command, commands
from .conventions import convention
from .corrections import corrections
from .errors import errors
from .fixes import fix
from .note import Note
from .rewrites import rewrite, rewrites
from .verdicts import verdict, verdicts

MOST_OBSERVATIONS = 100

_RELATED = Observation(eligibility=Eligibility(reason="workflow_related", confidence=1))
_SUMMARIES = {
    "error": '{call} fails with the error "{said}".',
    "verdict": 'Work with {name} meets {link} "{said}".',
    "correction": "The user asks for {call} afterwards.",
    "rewrite": "The user has code in {call} written anew.",
    "command": "{call} is one of the project's commands.",
}


def observe(outcome: Outcome, ruling: Ruling) -> list[Observation]:
    """One for each cluster that the episode is evidence for."""
    story = Story(outcome)
    told = [*corrections(story), *rewrites(story)]
    # What was done on being corrected is a convention, and what it replaced did not really work.
    corrected = {
        deed.name for one in told if not one.asked for deed in (one.deed, one.other) if deed
    }
    failures = [*errors(story)]
    corrected |= {one.deed.name for one in failures if one.veto}
    seen = [*failures, *verdicts(story, outcome, ruling), *told, *commands(story, corrected)]
    skill = outcome.primary.skill_name if outcome.primary else ""
    found: dict[tuple[str, str], Observation] = {}
    for one in seen:
        for at, key in enumerate(one.keys):
            if key not in found:
                found[key] = _observation(one, at, skill)
    return [*found.values()][:MOST_OBSERVATIONS]


def _observation(seen: Sighting, at: int, skill: str) -> Observation:
    deed = seen.deed
    name = seen.links[at] if seen.kind == "command" else deed.name
    summary = _SUMMARIES[seen.kind].format(
        call=code(name), name=name, said=seen.said, link="".join(seen.links)
    )
    is_failure = seen.kind in ("error", "verdict")
    fields = {
        # A project's commands and conventions hold whichever Skill is in use.
        "skill_name": skill if deed.kind == "tool" and is_failure else "",
        "workflow_key": seen.keys[at][0],
        "pattern_key": seen.keys[at][1],
        "pattern_summary": summary,
        "applies_when": [f"About to call {code(name)}"] if is_failure else [],
        "tools": deed.words if seen.kind == "verdict" else [name] * (deed.kind != "file"),
        "seen": seen,
    }
    return _RELATED.model_copy(update=fields)


def write(observations: Sequence[Observation]) -> Note | None:
    """The note that a cluster's observations agree on, if any. They are newest first."""
    seen = sightings(observations)
    if seen[0].kind == "command":
        return command(seen, observations[0].tools[0])
    writers = {"error": fix, "correction": convention, "rewrite": rewrite, "verdict": verdict}
    return writers[seen[0].kind](seen)


def sightings(observations: Sequence[Observation]) -> list[Sighting]:
    return [observation.seen or _of_first_format(observation) for observation in observations]


def _of_first_format(observation: Observation) -> Sighting:
    """A vote of ledger format 0001 has its quotation in the summary, and only names besides."""
    about, _, quote = observation.pattern_summary.removesuffix('".').partition(' "')
    if about.startswith("Work with "):
        work, _, by = about.removeprefix("Work with ").rpartition(" meets ")
        deed, trusted = Deed(name=work, words=observation.tools), by == "the verdict"
        return Sighting(kind="verdict", deed=deed, said=quote, links=[by], trusted=trusted)
    deed, recovery = Deed(name="".join(observation.tools[:1])), observation.recovery
    seen = Sighting(kind="error", deed=deed, said=quote, retried=recovery is not None)
    if recovery:
        seen.remedies = [Remedy(how="step", key=x, deed=Deed(name=x)) for x in recovery.called]
        seen.remedies += [Remedy(how="change", key=x, deed=deed) for x in recovery.changed]
    return seen
