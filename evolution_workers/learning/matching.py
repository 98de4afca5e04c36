"""Whether two names mean one workflow, or two observations one failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..contracts.records import Cluster
from ..contracts.replies import Observation
from .terms import Terms, similarity, terms
from .tools import actions

_QUANTITIES = terms("multi multiple many several single two three four five six seven eight ten")
_SHARED_PREFIX, _TELLING_TERMS = 5, 5


@dataclass(frozen=True, slots=True)
class Workflow:
    name: str
    description: str
    steps: Sequence[str] = ()
    tools: Sequence[str] = ()


def _name_terms(name: str) -> Terms:
    """Without counts, so that `weather-3-cities` is `multi-city-weather`."""
    return frozenset(term for term in terms(name) - _QUANTITIES if not term.isdigit())


def _foreign(ours: Terms, theirs: Terms) -> set[str]:
    """Our terms that they lack, taking `clean` and `cleanup` as one."""

    def akin(term: str, other: str) -> bool:
        short, long = sorted((term, other), key=len)
        return len(short) >= _SHARED_PREFIX and long.startswith(short)

    return {term for term in ours - theirs if not any(akin(term, other) for other in theirs)}


def same_name(one: str, other: str) -> bool:
    ours, theirs = _name_terms(one), _name_terms(other)
    return one == other or (bool(ours) and not _foreign(ours, theirs) | _foreign(theirs, ours))


def act_apart(one: Sequence[str], other: Sequence[str]) -> bool:
    """Both change something, and never with the same tool."""
    ours, theirs = set(actions([*one])), set(actions([*other]))
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def same_workflow(one: Workflow, other: Workflow) -> bool:
    """Names alone decide only where they differ in no more than counts and word order.

    A name that extends or half overlaps another also needs nearly the same text, or
    `archive-invoices` would swallow `cancel-invoices`.
    """
    if act_apart(one.tools, other.tools):
        return False
    ours, theirs = _name_terms(one.name), _name_terms(other.name)
    if same_name(one.name, other.name):
        return not _reversed(one.name, other.name)
    if not ours or 2 * (len(ours) - len(_foreign(ours, theirs))) < min(len(ours), len(theirs)):
        return False
    extra = _unexplained(one, other), _unexplained(other, one)
    if not (one.steps and other.steps):
        alike = similarity(terms(one.description), terms(other.description))
        return alike >= 0.6 and not any(extra)
    if any(map(_is_its_subject, extra, (one, other))):
        return False
    alike = similarity(terms(*one.steps), terms(*other.steps))
    return alike >= (0.6, 0.8, 0.95)[sum(map(bool, extra))]


def _unexplained(one: Workflow, other: Workflow) -> set[str]:
    """The words of one's name that the other never uses."""
    theirs = terms(other.name, other.description, *other.steps, *other.tools)
    return _foreign(_name_terms(one.name), theirs)


def _is_its_subject(extra: set[str], workflow: Workflow) -> bool:
    """`order-notes` is no variant of `orders` if its tools or its steps are about notes."""
    steps_about = sum(not extra.isdisjoint(terms(step)) for step in workflow.steps)
    return 2 * steps_about > len(workflow.steps) or not extra.isdisjoint(terms(*workflow.tools))


def _reversed(one: str, other: str) -> bool:
    """`csv-to-json` is not `json-to-csv`."""
    (_, to, target), (_, also_to, other_target) = one.partition("-to-"), other.partition("-to-")
    return bool(to and also_to) and terms(target) != terms(other_target)


def same_failure(observation: Observation, cluster: Cluster) -> bool:
    if not same_name(observation.workflow_key, cluster.workflow_key):
        # Where no Skill was activated, a mistake is one, whichever workflows it occurs in.
        return not cluster.scope and observation.pattern_key == cluster.pattern_key
    summary = similarity(terms(observation.pattern_summary), terms(cluster.summary))
    recovery = similarity(terms(observation.recovery_principle), terms(cluster.recovery))
    return (
        same_name(observation.pattern_key, cluster.pattern_key)
        or summary >= 0.85
        or (recovery >= 0.85 and (summary >= 0.4 or len(terms(cluster.recovery)) >= _TELLING_TERMS))
    )
