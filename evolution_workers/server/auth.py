"""Who is calling, and what they may do. Without any token, whoever is on this machine may all."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..client.backend import Who
from ..contracts.errors import SettingsError
from ..contracts.settings import Settings, Token


@dataclass(frozen=True, slots=True)
class Caller:
    role: Literal["agent", "reviewer"]
    tied_to: Who | None = None

    def acting_for(self, asked: Who) -> Who:
        """The tenant of a request. A token that is tied to an app may name any of its users."""
        if (own := self.tied_to) is None:
            return asked
        if asked.app not in (None, own.app) or (own.user and asked.user not in (None, own.user)):
            raise HTTPException(403, "this token is tied to another tenant")
        return Who(own.app, own.user or asked.user, asked.project)


class Keys:
    """The tokens in the settings. Falsy if there are none."""

    def __init__(self, settings: Settings) -> None:
        tokens = [*settings.tokens]
        if settings.token:
            tokens.append(Token(token=settings.token))
        if settings.reviewer_token:
            tokens.append(Token(token=settings.reviewer_token, role="reviewer"))
        self._callers = {_digest(token.token): _caller(settings, token) for token in tokens}
        if len(self._callers) < len(tokens):
            raise SettingsError("the same token is given twice; each needs its own text")

    def __bool__(self) -> bool:
        return bool(self._callers)

    def identify(self, token: str) -> Caller | None:
        if not self:
            return Caller("reviewer")
        given = _digest(token)  # digests have one length, and every one is compared
        matches = [c for known, c in self._callers.items() if hmac.compare_digest(known, given)]
        return matches[0] if matches else None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _caller(settings: Settings, token: Token) -> Caller:
    if not token.token or not all("!" <= character <= "~" for character in token.token):
        raise SettingsError("a token must be ASCII, without spaces, and not empty")
    if not (token.app or token.user):
        return Caller(token.role)
    needed = ["user"] if token.user else ["app", "user"]
    if settings.tenancy not in needed:
        raise SettingsError(
            f"a token is tied to a tenant, which needs tenancy = {' or '.join(needed)}"
        )
    return Caller(token.role, Who.of(token.app, token.user))


_bearer = HTTPBearer(auto_error=False, description="Needed if the server was given any token.")


async def any_caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    keys: Keys = request.app.state.keys
    if caller := keys.identify(given.credentials if given else ""):
        return caller
    raise HTTPException(
        401, "send a valid token: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
    )


AnyCaller = Annotated[Caller, Depends(any_caller)]


async def reviewer(caller: AnyCaller) -> Caller:
    if caller.role != "reviewer":
        raise HTTPException(403, "an agent's token cannot review")
    return caller


async def of_all_tenants(caller: AnyCaller) -> Caller:
    if caller.tied_to:
        raise HTTPException(403, "this covers all tenants, and the token is tied to one")
    return caller
