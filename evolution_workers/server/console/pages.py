"""The pages. Each asks a view and fills a template."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response
from sqlalchemy import Connection

from ...views import effect, overview, review
from .request_context import Elsewhere, InTenant, SignedIn

router = APIRouter()

Number = Annotated[int, Query(ge=1, le=10**6)]
Optional = Annotated[int | None, Query(ge=0, le=10**6)]
Values = dict[str, Any]


@router.get("/")
def home(visit: InTenant, days: Annotated[int, Query(ge=0, le=36_500)] = 30) -> Response:
    return visit.show(
        "overview", lambda db, t: overview.dashboard(db, visit.settings, t, days) | {"days": days}
    )


@router.get("/tenants")
def tenants(visit: SignedIn, q: str = "", page: Number = 1) -> Response:
    if not visit.can_switch:
        raise Elsewhere(visit.url())
    app = (visit.tied_to.app or "") if visit.tied_to else None
    return visit.show("tenants", lambda db, _: {"page": overview.tenants(db, app, q, page), "q": q})


@router.get("/review")
def queue(visit: InTenant, page: Number = 1) -> Response:
    return visit.show("review", lambda db, t: {"page": overview.queue(db, t, page)}, disk=True)


@router.get("/review/{key}")
def held(visit: InTenant, key: str) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        item = review.held(db, key, tenant)
        return {"page": overview.Page([item], 1, False)}

    return visit.show("review", load, disk=True)


@router.get("/skills")
def skills(visit: InTenant, q: str = "", page: Number = 1) -> Response:
    return visit.show(
        "skills", lambda db, t: {"page": overview.skills(db, t, q, page), "q": q}, disk=True
    )


@router.get("/skills/{name}")
def skill(visit: InTenant, name: str, page: Number = 1) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        lessons = overview.lessons(db, tenant, page, "active", name)
        return overview.skill(db, tenant, name) | {"lessons": lessons}

    return visit.show("skill_document", load, disk=True)


@router.get("/skills/{name}/history")
def history(
    visit: InTenant, name: str, page: Number = 1, old: Optional = None, new: Optional = None
) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        found, shown = overview.skill(db, tenant, name), overview.history(db, tenant, name, page)
        numbers = [revision.number for revision in shown.items if revision.number]
        return found | {
            "page": shown,
            "diffs": {number: review.diff(db, tenant, name, None, number) for number in numbers},
            "compared": None if None in (old, new) else review.diff(db, tenant, name, old, new),
            "old": old,
            "new": new,
        }

    return visit.show("skill_history", load, disk=True)


@router.get("/skills/{name}/effect")
def skill_effect(visit: InTenant, name: str) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        found = overview.skill(db, tenant, name)
        measured = effect.effect(db, tenant, name) if found["skill"] else None
        return found | {"effect": measured, "caveat": effect.CAVEAT}

    return visit.show("skill_effect", load)


@router.get("/lessons")
def lessons(visit: InTenant, status: str = "", q: str = "", page: Number = 1) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        found = overview.lessons(db, tenant, page, status, search=q)
        return {
            "page": found,
            "counts": overview.lesson_counts(db, tenant),
            "status": status,
            "q": q,
        }

    return visit.show("lessons", load)


@router.get("/lessons/{key}")
def lesson(visit: InTenant, key: str, page: Number = 1) -> Response:
    return visit.show(
        "lesson", lambda db, t: overview.lesson(db, t, key, page) | {"caveat": effect.CAVEAT}
    )


@router.get("/progress")
def progress(
    visit: InTenant, kind: Literal["clusters", "candidates"] = "clusters", page: Number = 1
) -> Response:
    return visit.show(
        "progress",
        lambda db, t: {"page": overview.targets(db, visit.settings, t, kind, page), "kind": kind},
    )


@router.get("/progress/{key}")
def target(visit: InTenant, key: str, page: Number = 1) -> Response:
    return visit.show("target", lambda db, t: overview.target(db, visit.settings, t, key, page))


@router.get("/episodes")
def episodes(visit: InTenant, page: Number = 1) -> Response:
    return visit.show("episodes", lambda db, t: {"page": overview.episodes(db, t, page)})


@router.get("/episodes/{key}")
def episode(visit: InTenant, key: str) -> Response:
    return visit.show("episode", lambda db, t: overview.episode(db, t, key))


@router.get("/events")
def events(
    visit: InTenant, only: Literal["decisions", "people", "all"] = "decisions", page: Number = 1
) -> Response:
    def load(db: Connection, tenant: str) -> Values:
        found = overview.events(db, tenant, page, only=only)
        return {"page": found, "only": only, "names": overview.skill_names(db, found.items)}

    return visit.show("events", load)
