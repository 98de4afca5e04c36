"""What a trace without a verdict suggests, from its errors, retries and the user's corrections."""

import re
from collections.abc import Sequence

from .. import shell
from ..contracts.outcome import Entry, LineageItem, Outcome, Verdict
from .outages import is_outage
from .tools import role
from .transcripts import only_looks

REFUSED = "refused"
ENOUGH_CALLS = 4

_SENTENCE = r"(?:^|(?<=[.!?\n。！？]))\s*+"
_NO = r"(?:no|nope|stop|wait|hold on)(?:\s*+[,.!;:—–-][\s,.!;:—–-]*+|\s++(?!use \w+ing))"
# Each pattern needs the agent or its work as its object: "no, thanks" and "I ordered the wrong
# size" correct nobody.
_CORRECTION = re.compile(
    "|".join(
        (
            rf"{_SENTENCE}(?:{_NO})+(?:please )?(?:do not|don't|never|not (?:that|this|like)"
            r"|use|i meant|you (?:should|need to|must|have to))\b"
            r"(?! worry| bother| mind| need (?:any|more)| think| know| have| (?:seen|heard|had)\b)",
            rf"{_SENTENCE}(?:wrong|incorrect)(?: (?!window|chat|tab|terminal|thread)\w+)?"
            r"(?:\s*(?:[,.!;:—–-]|$))",
            rf"{_SENTENCE}(?:please )?(?:undo|revert|redo) (?:that|this|it|your|what you)\b",
            rf"{_SENTENCE}(?:please )?(?:(?:don't|do not|never) do (?:that|this|it)|stop doing)\b",
            r"\b(?:that|this)(?:'s| is| was) (?:still |all |just |completely )?"
            r"(?:wrong|incorrect|not (?:right|correct)|the wrong)\b",
            r"\b(?:that|this) (?:isn't|wasn't) (?:right|correct)\b",
            r"(?:\bnot|n't) what i (?:asked|meant|said|wanted|told you)\b",
            r"(?<!if )(?<!case )\byou(?:'ve| have| just)? "
            r"(?:forgot|forgotten|missed|broke|broken|ignored|misunderstood|misread|skipped)\b",
            r"\byou (?:shouldn't have|should not have|were supposed to|weren't supposed to)\b",
            r"(?<!if )\byou (?:didn't|did not) (?:run|follow|read|check|test|update|fix|do)\b",
            r"\byou(?:'re| are|'ve)? (?:\w+ ){0,2}(?:wrong|the wrong)\b",
            r"\bi (?:already |just )?told you (?:not )?to\b|\bi (?:didn't|never) ask(?:ed)? you\b",
            r"\bwhy (?:did|would) you (?:delete|remove|change|edit|touch|skip|ignore|overwrite)\b",
            r"\b(?:your|that) (?:fix|change|patch) (?:broke|didn't work|doesn't work|is wrong)\b",
            rf"(?:{_SENTENCE}|[，,])(?:这样?|那样?|还是)?(?:不对(?![外称齐应等])|错了|不是这样)",
            r"你[^，。！？,\n]{0,4}(?:错了|漏了|漏掉了|忘了|忘记了|不应该|不该)",
            r"不是我(?:想?要|说)的|我(?:不是|没有?)(?:让|叫)你|我不是这个意思|(?:别|不要)这[样么]",
            rf"(?:{_SENTENCE}|[，,])请?(?:重做|重来|重新做|改回去|撤销刚才)",
        )
    )
)
_AS_ASKED = re.compile(
    r"\W*(?:good|great|perfect|nice)\b[^.!?]*\bas (?:i )?(?:asked|requested|agreed)"
)
# Thanks are no approval: people thank an agent that has failed them, too.
_APPROVAL = re.compile(
    r"(?:^|[.!,] )(?:(?:that|this|it|all) )?(?:looks? (?:good|great|right)|works(?: now)?|worked"
    r"|lgtm|ship it|(?:that )?fixed it|(?:well|nicely) done|(?:good|great|nice) (?:job|work))"
    r"\s*(?:[.!,]|$)|^(?:可以了|没问题了?|搞定了?|成功了)"
)
_APPROVAL_CHARS = 80
_CORRECTION_WITHIN = 400


