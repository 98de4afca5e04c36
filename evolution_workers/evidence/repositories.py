"""Which checkouts are one repository, and what each repository's project is called.

The answer depends only on the checkouts and their tasks, never on the order in which they came.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..contracts.records import Checkout

Group = list[Checkout]
# Sorts the checkouts that are used most first.
Rank = Callable[[Group], Any]


def name_projects(checkouts: Sequence[Checkout], rank: Rank) -> dict[str, str]:
    """Each checkout's project. Of unrelated folders of one name, the usual one keeps the name."""
    tops = _tops(sorted(checkouts, key=lambda checkout: checkout.id))
    remotes: dict[tuple[str, ...], str] = {}
    for checkout in checkouts:
        if checkout.remote and checkout.folders:
            folder = _folder(tops[checkout.id])
            remotes[folder] = min(checkout.remote, remotes.get(folder, checkout.remote))
    groups = defaultdict[tuple[str, ...], Group](list)
    for checkout in sorted(checkouts, key=lambda checkout: checkout.id):
        folder = _folder(tops[checkout.id])
        remote = checkout.remote or remotes.get(folder)
        groups[(remote,) if remote else folder].append(checkout)

    namesakes = defaultdict[str, list[Group]](list)
    for group in groups.values():
        names = defaultdict[str, Group](list)
        for checkout in group:
            names[tops[checkout.id].name].append(checkout)
        namesakes[tops[_ranked([*names.values()], rank)[0][0].id].name].append(group)
    projects: dict[str, str] = {}
    for name, alike in namesakes.items():
        for place, repository in enumerate(_merged(_ranked(alike, rank), tops)):
            first = tops[repository[0].id]
            mark = next((c.remote for c in repository if c.remote), "".join(first.folders[:1]))
            project = f"{name}~{mark[:6]}" if place else name
            projects |= {checkout.id: project for checkout in repository}
    return projects


def _folder(checkout: Checkout) -> tuple[str, ...]:
    return checkout.home, "".join(checkout.folders[:1]), checkout.name


def _tops(checkouts: Sequence[Checkout]) -> dict[str, Checkout]:
    """For each, itself or the outermost checkout of which it is only a subfolder."""
    # Teammates' checkouts count too, if they lie at the same place in their home folders.
    enclosing = {(bool(c.home), c.folders[0]): c for c in checkouts if c.encloses and c.folders}
    enclosing_own = {(c.home, c.folders[0]): c for c in checkouts if c.encloses and c.folders}
    tops = {}
    for each in checkouts:
        above = (
            enclosing_own.get((each.home, folder)) or enclosing.get((bool(each.home), folder))
            for folder in ([] if each.is_top else reversed(each.folders[1:]))
        )
        same = (top for top in above if top and len({top.remote, each.remote} - {""}) < 2)
        tops[each.id] = next(same, each)
    return tops


def _ranked(groups: list[Group], rank: Rank) -> list[Group]:
    return sorted(groups, key=lambda group: (rank(group), group[0].id)) if groups[1:] else groups


def _merged(groups: list[Group], tops: dict[str, Checkout]) -> list[Group]:
    """Groups of one name are one repository, unless something tells them apart."""
    repositories: list[_Repository] = []
    for group in groups:
        new = _Repository(group, tops)
        fitting = [known for known in repositories if not known.differs_from(new)]
        if fitting:
            max(fitting, key=lambda known: not known.folders.isdisjoint(new.folders)).add(new)
        else:
            repositories.append(new)
    return [repository.checkouts for repository in repositories]


class _Repository:
    def __init__(self, group: Group, tops: dict[str, Checkout]) -> None:
        placed = [tops[checkout.id] for checkout in group if checkout.folders]
        self.checkouts = [*group]
        self.has_remote = any(checkout.remote for checkout in group)
        self.homes = {top.home for top in placed if top.home}
        self.folders = {top.folders[0] for top in placed}

    def differs_from(self, other: "_Repository") -> bool:
        """Checkouts of one remote, or of one folder, are in one group already."""
        return (self.has_remote and other.has_remote) or not self.homes.isdisjoint(other.homes)

    def add(self, other: "_Repository") -> None:
        self.checkouts += other.checkouts
        self.has_remote |= other.has_remote
        self.homes |= other.homes
        self.folders |= other.folders
