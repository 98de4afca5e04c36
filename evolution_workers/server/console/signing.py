"""Signing in with a reviewer's token, and out."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form
from fastapi.responses import RedirectResponse, Response

from ...control import signatures
from .request_context import ROOT, Anyone, own_form
from .sessions import LIFETIME_SECONDS, Session, new_key

router = APIRouter()

Field = Annotated[str, Form()]


def _onward(then: str) -> RedirectResponse:
    return RedirectResponse(then if then.startswith(f"{ROOT}/") else f"{ROOT}/", 303)


@router.get("/sign-in")
def sign_in_page(visit: Anyone, then: str = "") -> Response:
    return _onward(then) if visit.session else visit.render("sign_in", {"then": then})


@router.post("/sign-in", dependencies=[Depends(own_form)])
def sign_in(visit: Anyone, token: Field = "", reviewer: Field = "", then: str = "") -> Response:
    caller = visit.keys.identify(token.strip())
    if not caller or caller.role != "reviewer":
        refusal = {"then": then, "notice": ("bad", "That is not a reviewer's token.")}
        return visit.render("sign_in", refusal, 403)
    key, response = new_key(), _onward(then)
    visit.sessions.keep(key, Session(caller, reviewer.strip() and signatures.actor(reviewer)))
    visit.set_cookie(response, "session", key, LIFETIME_SECONDS)
    return response


@router.post("/sign-out", dependencies=[Depends(own_form)])
def sign_out(visit: Anyone) -> Response:
    visit.sessions.end(visit.key)
    response = RedirectResponse(visit.url("sign-in"), 303)
    visit.set_cookie(response, "session", "", 0)
    return response
