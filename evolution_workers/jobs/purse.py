"""Begins no more reading than a short budget can turn into Lessons.

It only plans: `metering` charges each call, and keeps the budget exact.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from ..contracts.settings import Settings
from ..contracts.tenants import owner_of
from ..contracts.work import SUCCESS, URGENCY_STEP, Job, Queue
from ..ledger import budget
from .groups import CLUSTERS_AT_ONCE, groups

Payer = tuple[str, str]  # an owner, and a run

_AMPLE = 200  # calls
_CLUSTERS_A_READING = 8  # that one call may ripen


class Purse:
    def __init__(
        self,
        db: Connection,
        settings: Settings,
        in_hand: Iterable[tuple[Queue, str, str, int]],
        is_sorting: bool,
    ) -> None:
        """`in_hand` has the queue, the tenant, the run and the priority of each call under way.

        While `is_sorting`, the miner or triage has episodes that may turn out to be failures.
        """
        self._db, self._settings, self._is_sorting = db, settings, is_sorting
        self._reading, self._writing = Counter[Payer](), Counter[Payer]()
        self._urgency: dict[Payer, int] = {}  # of the most urgent reading
        for queue, tenant, run, priority in in_hand:
            self._writing[owner_of(tenant), run] += queue == "synthesis"
            if queue == "reflection":
                self._begin((owner_of(tenant), run), priority)
        self._left: dict[Payer, int | None] = {}
        self._ripe, self._ripe_groups = Counter[Payer](), Counter[Payer]()
        self.is_stuck = False  # reading cannot go on before Lessons are written

    def reserve_for(self, ripe: Sequence[Job]) -> None:
        self._ripe.update(map(_payer, ripe))
        self._ripe_groups.update(_payer(group[0]) for group in groups(ripe, {}))

    def take_one(self, group: Sequence[Job]) -> bool:
        """For reading episodes. Each group of clusters needs two calls afterwards."""
        payer = _payer(group[0])
        reading, ripe = self._reading[payer], self._ripe[payer]
        expected = math.ceil((ripe + (reading + 1) * _CLUSTERS_A_READING) / CLUSTERS_AT_ONCE)
        needed = reading + 1 + 2 * (self._writing[payer] + max(expected, self._ripe_groups[payer]))
        is_idle = not (reading or ripe or self._writing[payer])
        # With nothing left, the job is sent in order to be deferred.
        if (left := self._calls_left(payer)) and left < needed and not is_idle:
            self.is_stuck |= not reading
            return False
        # More of the urgent work may follow the reply that is awaited.
        priority = min(job.priority for job in group)
        is_outranked = priority // URGENCY_STEP > self._urgency.get(payer, priority)
        if left and left < _AMPLE and (is_outranked or (self._is_sorting and priority >= SUCCESS)):
            return False
        self._begin(payer, priority)
        return True

    def _begin(self, payer: Payer, priority: int) -> None:
        self._reading[payer] += 1
        self._urgency[payer] = min(priority // URGENCY_STEP, self._urgency.get(payer, priority))

    def take_two(self, group: Sequence[Job]) -> bool:
        """For writing Lessons and validating them."""
        payer = _payer(group[0])
        writing = self._writing[payer]
        if (left := self._calls_left(payer)) and writing and left < 2 * (writing + 1):
            return False
        self._writing[payer] += 1
        return True

    def _calls_left(self, payer: Payer) -> int | None:
        if payer not in self._left:
            self._left[payer] = budget.allowance(self._db, self._settings, *payer).left
        return self._left[payer]


def _payer(job: Job) -> Payer:
    return owner_of(job.tenant), job.run
