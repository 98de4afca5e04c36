"""Code checks the model: a finding counts for an episode only as far as that episode shows it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from ..contracts.outcome import CODING_AGENTS
from ..contracts.replies import (
    Assessment,
    Cited,
    CitedObservation,
    CitedWorkflow,
    Observation,
)
from ..learning.consensus import PROPOSAL_LISTS
from ..learning.screening import Reading
from ..learning.task_specific_names import held, masked, names_in
from ..learning.terms import Terms, terms
from ..learning.tools import tools_used
from .backing import identifiers, is_in, literals, vocabulary, words
from .pages import OPERATOR, Page
from .requests import number_in

_SENTENCE_END = re.compile(r"(?<=[.;。])\s+")
_QUOTE_CHARS, _ECHO_WORDS = 200, 5
_END_USER = ("goal: ", "user: ")


class _Source:
    def __init__(self, page: Page, operator: str) -> None:
        self.page, self.is_owners = page, page.outcome.source in CODING_AGENTS
        names = names_in(page.outcome)
        self.reading = Reading(names - held(names, operator))

    @cached_property
    def words(self) -> str:
        """Without the verdict, which shows nothing of why."""
        own = (line for line in self.page.lines if not line.startswith(("verdict: ", "no verdict")))
        return words("\n".join(own))

    @cached_property
    def tools(self) -> set[str]:
        """Its own, and those of the successful trial that it is shown with."""
        outcomes = filter(None, (self.page.outcome, self.page.success))
        own = (entry.tool for entry in self.page.outcome.transcript if entry.tool)
        return {tool for outcome in outcomes for tool in tools_used(outcome)}.union(own)

    @cached_property
    def calls(self) -> set[str]:
        outcome = self.page.outcome
        called = [name for x in outcome.lineage for name in (x.action_semantics, *x.input_keys)]
        return vocabulary(
            [*self.tools, *called, *(a.skill_name for a in outcome.skill_activations)]
        )

    @cached_property
    def facts(self) -> set[str]:
        """An end user's words back nothing, also where a call or an error repeats them."""
        unheard = ("agent: ",) if self.is_owners else ("agent: ", *_END_USER)
        seen = vocabulary(line for line in self.page.lines if not line.startswith(unheard))
        asked = "" if self.is_owners else self.request
        return self.calls | (seen - identifiers(asked) - {*re.findall(r"\d+", asked)})

    @cached_property
    def request(self) -> str:
        return "\n".join(line for line in self.page.lines if line.startswith(_END_USER))

    @cached_property
    def rules(self) -> str:
        return words("\n".join(line for line in self.page.lines if line.startswith(OPERATOR)))

    @cached_property
    def terms(self) -> Terms:
        return terms(self.page.text)

    @cached_property
    def asked(self) -> Terms:
        return terms(self.request)

    def is_an_outsiders(self, quote: str, advice: str, has_rule: bool) -> bool:
        """Whether the advice repeats an end user, or only their words show anything wrong."""
        if self.is_owners or has_rule:
            return False
        said, theirs, page = words(advice).split(), words(self.request), self.page
        runs = (said[at : at + _ECHO_WORDS] for at in range(len(said) - _ECHO_WORDS + 1))
        is_echo = any(f" {' '.join(run)} " in theirs for run in runs)
        if is_echo or is_in(quote, words(" ".join(page.outcome.corrections))):
            return True
        others = [failure for failure in page.ruling.failures if failure.source != "correction"]
        is_shown = page.success or any(failure.text for failure in others)
        is_suggested = is_in(quote, theirs) and len(terms(quote) & terms(advice)) > 2
        return not others or (is_suggested and not is_shown)


def _least(literal: str, cited: int) -> int:
    """A number may be one task's value, so a second must show it."""
    return min(cited, 2) if re.search(r"\d", literal) else 1


