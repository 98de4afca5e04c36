"""What users' own gates, policies and evaluators look like. Settings name them: `module:name`."""

from typing import Any, Protocol, TypedDict

from .outcome import Outcome
from .records import GateResult, Revision


class Gate(Protocol):
    def __call__(self, revision: Revision) -> GateResult | None:
        """`fail` rejects the revision, `hold` leaves it to a person, and None passes."""


class Trial(TypedDict):
    skill: str
    document: str | None  # None: the agent works without the Skill
    case: dict[str, Any]
    seed: int  # the same for both texts of a pair


class ReviewPolicy(Protocol):
    def __call__(self, outcome: Outcome) -> bool:
        """Whether to reflect on this redacted outcome. If not, its episode is diagnostic."""
