"""Which jobs share a model call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..contracts.work import Job
from ..ledger.jobs import SUSPECT_STRIKES

CLUSTERS_AT_ONCE = 24


def company(job: Job, most: int) -> int:
    """The most jobs in its call. One that may be at fault goes alone."""
    if job.failures or job.strikes >= SUSPECT_STRIKES:
        return 1
    return min(job.company or most, most)


def groups(
    ready: Sequence[Job], slots: Mapping[str, int], most: int = CLUSTERS_AT_ONCE
) -> list[list[Job]]:
    """Jobs of one tenant and run, in the order of their first. A topic is kept together.

    `slots` says into how many groups each topic may go, if there is a bound.
    """
    topics: defaultdict[tuple[str, str, int, str], list[Job]] = defaultdict(list)
    for job in ready:
        topics[job.tenant, job.run, company(job, most), job.topic].append(job)
    found: list[list[Job]] = []
    unfilled: defaultdict[tuple[str, str, int], list[list[Job]]] = defaultdict(list)
    left = dict(slots)
    for (tenant, run, size, topic), members in topics.items():
        for part in _parts(members, size):
            if left.get(topic, 1) <= 0:
                break
            if topic in left:
                left[topic] -= 1
            places = unfilled[tenant, run, size]
            group = next((x for x in places[-8:] if len(x) + len(part) <= size), None)
            if group is None:
                found.append(group := [])
                places.append(group)
            group += part
    return found


def _parts(members: list[Job], size: int) -> Iterator[list[Job]]:
    members.sort(key=lambda job: (job.priority, job.kind, job.family))
    return (members[at : at + size] for at in range(0, len(members), size))