class _Check:
    def __init__(self, pages: Sequence[Page], operator: str) -> None:
        self.sources = {str(n): _Source(page, operator) for n, page in enumerate(pages, 1)}
        self._rules, self._allowed = words(operator), vocabulary([operator])
        self._public = terms(operator)

    def _borrowed(self, text: str) -> set[int]:
        """The places of the episodes whose user alone, of all here, has one of these words."""
        return {self._lone[term] for term in terms(text) if term in self._lone}

    @cached_property
    def _lone(self) -> dict[str, int]:
        sources = self.sources.values()
        counts = Counter(term for source in sources for term in source.terms)
        asked = ((term, at) for at, x in enumerate(sources) for term in x.asked - self._public)
        return {term: at for term, at in asked if counts[term] == 1}

    def _is_rule(self, rule: str, source: _Source) -> bool:
        """Each sentence, since a model may join two rules."""
        rules = self._rules + source.rules
        return is_in(rule, rules) or all(
            is_in(x, rules) for x in _SENTENCE_END.split(rule) if x.strip(" .…")
        )

    def cited(self, item: Cited, event: str) -> dict[_Source, str]:
        found: dict[_Source, str] = {}
        named = [(self.sources.get(number_in(x.label)), x.quote) for x in item.evidence]
        for source, quote in named:
            if source and is_in(quote, source.words):
                found.setdefault(source, quote)
                source.reading.is_cited = True
        for source in {source for source, _ in named if source and source not in found}:
            source.reading.refusals.append((event, "its quotation is not in the episode"))
        return found

    def observe(self, item: CitedObservation) -> None:
        cited = self.cited(item, "observation_refused")
        names = set[str]().union(*(source.reading.names for source in cited))

        def is_backed(text: str) -> bool:
            return all(
                any(name in source.calls for source in cited)
                or sum(name in source.facts for source in cited) >= _least(name, len(cited))
                for name in literals(masked(names, text)) - self._allowed
            )

        def kept(*texts: str) -> list[str]:
            return [masked(names, text) for text in texts if is_backed(text)]

        used = {tool for source in cited for tool in source.tools}
        named = literals(f"{item.pattern_summary} {item.recovery_principle}")
        summary = kept(item.pattern_summary)
        recovery = " ".join(kept(*_SENTENCE_END.split(item.recovery_principle)))
        rule = item.rule if words(item.rule).strip() else ""
        borrowed = self._borrowed(
            " ".join([*summary, recovery, *item.applies_when, *item.does_not_apply_when])
        )
        for source, quote in cited.items():
            cause = "" if summary else "it names a call or a value that its episodes do not show"
            if rule and not self._is_rule(rule, source):
                cause = "its rule is not in the operator's prompt"
            if cause:
                source.reading.refusals.append(("observation_refused", cause))
                continue
            seen = Observation(
                eligibility=item.eligibility,
                skill_name=item.skill_name,
                workflow_key=item.workflow_key,
                pattern_key=item.pattern_key,
                pattern_summary=summary[0],
                recovery_principle=recovery,
                rule=rule,
                applies_when=kept(*item.applies_when),
                does_not_apply_when=kept(*item.does_not_apply_when),
                tools=sorted(tool for tool in used if tool.casefold() in named),
                quote=masked(names, quote)[:_QUOTE_CHARS],
                outsider=source.is_an_outsiders(quote, recovery, bool(rule)),
            )
            source.reading.observations.append(seen)
            source.reading.borrowed |= borrowed

    def propose(self, item: CitedWorkflow) -> None:
        """One text stands for several episodes, and each keeps only the lines that are its own."""
        cited = self.cited(item, "proposal_refused")
        lines = {line for name in PROPOSAL_LISTS for line in getattr(item, name)}
        needs = {line: literals(line) - self._allowed for line in (*lines, item.description)}
        borrowed = self._borrowed(" ".join(needs))
        names = set[str]().union(*(source.reading.names for source in self.sources.values()))
        holds = {line: held(names, line) for line in lines}
        askers = {line: _only_asker(line, [*cited]) for line in lines}
        for source in cited:
            own = source.reading.names
            backing = source.facts | vocabulary(own) if any(needs.values()) else set()
            kept = {x for x in lines if needs[x] <= backing and holds[x] <= own}
            kept = {x for x in kept if askers[x] in (None, source)}
            lists = {name: [x for x in getattr(item, name) if x in kept] for name in PROPOSAL_LISTS}
            trigger = masked(names - own, item.description)
            trigger = trigger if literals(trigger) - self._allowed <= backing else ""
            source.reading.proposal = item.model_copy(update={**lists, "description": trigger})
            source.reading.borrowed |= borrowed
            source.reading.conflicted = bool(item.conflicts)


def _only_asker(line: str, cited: Sequence[_Source]) -> _Source | None:
    """Of a side request: most of its words are one user's, and in no other episode."""
    said = terms(line)
    for source in cited:
        if 2 * len(own := said & source.asked) > len(said):
            own = own.difference(*(other.terms for other in cited if other is not source))
            if 2 * len(own) > len(said):
                return source
    return None


def readings(assessment: Assessment, pages: Sequence[Page], operator: str) -> list[Reading]:
    """One for each page."""
    check = _Check(pages, operator)
    for observation in assessment.failure_observations:
        check.observe(observation)
    for workflow in reversed(assessment.skill_candidates):
        check.propose(workflow)
    for contradiction in assessment.contradictions:
        for source in check.cited(contradiction, "observation_refused"):
            source.reading.contradicted.append(contradiction.lesson_id)
    return [source.reading for source in check.sources.values()]


def names_no_episode(assessment: Assessment, count: int) -> bool:
    """Whether it has findings, and none of their labels is one of ours."""
    items = [item for found in vars(assessment).values() for item in found]
    numbers = {number_in(citation.label) for item in items for citation in item.evidence}
    return bool(items) and numbers.isdisjoint(map(str, range(1, count + 1)))
