"""What the forms do. Each calls `control`, then says what happened on the next page."""

import logging
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from fastapi.responses import Response

from ...client.backend import Who
from ...client.timeouts import REFUSALS
from ...contracts.errors import EvolveError
from ...contracts.records import Revision
from ...control import review, signatures, undo
from ...runtime.context import Context
from ...serving import exports
from ...skills import revisions
from .formatting import sentence, words
from .request_context import InTenant, own_form

log = logging.getLogger(__name__)

router = APIRouter(dependencies=[Depends(own_form)])

Number = Annotated[int, Form(ge=0, le=10**6)]


class Signed:
    """A form's reviewer and comment."""

    def __init__(
        self,
        visit: InTenant,
        reviewer: Annotated[str, Form()],
        comment: Annotated[str, Form()] = "",
    ) -> None:
        self.visit, self.reviewer = visit, signatures.actor(reviewer)
        self.comment = comment.replace("\r\n", "\n").strip()

    def act(self, action: Callable[[Context, str], str], *page: str) -> Response:
        """`action` is given the context and the tenant, and says what it did."""
        visit = self.visit
        try:
            told = visit.gateway.ask(visit.who or Who(), lambda c, t: action(c, t) + _finish(c))
            tone = "good"
        except (*REFUSALS, revisions.Obstructed) as error:
            tone, told = "bad", f"That did not go through: {error}."
        return visit.tell(tone, told, self.reviewer, visit.url(*page))


Signature = Annotated[Signed, Depends()]


def _finish(context: Context) -> str:
    try:
        return (
            "" if exports.refresh_if_here(context) else " A promotion worker will write the files."
        )
    except (EvolveError, OSError) as error:
        log.warning("%s", error)
        return " The exports could not be brought in step; the server's log has the cause."


@router.post("/review/{key}/{decision}")
def decide(by: Signature, key: str, decision: Literal["approve", "reject"]) -> Response:
    def action(context: Context, tenant: str) -> str:
        item = review.decide(context, key, decision == "approve", by.reviewer, by.comment, tenant)
        name = (
            f"revision {item.number} of {item.skill}"
            if isinstance(item, Revision)
            else "the Lesson"
        )
        return sentence(f"{name} is now {words(item.status)}")

    return by.act(action, "review")


@router.post("/skills/{name}/rollback")
def rollback(
    by: Signature,
    name: str,
    expected: Number,
    to: Annotated[int | None, Form(ge=0, le=10**6)] = None,
) -> Response:
    def action(context: Context, tenant: str) -> str:
        number = undo.rollback(context, tenant, name, by.reviewer, to, by.comment, expected)
        return f"{name} is back at revision {number}."

    return by.act(action, "skills", name, "history")


@router.post("/skills/{name}/retire")
def retire_skill(by: Signature, name: str, expected: Number) -> Response:
    def action(context: Context, tenant: str) -> str:
        undo.retire_skill(context, tenant, name, by.reviewer, by.comment, expected)
        return f"{name} is retired, and no longer served."

    return by.act(action, "skills", name)


@router.post("/skills/{name}/{change}")
def pin(by: Signature, name: str, change: Literal["pin", "unpin"], expected: Number) -> Response:
    def action(context: Context, tenant: str) -> str:
        undo.pin(context, tenant, name, by.reviewer, change == "pin", by.comment, expected)
        return f"{name} is {change}ned."

    return by.act(action, "skills", name)


@router.post("/lessons/{key}/{change}")
def change_lesson(by: Signature, key: str, change: Literal["retire", "restore"]) -> Response:
    def action(context: Context, tenant: str) -> str:
        if change == "retire":
            undo.retire_lesson(context, key, by.reviewer, by.comment, tenant)
        else:
            undo.restore_lesson(context, key, by.reviewer, tenant)
        return f"The Lesson is {change}d."

    return by.act(action, "lessons", key)
