"""One request from a browser: who it is, which tenant it looks at, and how it is answered."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from sqlalchemy import Connection

from ...client.backend import Who
from ...contracts.settings import Settings
from ...contracts.tenants import label, tenant_of
from ...runtime.context import Context
from ...views import counts
from ..auth import Caller, Keys
from ..gateway import Gateway
from .formatting import templates
from .sessions import Session, Sessions, new_key

ROOT = "/console"


class Elsewhere(Exception):
    """The browser must visit another page first."""

    def __init__(self, url: str) -> None:
        self.url = url


class Visit:
    def __init__(self, request: Request) -> None:
        state, self.request = request.app.state, request
        self.settings: Settings = state.settings
        self.keys: Keys = state.keys
        self.gateway: Gateway = state.gateway
        self.sessions: Sessions = state.sessions
        self.who: Who | None = None
        # A link from another site arrives with no cookie. The one that it is then given must
        # not replace a signed-in one, so there are two.
        self.key = request.cookies.get(self.cookie("session"), "")
        self.session = self.sessions.get(self.key) if self.keys else None
        self._known = bool(self.session)
        if not self.session:
            self.key = "visitor " + self._visitor
        if not self.keys:
            self.session = self.sessions.get(self.key) or Session(Caller("reviewer"))

    @cached_property
    def _visitor(self) -> str:
        return self.request.cookies.get(self.cookie("visitor")) or new_key()

    def cookie(self, kind: str) -> str:
        """Cookies ignore ports, and two workspaces may be served side by side."""
        port = self.request.headers.get("host", "").rpartition(":")[2]
        return f"evolve_{kind}_{port if port.isascii() and port.isdecimal() else ''}"

    def set_cookie(self, response: Response, kind: str, value: str, age: int | None = None) -> None:
        secure = self.request.scope["scheme"] == "https"
        response.set_cookie(
            self.cookie(kind),
            value,
            age,
            path=ROOT,
            secure=secure,
            httponly=True,
            samesite="strict",
        )

    @property
    def tied_to(self) -> Who | None:
        return self.session.caller.tied_to if self.session else None

    @property
    def can_switch(self) -> bool:
        if not self.session or self.settings.tenancy == "none":
            return False
        return not self.tied_to or (self.settings.tenancy == "user" and not self.tied_to.user)

    @property
    def tenant_label(self) -> str:
        return label(tenant_of(self.settings, *self.who)) if self.who else ""

    @property
    def place(self) -> dict[str, str]:
        """The query that keeps a link within this tenant."""
        given = {name: value for name, value in (self.who or Who())._asdict().items() if value}
        if self.who and self.settings.tenancy != "none":
            return {"app": ""} | given
        return {"project": given["project"]} if "project" in given else {}

    def url(self, *parts: object, **query: object) -> str:
        path = "/".join(quote(str(part), safe="") for part in parts)
        given = self.place | {name: value for name, value in query.items() if value is not None}
        return f"{ROOT}/{path}" + (f"?{urlencode(given)}" if given else "")

    def here(self, **changes: object) -> str:
        query = urlencode({**self.request.query_params, **changes})
        return quote(self.request.scope["path"]) + (f"?{query}" if query else "")

    def show(
        self, template: str, load: Callable[[Connection, str], dict[str, Any]], disk: bool = False
    ) -> Response:
        """`disk` first takes in what people changed in the Skills' files."""

        def read(context: Context, tenant: str) -> dict[str, Any]:
            with context.ledger.read() as db:
                waiting = counts.waiting(db, tenant) if self.who else 0
                return load(db, tenant) | {"waiting": waiting}

        name = self.request.path_params.get("name", "")
        return self.render(
            template, self.gateway.ask(self.who or Who(), read, name if disk else None)
        )

    def render(self, template: str, values: dict[str, Any], status: int = 200) -> Response:
        notice = None
        if self.session:
            notice, self.session.notice = self.session.notice, None
        common = {"visit": self, "url": self.url, "notice": notice, "waiting": 0}
        page = templates.get_template(f"{template}.html").render(common | values)
        response = HTMLResponse(page, status)
        if not (self._known or self.request.cookies.get(self.cookie("visitor"))):
            self.set_cookie(response, "visitor", self._visitor)
        return response

    @property
    def form_token(self) -> str:
        return self.sessions.form_token(self.key)

    def tell(self, tone: str, text: str, reviewer: str, url: str) -> Response:
        """Go to `url` and say it there, so that a reload repeats nothing."""
        if self.session:
            self.session.notice, self.session.reviewer = (tone, text), reviewer
            if not self.keys:
                self.sessions.keep(self.key, self.session)
        return RedirectResponse(url, 303)


async def _anyone(request: Request) -> Visit:
    if "\0" in request.scope["path"] + "".join(request.query_params.values()):
        raise HTTPException(404, "there is no such page")
    visit = request.state.visit = Visit(request)  # an error page stays within its tenant
    return visit


Anyone = Annotated[Visit, Depends(_anyone)]


def _first(visit: Visit, page: str) -> Elsewhere:
    back = visit.here() if visit.request.method == "GET" else None
    return Elsewhere(visit.url(page, then=back))


async def _signed_in(visit: Anyone) -> Visit:
    if not visit.session:
        raise _first(visit, "sign-in")
    return visit


SignedIn = Annotated[Visit, Depends(_signed_in)]


async def _in_tenant(
    visit: SignedIn, app: str | None = None, user: str | None = None, project: str = ""
) -> Visit:
    assert visit.session
    if visit.can_switch and not visit.tied_to and app is None and user is None:
        raise Elsewhere(visit.url("tenants"))
    visit.who = visit.session.caller.acting_for(Who.of(app or None, user or None, project))
    return visit


InTenant = Annotated[Visit, Depends(_in_tenant)]


async def own_form(visit: Anyone, csrf: Annotated[str, Form()] = "") -> None:
    if not visit.sessions.issued(visit.key, csrf):
        raise HTTPException(403, "this form has expired, so nothing was done; reload its page")
