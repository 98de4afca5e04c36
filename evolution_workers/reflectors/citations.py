"""Code checks the model: a finding counts for an episode only as far as that episode shows it."""

import re
from collections.abc import Iterable, Sequence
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
from .pages import Page

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_ELISION = re.compile(r"…|\.\.\.")
_SENTENCE_END = re.compile(r"(?<=[.;。])\s+")
_CODE = re.compile(r"`([^`]+)`")
_SLOT = re.compile(r"<[^<>]*>|\[[a-z]+(?:-\d+)?\]")
_NAME = re.compile(r"\w[\w-]*", re.ASCII)
_LITERAL = re.compile(r"(?<![\w-])(?:[A-Za-z]\w*_\w+|--[a-z][\w-]+|\d{2,})(?!\w)", re.ASCII)
_LEAST_WORDS, _QUOTE_CHARS = 2, 200


def words(text: str) -> str:
    """For comparing: a model may change a quotation's case, spacing and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def is_in(quote: str, text: str) -> bool:
    """`text` is from `words`."""
    parts = [part for part in map(words, _ELISION.split(quote)) if part.strip()]
    return sum(len(part.split()) for part in parts) >= _LEAST_WORDS and all(
        p in text for p in parts
    )


def literals(text: str) -> set[str]:
    """The calls, arguments, options and numbers that advice names."""
    coded = (name for span in _CODE.findall(text) for name in _NAME.findall(_SLOT.sub(" ", span)))
    return {
        name.casefold().strip("-") for name in (*coded, *_LITERAL.findall(_SLOT.sub(" ", text)))
    }


def vocabulary(texts: Iterable[str]) -> set[str]:
    """All that a literal may be backed by. `mcp__shop__refund` backs `refund` too."""
    text = " ".join(texts).casefold()
    names = {name.strip("-") for name in _NAME.findall(text)}
    return names.union(re.findall(r"\d+", text), (name.rpartition("__")[2] for name in names))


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
        theirs = ("goal: ", "user: ") if not self.is_owners else ()
        lines = self.page.lines
        asked = vocabulary(line for line in lines if line.startswith(theirs))
        seen = vocabulary(line for line in lines if not line.startswith((*theirs, "agent: ")))
        return self.calls | (seen - {x for x in asked if "_" in x or x.isdigit()})

    @cached_property
    def terms(self) -> Terms:
        return terms(self.page.text)

    @cached_property
    def asked(self) -> Terms:
        return terms(*(line for line in self.page.lines if line.startswith(("goal: ", "user: "))))

    def is_an_outsiders(self, quote: str) -> bool:
        outcome = self.page.outcome
        is_judged = outcome.verification == "verified" and self.page.ruling.classed == "failure"
        if self.is_owners or (is_judged and not outcome.corrections):
            return False
        own = (line for line in self.page.lines if not line.startswith(("goal: ", "user: ")))
        has_errors = any(failure.source != "correction" for failure in self.page.ruling.failures)
        return not (has_errors and is_in(quote, words("\n".join(own))))


def _least(literal: str, cited: int) -> int:
    """A number may be one task's value, so a second must show it."""
    return min(cited, 2) if re.search(r"\d", literal) else 1


class _Check:
    def __init__(self, pages: Sequence[Page], operator: str) -> None:
        self.sources = {f"E{n}": _Source(page, operator) for n, page in enumerate(pages, 1)}
        self._rules, self._allowed = words(operator), vocabulary([operator])

    def cited(self, item: Cited, event: str) -> dict[_Source, str]:
        found: dict[_Source, str] = {}
        named = [(self.sources.get(x.label.strip().upper()), x.quote) for x in item.evidence]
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
        for source, quote in cited.items():
            if not summary:
                cause = "it names a call or a value that its episodes do not show"
                source.reading.refusals.append(("observation_refused", cause))
                continue
            seen = Observation(
                eligibility=item.eligibility,
                skill_name=item.skill_name,
                workflow_key=item.workflow_key,
                pattern_key=item.pattern_key,
                pattern_summary=summary[0],
                recovery_principle=recovery,
                rule=item.rule if is_in(item.rule, self._rules) else "",
                applies_when=kept(*item.applies_when),
                does_not_apply_when=kept(*item.does_not_apply_when),
                tools=sorted(tool for tool in used if tool.casefold() in named),
                quote=masked(names, quote)[:_QUOTE_CHARS],
                outsider=source.is_an_outsiders(quote),
            )
            source.reading.observations.append(seen)

    def propose(self, item: CitedWorkflow) -> None:
        """One text stands for several episodes, and each keeps only the lines that are its own."""
        cited = self.cited(item, "proposal_refused")
        lines = {line for name in PROPOSAL_LISTS for line in getattr(item, name)}
        needs = {line: literals(line) - self._allowed for line in lines}
        names = set[str]().union(*(source.reading.names for source in self.sources.values()))
        holds = {line: held(names, line) for line in lines}
        askers = {line: _only_asker(line, [*cited]) for line in lines}
        for source in cited:
            own = source.reading.names
            backing = source.facts | vocabulary(own) if any(needs.values()) else set()
            kept = {x for x in lines if needs[x] <= backing and holds[x] <= own}
            kept = {x for x in kept if askers[x] in (None, source)}
            lists = {name: [x for x in getattr(item, name) if x in kept] for name in PROPOSAL_LISTS}
            source.reading.proposal = item.model_copy(
                update={**lists, "description": masked(names - own, item.description)}
            )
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


def unbacked(sentences: Iterable[str], observations: Sequence[Observation]) -> set[str]:
    """A Lesson's literals that none of its observations, which were checked, hold."""
    checked = (
        text
        for o in observations
        for text in (
            o.pattern_summary,
            o.recovery_principle,
            o.rule,
            *o.applies_when,
            *o.does_not_apply_when,
            *o.tools,
        )
    )
    return literals(" ".join(sentences)) - vocabulary(checked)
