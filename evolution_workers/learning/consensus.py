"""A Skill's text is what independent episodes agree on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean, median_low

from ..contracts.records import SECTION_LISTS, Section
from ..safety import has_mask
from .task_specific_names import held
from .terms import Terms, similarity, terms, words
from .tools import actions, named_in, role, short_name

PROPOSAL_LISTS = tuple(name for name in SECTION_LISTS if name != "pitfalls")
SAME_POINT = 0.55
STRAYS = 0.2  # the share of episodes that may take both ways of a step, or neither

_NEGATION = re.compile(r"(?i)\b(?:never|not|no|don't|avoid|without)\b|不要|不得|禁止|切勿|避免")
_PROHIBITION = re.compile(r"(?i)^\W*(?:never|do not|don't|avoid|skip|不要|不得|禁止|切勿|避免)")
_CODE = re.compile(r"`([^`]+)`")


@dataclass(slots=True, kw_only=True)
class Success:
    """One episode's screened proposal: the evidence of its vote for a candidate."""

    skill_name: str
    workflow_key: str
    description: str
    lists: dict[str, list[str]]
    tools: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)  # those of them that the goal asked for
    names: list[str] = field(default_factory=list)  # the task's names and values that it holds
    echoes: list[str] = field(default_factory=list)  # the goal's terms that it repeats
    conflicted: bool = False
    activated: bool = False
    lessons: list[str] = field(default_factory=list)
    score: float | None = None
    borrowed_from: list[str] = field(default_factory=list)  # episodes, for `forget`

    def general_outline(self) -> tuple[str, list[str]]:
        """The description and steps that other episodes' prompts may show."""

        def general(text: str) -> bool:
            return bool(text) and not has_mask(text) and not held(self.names, text)

        return self.description * general(self.description), [*filter(general, self.lists["steps"])]


@dataclass(frozen=True, slots=True)
class _Line:
    voter: int
    text: str
    position: float
    borrowed: bool  # it holds a word of its own goal that no other episode uses
    calls: frozenset[str]  # the tools that it names, if it is a step


def likeness(one: str, other: str) -> float:
    """How nearly two sentences make the same point."""
    if one == other:
        return 1.0
    if bool(_NEGATION.search(one)) != bool(_NEGATION.search(other)):
        return 0.0
    score = similarity(terms(one), terms(other))
    first, second = _CODE.search(one), _CODE.search(other)
    if first and second:
        # The tool that a step names says more than its wording.
        return min(0.99, score + 0.3) if first[1] == second[1] else 0.0
    return min(0.99, score)


def _kinship(one: _Line, other: _Line) -> float:
    """Steps that call the same tools are one step, however they are worded."""
    if not (one.calls and other.calls):
        return likeness(one.text, other.text)
    wording = similarity(terms(one.text), terms(other.text))
    overlap = similarity(one.calls, other.calls)
    return max(0.0, overlap - 0.1) + wording / 10 if overlap > 0.5 else overlap * wording


def shared_names(votes: Sequence[Success]) -> set[str]:
    """Names that every episode used: a product or a customer, which only a person can tell."""
    return set.intersection(*(set(vote.names) for vote in votes)) if len(votes) > 1 else set()


def step_tools(step: str, tools: Iterable[str]) -> frozenset[str]:
    """Those that the step tells an agent to call."""
    return frozenset(() if _PROHIBITION.match(step) else named_in(step, tools))


def usual_tools(votes: Sequence[Success]) -> list[str]:
    """Those that most episodes called, in their usual order."""
    places = defaultdict[str, list[float]](list)
    for vote in votes:
        for at, tool in enumerate(vote.tools):
            places[tool].append(at / len(vote.tools))
    usual = [tool for tool, found in places.items() if 2 * len(found) > len(votes)]
    return sorted(usual, key=lambda tool: (fmean(places[tool]), tool))