def is_correction(text: str) -> bool:
    """Whether a user's reply says that the agent did something wrong.

    Only the opening counts: further down, a long message is usually pasted material.
    """
    opening = text.lstrip()[:_CORRECTION_WITHIN].lower().replace("’", "'")
    return _CORRECTION.search(opening) is not None and not _AS_ASKED.match(opening)


def infer(outcome: Outcome) -> tuple[float, Verdict | None]:
    """A score from 0 to 1 for how smoothly a task went, and its verdict if there is a sign of one.

    Calls without errors are no such sign: most failed tasks have none. docs/formats.md has both
    tables.
    """
    score, verdict = _score(outcome.lineage, outcome.corrections), _verdict(outcome)
    if verdict:
        score = max(score, 0.5) if verdict == "success" else min(score, 0.4)
    return score, verdict


def _verdict(outcome: Outcome) -> Verdict | None:
    """The latest sign decides."""
    acted = changed = answered = False  # after the entry in hand
    for entry in reversed(outcome.transcript):
        if entry.role == "user":
            if entry.text in outcome.corrections:
                return None if acted else "failure"  # Nothing shows how a repair went.
            if outcome.lineage and not acted and _approves(entry.text):
                return "success"
            answered = True
        elif entry.role == "call" and (_is_check(entry) or not only_looks(entry)):
            if entry.status == "failed":
                # Where the talk goes on, the error may be the right answer: "too late to cancel".
                return None if acted or answered or is_outage(entry.text) else "failure"
            if entry.status != "succeeded":
                return None
            if _is_check(entry):
                return None if changed else "success"
            acted, changed = True, changed or bool(entry.path) or not entry.command
    return None


def _approves(text: str) -> bool:
    is_remark = len(text) <= _APPROVAL_CHARS and "?" not in text and " but " not in text
    return is_remark and _APPROVAL.search(text.lower()) is not None


def _is_check(entry: Entry) -> bool:
    if entry.command:
        return not entry.path and shell.is_check(shell.words(entry.command))
    return role(entry.tool) == "check" and "test" in entry.tool.lower()


def _score(lineage: Sequence[LineageItem], corrections: Sequence[str]) -> float:
    answered = [item for item in lineage if item.execution_status not in (None, REFUSED)]
    errors = sum(item.errored for item in answered)
    tenths = 5 + (-3 * min(len(corrections), 2) if corrections else 1)
    if answered:
        tenths += -2 if answered[-1].errored else 1
        tenths += 0 if errors else 2
        tenths -= 3 if errors - _recovered(answered) > len(answered) / 2 else 0
        tenths -= 1 if _retried(answered) else 0
    return max(tenths, 0) / 10


def worth_reflecting(outcome: Outcome) -> bool:
    """Whether an inferred outcome holds enough to pay a model for. A verified one always does."""
    calls = len(outcome.lineage) - sum(entry.joined for entry in outcome.transcript)
    return (
        outcome.verification != "inferred"
        or calls >= ENOUGH_CALLS
        or bool(outcome.corrections)
        or _recovered(outcome.lineage) > 0
    )


def _recovered(lineage: Sequence[LineageItem]) -> int:
    """How many errors were followed by a success of the same action."""
    succeeded: set[str] = set()
    count = 0
    for item in reversed(lineage):
        if item.errored:
            count += item.action_semantics in succeeded
        elif item.execution_status not in (None, REFUSED):
            succeeded.add(item.action_semantics)
    return count


def _retried(lineage: Sequence[LineageItem]) -> bool:
    failed: set[str] = set()
    for item in lineage:
        if item.action_semantics in failed:
            return True
        if item.errored:
            failed.add(item.action_semantics)
    return False
