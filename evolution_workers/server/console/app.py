"""The console as an application within the server's, with its own headers and error pages."""

import logging
from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, Response
from starlette.exceptions import HTTPException

from ...client.timeouts import explain
from ...contracts.errors import EvolveError, http_status
from . import actions, pages, signing
from .formatting import sentence
from .request_context import ROOT, Elsewhere, Visit
from .sessions import Sessions

log = logging.getLogger(__name__)

_FORM_BYTES = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATIC = {"console.css": "text/css", "icon.svg": "image/svg+xml"}


def mount_console(server: FastAPI) -> None:
    """The server's own middleware checks `Host`, `Origin` and `Sec-Fetch-Site` first."""
    console = FastAPI(openapi_url=None)
    for name in ("settings", "keys", "gateway"):
        setattr(console.state, name, getattr(server.state, name))
    console.state.sessions = Sessions()
    for kind in (Elsewhere, EvolveError, HTTPException, RequestValidationError):
        console.add_exception_handler(kind, _answer)
    console.middleware("http")(_guard)
    console.add_api_route("/static/{name}", _static)
    for router in (pages.router, signing.router, actions.router):
        console.include_router(router)
    server.mount(ROOT, console)
    for path in ("/", ROOT):
        server.add_api_route(path, _to_console, include_in_schema=False)


async def _to_console() -> Response:
    return RedirectResponse(f"{ROOT}/")


def _static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404)
    return Response((files(__package__) / "static" / name).read_bytes(), media_type=_STATIC[name])


async def _guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        if request.method == "POST" and not _is_small(request):
            raise HTTPException(413, f"a form must state its length, at most {_FORM_BYTES} bytes")
        response = await respond(request)
    except Exception as error:  # whatever it is, a person gets a page
        response = await _answer(request, error)
    response.headers.update(_HEADERS)
    return response


def _is_small(request: Request) -> bool:
    """A form is read before its sender is known."""
    length = request.headers.get("content-length", "")
    chunked = "transfer-encoding" in request.headers
    return not chunked and length.isdecimal() and float(length) <= _FORM_BYTES


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, Elsewhere):
        return RedirectResponse(error.url, 303)
    status, cause = _diagnosis(error)
    visit = getattr(request.state, "visit", None) or Visit(request)
    return visit.render("error", {"status": status, "cause": sentence(cause)}, status)


def _diagnosis(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return (
            error.status_code,
            "there is no such page" if error.status_code == 404 else error.detail,
        )
    if isinstance(error, RequestValidationError):
        return 422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    if code := http_status(error):
        return code, str(error)
    log.warning("%s", explain(error))  # it may name hosts and paths
    return 503, (
        "the ledger or the Skills' files cannot be used just now; the server's log has the cause. "
        "If you were changing something, look at it before you try again"
    )
