"""The decisions that an operator wants in the logs, each handed to one worker of the fleet."""

import sqlalchemy as sa

from ..contracts.records import Event
from ..contracts.work import Flag
from ..ledger import journal
from ..ledger.tables import events, flags
from ..runtime.context import Context

_TOLD = "decisions-told"
_NOTABLE = events.select(
    events.c.id > sa.bindparam("after"),
    events.c.id <= sa.bindparam("latest"),
    events.c.name.startswith("lesson_")
    | events.c.name.startswith("revision_")
    | events.c.name.in_(("cluster_blocked", "candidate_retracted", "run_adopted")),
).order_by(events.c.id)


class Decisions:
    """Writers take turns, so events become visible in the order of their ids."""

    def __init__(self, context: Context) -> None:
        self._ledger = context.ledger
        with self._ledger.read() as db:
            self._seen: int = journal.last_event(db)

    def take(self) -> list[Event]:
        """Those since the last call that no other worker has taken."""
        with self._ledger.read() as db:
            latest = journal.last_event(db)
            if latest == self._seen:
                return []
            found = events.all(db, _NOTABLE, after=self._seen, latest=latest)
        if found:
            with self._ledger.write() as db:
                told = flags.get(db, _TOLD)
                if found := [event for event in found if not told or event.id > told.value]:
                    flags.put(db, Flag(id=_TOLD, value=found[-1].id))
        self._seen = latest
        return found
