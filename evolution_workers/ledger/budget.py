"""Every model call is charged here before it is sent."""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Connection

from ..contracts.ids import fingerprint
from ..contracts.settings import Settings
from ..contracts.tenants import owner_of
from ..contracts.work import Call, Flag, Run
from . import journal
from .tables import calls, flags, runs, tallies

ROLLING = ""  # the `run` of a job that names none
ROLLING_SECONDS = 3_600

_BY_SLOT = runs.select(runs.c.slot == sa.bindparam("slot"))
_USE = (
    runs.table.update()
    .where(runs.c.id == sa.bindparam("run"))
    .values(
        prompt_tokens=runs.c.prompt_tokens + sa.bindparam("prompt"),
        completion_tokens=runs.c.completion_tokens + sa.bindparam("completion"),
    )
)
_INSERT = calls.table.insert().returning(calls.c.id)
_TODAY = sa.select(tallies.c.count).where(
    tallies.c.name == "ceiling", tallies.c.tenant == "", tallies.c.day == sa.bindparam("day")
)
_LAST_MINUTE = sa.select(
    sa.func.count(),
    sa.func.sum(calls.c.prompt_tokens + calls.c.completion_tokens),
    sa.func.min(calls.c.at),
).where(calls.c.at > sa.bindparam("since"))


@dataclass(frozen=True, slots=True)
class Allowance:
    run: Run
    left: int | None  # None is unlimited
    renewed_at: float  # when work that it cannot pay for is adopted by a rolling run


@dataclass(frozen=True, slots=True)
class Charge:
    call: Call
    under_ceiling: bool


def named_run(run_id: str | None) -> str:
    """A producer's run id, set apart from the runs that we start."""
    return f"id:{run_id}" if run_id else ROLLING


def start_run(db: Connection, kind: Literal["local", "resumed"], max_calls: int) -> Run:
    name = f"run-{secrets.token_hex(4)}"
    run = Run(
        id=name,
        slot=name,
        tenant="",
        name=name,
        kind=kind,
        max_calls=max_calls,
        started_at=time.time(),
    )
    runs.add(db, run)
    return run


def slot_of(tenant: str, run: str) -> str:
    """An owner's projects share its runs."""
    return run if run.startswith("run-") else fingerprint(owner_of(tenant), run)


def unstarted_run(settings: Settings, tenant: str, name: str) -> Run:
    return Run(
        id="",
        slot=slot_of(tenant, name),
        tenant=owner_of(tenant),
        name=name.removeprefix("id:") or "rolling",
        kind="named" if name else "rolling",
        max_calls=settings.max_evolution_calls_per_run,
        started_at=time.time(),
    )


def spent_today(db: Connection) -> int:
    """The fleet's calls since 00:00 UTC. Those of `evolve run` are not among them."""
    return db.scalar(_TODAY, {"day": journal.day_of(time.time())}) or 0


def room_today(db: Connection, settings: Settings) -> int | None:
    """Calls left under the daily ceiling; None is unlimited."""
    return max(0, settings.daily_ceiling - spent_today(db)) if settings.daily_ceiling else None


def allowance(db: Connection, settings: Settings, tenant: str, name: str) -> Allowance:
    """What the jobs of this run may still spend. A run is stored from its first call."""
    now = time.time()
    run = runs.first(db, _BY_SLOT, slot=slot_of(tenant, name))
    if run is None or (run.kind == "rolling" and now >= run.started_at + ROLLING_SECONDS):
        run = unstarted_run(settings, tenant, name)
    if run.kind in ("rolling", "named"):
        run.max_calls = settings.max_evolution_calls_per_run
    left = max(0, run.max_calls - run.calls) if run.max_calls else None
    if run.kind == "local":
        return Allowance(run, left, now)
    room = room_today(db, settings)
    if room is not None and (left is None or room <= left):
        return Allowance(run, room, (journal.day_of(now) + 1) * journal.DAY)
    return Allowance(
        run, left, (run.started_at if run.kind == "rolling" else now) + ROLLING_SECONDS
    )


def charge(db: Connection, run: Run, call: Call) -> Charge:
    """Call it in the transaction that found the allowance."""
    if not run.id:
        db.execute(runs.table.update().where(runs.c.slot == run.slot).values(slot=None))
        run.id = f"run-{secrets.token_hex(6)}"
        runs.add(db, run)
    run.calls += 1
    runs.save(db, run, only=["calls", "max_calls"])
    call.run = run.id
    row = {name: getattr(call, name) for name in calls.c.keys() if name != "id"}  # noqa: SIM118
    call.id = db.execute(_INSERT, row).scalar_one()
    made = Charge(call, under_ceiling=run.kind != "local")
    _count(db, made, 1)
    return made


def refund(db: Connection, made: Charge) -> None:
    calls.delete(db, calls.c.id == made.call.id)
    db.execute(runs.table.update().where(runs.c.id == made.call.run).values(calls=runs.c.calls - 1))
    _count(db, made, -1)
    journal.tally(db, "refunds", made.call.tenant, {made.call.purpose: 1})


def _count(db: Connection, made: Charge, change: int) -> None:
    call, day = made.call, journal.day_of(made.call.at)
    counts = journal.Tallies({("calls", call.tenant, day, call.purpose): change})
    if made.under_ceiling:
        counts["ceiling", "", day, ""] = change
    journal.add_tallies(db, counts)


def record_usage(db: Connection, call: Call, prompt: int, completion: int) -> None:
    call.prompt_tokens, call.completion_tokens = prompt, completion
    calls.save(db, call, only=["prompt_tokens", "completion_tokens"])
    db.execute(_USE, {"run": call.run, "prompt": prompt, "completion": completion})
    journal.tally(db, "tokens", call.tenant, {"prompt": prompt, "completion": completion})


def rate_wait(db: Connection, settings: Settings, tokens: int) -> float:
    """Seconds until the limits per minute admit a call of about `tokens`."""
    most_calls, most_tokens = settings.requests_per_minute, settings.tokens_per_minute
    if not (most_calls or most_tokens):
        return 0
    now = time.time()
    count, used, oldest = db.execute(_LAST_MINUTE, {"since": now - 60}).one()
    full = count and (0 < most_calls <= count or 0 < most_tokens < used + tokens)
    return float(oldest + 60 - now) if full else 0


def _pause_id(settings: Settings) -> str:
    return f"pause-{fingerprint(settings.model or '', settings.base_url or '')}"


def pause(db: Connection, settings: Settings, seconds: float, reason: str) -> None:
    """Stop every worker's calls to this model for a while."""
    flag = Flag(id=_pause_id(settings), value=time.time() + seconds, note=reason)
    if (earlier := flags.get(db, flag.id)) is None or earlier.value < flag.value:
        flags.put(db, flag)


def current_pause(db: Connection, settings: Settings) -> Flag | None:
    flag = flags.get(db, _pause_id(settings))
    return flag if flag and flag.value > time.time() else None