def agree(workflow_key: str, votes: Sequence[Success], quorum: int = 2) -> Section:
    """Keep each line that `quorum` episodes and a majority hold, in its most typical wording."""
    shared = shared_names(votes)
    vocabularies = [
        terms(vote.description, *(text for lines in vote.lists.values() for text in lines))
        for vote in votes
    ]
    users = Counter(term for vocabulary in vocabularies for term in vocabulary)

    tools = {tool for vote in votes for tool in vote.tools}

    @cache
    def calls(step: str) -> frozenset[str]:
        return step_tools(step, tools)

    def lines(voter: int, texts: Sequence[str], steps: bool = False) -> list[_Line]:
        vote = votes[voter]
        private = set(vote.names) - shared
        own: Terms = frozenset(t for t in vote.echoes if users[t] == 1 and len(votes) > 1)
        return [
            _Line(
                voter,
                text,
                position=index / max(1, len(texts) - 1),
                borrowed=bool(own & terms(text)),
                calls=calls(text) if steps else frozenset(),
            )
            for index, text in enumerate(texts)
            if text and not has_mask(text) and not held(private, text)
        ]

    need = max(quorum, len(votes) // 2 + 1)
    # Sorted, so that the order in which votes arrived does not matter.
    voters = sorted(range(len(votes)), key=lambda voter: repr(votes[voter].lists))
    agreed = {
        name: _agreed([lines(v, votes[v].lists[name], name == "steps") for v in voters], need)
        for name in PROPOSAL_LISTS
    }
    descriptions = [line for voter in voters for line in lines(voter, [votes[voter].description])]
    fallback = f"Use when asked to {workflow_key.replace('-', ' ')}."
    return Section(
        workflow_key=workflow_key, description=_most_typical(descriptions) or fallback, **agreed
    )


def is_whole(steps: Sequence[str], votes: Sequence[Success]) -> bool:
    """False if agreement left only a fragment: say the lookups, without what they lead to."""
    if len(steps) < max(2, median_low(len(vote.lists["steps"]) for vote in votes) / 2):
        return False
    uses, usual = {tool for vote in votes for tool in vote.tools}, usual_tools(votes)
    done = actions(usual)
    verbs = terms(*(word for tool in done for word in words(short_name(tool))[:1]))

    @cache
    def named(step: str) -> list[str]:
        return named_in(step, uses)

    def acts(lines: Sequence[str]) -> bool:
        return any(set(done) & set(named(s)) if named(s) else verbs & terms(s) for s in lines)

    ours = {tool for step in steps for tool in named(step)}
    proposals = [vote.lists["steps"] for vote in votes]
    if done and not acts(steps) and (ours or 2 * sum(map(acts, proposals)) > len(votes)):
        return False
    # An action or a check that most proposals leave out themselves was a side request.
    theirs = Counter(tool for lines in proposals for tool in {t for s in lines for t in named(s)})
    return not any(
        2 * theirs[tool] >= len(votes) and role(tool) in ("action", "check")
        for tool in set(usual) - ours
    )


def _agreed(proposals: list[list[_Line]], need: int) -> list[str]:
    groups: list[list[_Line]] = []
    for proposal in proposals:
        wordings = [[*{member.text: member for member in group}.values()][:5] for group in groups]
        pairs = sorted(
            (-max(_kinship(line, member) for member in members), at, index)
            for at, line in enumerate(proposal)
            for index, members in enumerate(wordings)
        )
        unplaced, taken = dict(enumerate(proposal)), set()
        for score, at, index in pairs:
            if -score >= SAME_POINT and at in unplaced and index not in taken:
                groups[index].append(unplaced.pop(at))
                taken.add(index)
        groups += [[line] for line in unplaced.values()]
    points = [ways for ways in _alternatives(groups, need) if len(_voters(*ways)) >= need]
    kept = [[line for way in ways for line in way] for ways in points]
    ordered = sorted(zip(points, kept, strict=True), key=lambda pair: _rank(pair[1], kept))
    return list(dict.fromkeys(filter(None, (_either(ways) for ways, _ in ordered))))


def _voters(*groups: list[_Line]) -> set[int]:
    return {line.voter for group in groups for line in group}


def _alternatives(groups: list[list[_Line]], need: int) -> list[list[list[_Line]]]:
    """Gather the ways of taking one step: tools of one role, in one place, that exclude each other.

    Two optional calls may happen never to meet, so nearly every episode must take one of the ways.
    """
    agreed = [group for group in groups if len(group) >= need]
    left = sorted(groups, key=len, reverse=True)
    points = []
    while left:
        ways = [left.pop(0)]
        for other in left:
            if _interchangeable(ways[0], other, agreed) and (
                len(_voters(*ways) & _voters(other)) <= STRAYS * len(other)
            ):
                ways.append(other)
        if len(_voters(*ways)) < (1 - STRAYS) * len(_voters(*groups)):
            ways = ways[:1]
        left = [group for group in left if group not in ways]
        points.append(ways)
    return points


def _interchangeable(one: list[_Line], other: list[_Line], agreed: list[list[_Line]]) -> bool:
    if len(other) < 2:
        return False
    ours, theirs = ({tool for line in group for tool in line.calls} for group in (one, other))
    if len(ours) != 1 or len(theirs) != 1 or ours == theirs:
        return False
    rest = [group for group in agreed if group is not one and group is not other]
    return role(*ours) == role(*theirs) and all(
        _precedes(group, one) == _precedes(group, other) for group in rest
    )


def _either(ways: list[list[_Line]]) -> str:
    """`Call a or b`, in an order that more votes do not change."""
    first, *others = sorted(filter(None, map(_most_typical, ways))) or [""]
    verb = f"{first.partition(' ')[0]} "
    rest = [
        text.removeprefix(verb) if text.startswith(verb) else text[0].lower() + text[1:]
        for text in others
    ]
    joint = " or " if first.count(" ") == 1 else ", or "
    return joint.join([first.rstrip(".") if rest else first, *rest])


def _precedes(other: list[_Line], group: list[_Line]) -> bool:
    """Whether most episodes that have both put `other` first."""
    at = {line.voter: line.position for line in group}
    return sum(1 if x.position < at[x.voter] else -1 for x in other if x.voter in at) > 0


def _rank(group: list[_Line], groups: list[list[_Line]]) -> tuple[int, float]:
    """How many lines most episodes put before this one."""
    earlier = sum(_precedes(other, group) for other in groups if other is not group)
    return earlier, fmean(line.position for line in group)


def _most_typical(lines: Sequence[_Line]) -> str:
    counts = Counter(line.text for line in lines)
    return min(
        {line.text for line in lines if not line.borrowed},
        key=lambda text: (
            -round(sum(likeness(text, other) * n for other, n in counts.items()), 6),
            len(text),
            text,
        ),
        default="",
    )


def _same_point(one: str, other: str) -> bool:
    return likeness(one, other) >= 0.75


def same_steps(one: Section, other: Section) -> bool:
    return len(one.steps) == len(other.steps) and all(map(_same_point, one.steps, other.steps))


def same_substance(one: Section, other: Section) -> bool:
    """The same points, and the steps in the same order, however they are worded."""
    lists = ((getattr(one, name), getattr(other, name)) for name in SECTION_LISTS)
    return same_steps(one, other) and all(
        len(ours) == len(theirs) and all(any(_same_point(a, b) for b in theirs) for a in ours)
        for ours, theirs in lists
    )
