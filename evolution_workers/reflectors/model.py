"""Reflection by a model: one request for a group, and every reply validated here."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from ..contracts.errors import EvolveError, describe
from ..contracts.replies import MOST_ITEMS, Labelled
from .limits import TokenLimits
from .provider import Completion, Request, estimated_tokens, extract_json
from .requests import number_in

Reply = TypeVar("Reply", bound=BaseModel)
Answer = TypeVar("Answer")
Item = TypeVar("Item", bound=Labelled)

LONGEST_REPLY = 8_000  # tokens; many models can give no more


class BadReply(EvolveError):
    """The model answered, but not in the form that was asked for."""


def most_that_fit(count: int, build: Callable[[int], Request], limits: TokenLimits) -> int:
    """How many of `count` items one call can take, by its prompt and by its reply. At least one."""

    def fits(taken: int) -> bool:
        request = build(taken)
        longest = min(LONGEST_REPLY, limits.longest_reply or LONGEST_REPLY, limits.call_tokens // 3)
        room = limits.prompt_room(request.reply_tokens)
        return request.reply_tokens <= longest and estimated_tokens(request) <= room

    return (
        count
        if fits(count)
        else max(1, bisect_left(range(1, count), True, key=lambda n: not fits(n)))
    )


def by_number(items: Sequence[Item], count: int) -> dict[int, Item]:
    """By the place of the cluster that each names. The first for a label counts."""
    places = {str(at + 1): at for at in range(count)}
    named = ((places.get(number_in(item.label)), item) for item in reversed(items))
    return {at: item for at, item in named if at is not None}


class ModelReflector:
    """Serves one group. After a bad reply, the next request says what was wrong with it."""

    def __init__(self, complete: Callable[[Request], Completion]) -> None:
        self._complete = complete
        self._complaint = ""

    def ask(self, request: Request, reply: type[Reply]) -> tuple[Reply, bool]:
        """The items that are sound, and whether those are all that the model had to say."""
        return self._ask(request, lambda completion: _parsed(completion, reply))

    def ask_for_one(self, request: Request, reply: type[Reply]) -> Reply:
        return self._ask(request, lambda x: reply.model_validate_json(extract_json(x.text)))

    def _ask(self, request: Request, parse: Callable[[Completion], Answer]) -> Answer:
        if self._complaint:
            note = f"\nYour last reply was unusable ({self._complaint}). Reply again, briefly."
            request = replace(request, user=request.user + note)
        completion = self._complete(request)
        try:
            answer = parse(completion)
        except ValueError as error:
            cause = (
                describe(error)
                if isinstance(error, ValidationError)
                else "it is not the JSON asked for"
            )
            raise self.complain(
                request, "it was cut off" if completion.truncated else cause
            ) from None
        self._complaint = ""
        return answer

    def complain(self, request: Request, cause: str) -> BadReply:
        self._complaint = cause
        return BadReply(f"the model's {request.purpose} is unusable: {cause}")


def _parsed(completion: Completion, reply: type[Reply]) -> tuple[Reply, bool]:
    text, is_whole = extract_json(completion.text), True
    try:
        data = from_json(text)
    except ValueError:
        if not completion.truncated:
            raise
        data, is_whole = _before_the_cut(completion.text), False
    if not isinstance(data, dict) or reply.model_fields.keys().isdisjoint(data):
        raise ValueError
    try:
        answer = reply.model_validate(data)
    except ValidationError as error:
        answer, is_whole = _without_bad_items(data, reply, error), False
    lists: list[list[Any]] = [*vars(answer).values()]
    if not (is_whole or any(lists)):
        raise ValueError
    return answer, is_whole and max(map(len, lists)) < MOST_ITEMS


def _before_the_cut(text: str) -> Any:
    """The items that were finished."""
    answer = re.sub(r"(?s)\A.*</think(?:ing)?>", "", text)
    data = from_json(answer[answer.index("{") :], allow_partial=True)
    with suppress(AttributeError, IndexError):
        [items for items in data.values() if items][-1].pop()
    return data


def _without_bad_items(data: dict[str, Any], reply: type[Reply], error: ValidationError) -> Reply:
    bad = {problem["loc"][:2] for problem in error.errors()}
    answer = reply.model_validate(
        {
            name: [item for at, item in enumerate(items) if (name, at) not in bad]
            for name, items in data.items()
            if isinstance(items, list)
        }
    )
    if not any(vars(answer).values()):
        raise error
    return answer
