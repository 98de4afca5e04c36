"""Reflection by a model: one request a judgement, and every reply validated here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..contracts.errors import EvolveError, describe
from ..contracts.outcome import Outcome
from ..contracts.records import Lesson
from ..contracts.replies import Assessment, LessonProposal, Observation, Validation
from ..learning.policy import Ruling
from ..learning.shortlist import Shortlist
from . import requests
from .provider import Completion, Request, extract_json

Reply = TypeVar("Reply", bound=BaseModel)


class BadReply(EvolveError):
    """The model answered, but not in the form that was asked for."""


class ModelReflector:
    """Serves one job. After a bad reply, the next request says what was wrong with it."""

    def __init__(self, complete: Callable[[Request], Completion]) -> None:
        self._complete = complete
        self._complaint = ""

    def assess(self, outcome: Outcome, ruling: Ruling, known: Shortlist) -> Assessment:
        return self._ask(requests.assessment(outcome, ruling, known), Assessment)

    def synthesize(
        self, observations: Sequence[Observation], lessons: Sequence[Lesson]
    ) -> LessonProposal:
        return self._ask(requests.synthesis(observations, lessons), LessonProposal)

    def validate(self, proposal: LessonProposal, observations: Sequence[Observation]) -> Validation:
        return self._ask(requests.validation(proposal, observations), Validation)

    def _ask(self, request: Request, reply: type[Reply]) -> Reply:
        if self._complaint:
            note = f"\nYour last reply was unusable ({self._complaint}). Reply again, briefly."
            request = replace(request, system=request.system + note)
        completion = self._complete(request)
        try:
            answer = reply.model_validate_json(extract_json(completion.text))
        except ValidationError as error:
            self._complaint = "it was cut off" if completion.truncated else describe(error)
            raise BadReply(
                f"the model's {request.purpose} is unusable: {self._complaint}"
            ) from None
        self._complaint = ""
        return answer
