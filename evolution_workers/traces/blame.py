"""Which command of a script an error belongs to, and whether it is an error at all."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from .complaints import Complaint, complaints
from .results import FAILED
from .scripts import Script, Step

_ONE_MESSAGE_LINES = 3
_SHORT_OUTPUT_LINES = 12

# Who speaks in a line: `make: …`, `/usr/bin/python3: No module named x`, `bash: line 1: cd: …`.
_SPEAKER = re.compile(
    r".*(?:command not found: |No module named '?)([\w.-]+)'?$"
    r"|(?:(?:\S*sh|\(eval\)):(?: line \d+:| ?\d+:)? ?)?"
    r"(?:\S*/)?([\w.+-]+)(?:\[\d+\]| [a-z-]+)?:[ \d]"
)
_ERROR_CODE = re.compile(r"[^:]*: \W?(?:[A-Z]|ERR)-?\d{2,5}\b")
_NEGATION = re.compile(r"\b(?:not?|already|first|needs?)\b")
_GLOB_ERROR = re.compile(r"no matches found: (\S+)")
_GIT_ADD_ERROR = re.compile(r"pathspec|paths are ignored")
_RECIPE_FAILED = re.compile(r"g?make(?:\[\d+\])?: \*\*\* .* Error \d+")
_TEST = re.compile("test|spec|jest|mocha")
_WORD = re.compile(r"[\w.@/:-]*\w")
_FINDERS = frozenset({"grep", "egrep", "rg", "test", "[", "[[", "diff", "which", "command", "ls"})


def attribute(steps: Sequence[Step], output: str, *, failed: bool | None) -> None:
    """Fill in each step's status and text. `failed` is what the script's exit code says, if any."""
    script = Script(steps, output, failed=failed)
    blame = _Blame(script)
    for complaint in blame.complaints:
        blame.place(complaint)
    for chain in script.failed_chains:
        blame.explain_exit(chain)
    script.settle()


def _speaker(line: str) -> str:
    found = _SPEAKER.match(line[:300]) if ":" in line else None
    return found[1] or found[2] if found else ""


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


class _Blame:
    def __init__(self, script: Script) -> None:
        self._script, self._steps = script, script.steps
        self._latest: Step | None = None
        found = {complaint.at: complaint for complaint in complaints(script.lines)}
        for at in script.said:
            if at not in found and self._is_named_error(script.lines[at]):
                found[at] = Complaint(at, script.lines[at], sure=False)
        self.complaints = [found[at] for at in script.said if at in found]
        self._mentioned = _words("\n".join(complaint.line for complaint in self.complaints))

    def place(self, complaint: Complaint) -> None:
        """Give a line to the command that most likely printed it, if it is an error."""
        lines, speaker = self._script.lines, _speaker(complaint.line)
        able = [step for step in self._steps if self._may_have_said(step, complaint, speaker)]
        if not able:
            return
        named = [step for step in able if self._is_named(step, complaint.line, speaker)]
        if not named and self._is_logging(complaint):
            return
        # Two commands of one program can meet the same error, but one does not give it twice.
        fresh = [step for step in named if all(lines[at] != complaint.line for at in step.lines)]
        able = fresh or named or able
        step = self._likeliest(able, _words(complaint.line), complaint.at, is_named=bool(named))
        if named or self._is_error(step, complaint):
            cause = complaint.at - 1
            if _RECIPE_FAILED.match(complaint.line) and not step.lines and _speaker(lines[cause]):
                step.lines.append(cause)  # make says only that the line before ended it
            step.lines.append(complaint.at)
            self._fail(step)
        elif not (step.pipeline.lookup or (self._script.passed and step.pipeline.checks)):
            step.doubted = True

    def explain_exit(self, chain: list[Step]) -> None:
        """A failing exit code is some command's error, unless a search just found nothing."""
        script = self._script
        ending = [step for step in chain if step.may_have_ended and step.ran]
        if any(step.status == FAILED for step in ending):
            return
        able = [step for step in ending if script.blocked or not step.pipeline.standard]
        searched = any(step.pipeline.program in _FINDERS for step in ending)
        if not able or (searched and not self.complaints and not script.blocked):
            for step in ending:
                step.doubted = not step.pipeline.silent or step is ending[-1]
            return
        at = script.said[-1] if script.said else 0
        step = self._likeliest(able, _words(script.output), at, is_named=False)
        self._fail(step)
        for other in able:
            has_passed = script.passed and other.pipeline.checks
            other.doubted |= not (other is step or has_passed or self._was_left_behind(other))

    def _fail(self, step: Step) -> None:
        step.status, self._latest = FAILED, step
        if not (step.pipeline.piped or step.trusted):
            for other in self._script.chain_after(step):
                other.ran = bool(other.lines)

    def _is_logging(self, complaint: Complaint) -> bool:
        """Whether the line stands between the start of the work and the summary of its pass."""
        script = self._script
        before = (s for s in self._steps if complaint.at in s.span and not s.pipeline.standard)
        work = [step for step in before if step.ran]
        if script.summary is None or complaint.at > script.summary or not work:
            return False
        tests = [
            step for step in work if step.pipeline.checks and _TEST.search(step.pipeline.command)
        ]
        return tests == work[:1] or (len(work) == 1 and script.summary in work[0].span)

    def _is_named_error(self, line: str) -> bool:
        """A program that begins a line with its name reports a problem, in whatever words."""
        if _GIT_ADD_ERROR.search(line):
            return any(step.pipeline.action == "git add" for step in self._steps)
        speaker = _speaker(line)
        own = [step for step in self._steps if speaker and step.pipeline.program == speaker]
        if not own or "warning" in line.lower():
            return False
        if _ERROR_CODE.match(line) or any(step.may_have_ended for step in own):
            return True
        # Tried again, it had nothing of the kind to say.
        return any(
            f"{speaker}: " not in retry or (line not in retry and _NEGATION.search(line))
            for step in own
            if (retry := step.retry) is not None
        )

    def _is_named(self, step: Step, line: str, speaker: str) -> bool:
        pipeline = step.pipeline
        if glob := _GLOB_ERROR.search(line):
            return glob[1].rpartition("/")[2] in pipeline.command
        if pipeline.action == "git add" and _GIT_ADD_ERROR.search(line):
            return True
        return bool(speaker) and speaker == pipeline.program

    def _may_have_said(self, step: Step, complaint: Complaint, speaker: str) -> bool:
        pipeline = step.pipeline
        if not step.ran or complaint.at not in step.span:
            return False
        is_named = self._is_named(step, complaint.line, speaker)
        if step.trusted:  # Some programs exit with 0 whatever happens.
            is_clear = (complaint.sure or is_named) and len(step.span) <= _ONE_MESSAGE_LINES
            is_alone = self._script.printing(step.span) == [step] and not pipeline.lookup
            return is_clear and is_alone and step.retry is not None
        if pipeline.standard and not is_named:
            is_gits = complaint.line.startswith(("fatal: ", "error: "))
            return is_gits and pipeline.program == "git" and not pipeline.hidden
        return True

    def _likeliest(self, able: list[Step], words: set[str], at: int, *, is_named: bool) -> Step:
        """Among equals, the first if nothing was printed before the error, and else the last."""
        if len(able) == 1:
            return able[0]
        script = self._script

        def weight(step: Step) -> float:
            pipeline = step.pipeline
            return (
                (pipeline.program.lower() in words)
                + 3 * len(words.intersection(pipeline.subcommands))
                + 2 * len(self._mentioned.intersection(pipeline.subcommands))
                + any(word.lower() in words for word in pipeline.operands)
                + (0 if pipeline.standard else 0.5 if pipeline.lookup else 2)
                + (step.retry is not None) * (0.5 if pipeline.lookup else 1)
                + step.may_have_ended
                + 1.5 * (script.passed and pipeline.checks and not is_named)
                + 2 * (step is self._latest and not is_named)
                - 3 * self._was_left_behind(step)
                - self._misfit(step, at, is_named=is_named)
            )

        is_first = not script.said or at == script.said[0]
        return max(able if is_first else reversed(able), key=weight)

    def _misfit(self, step: Step, at: int, *, is_named: bool) -> float:
        """How badly the lines around an error fit the commands around this one."""
        script, index = self._script, self._steps.index(step)
        printing = script.printing(step.span)
        skipped = 0 if step.pipeline.piped else len(script.chain_after(step))
        earlier = [s.pipeline for s in self._steps[:index] if s in printing]
        later = [s.pipeline for s in self._steps[index + 1 + skipped :] if s in printing]
        first, here, end = (
            bisect_left(script.said, n) for n in (step.span.start, at, step.span.stop)
        )
        before, after = here - first, end - here - 1
        misfit = 0.0
        if before < sum(not pipeline.standard for pipeline in earlier):
            # Work may be silent, but a question gets an answer.
            misfit += 2.5 if any(p.lookup and not p.standard for p in earlier) else 1
        if is_named:  # Such a line is usually all that its program prints.
            misfit += 1.5 * (before > 0 and not earlier) + 1.5 * (after > 0 and not later)
            misfit += 0.5 * (after < sum(not pipeline.standard for pipeline in later))
        return misfit

    def _was_left_behind(self, step: Step) -> bool:
        """The agent went on with what needed this command, and did not run it again."""
        later = (other for other in self._script.chain_after(step) if not other.pipeline.standard)
        return step.retry is None and any(other.retry is not None for other in later)

    def _is_error(self, step: Step, complaint: Complaint) -> bool:
        """For a line that does not begin with its program's name."""
        script, pipeline, line = self._script, step.pipeline, complaint.line
        if step.lines:
            return True
        if pipeline.lookup and not step.may_have_ended:
            is_message = len(step.span) <= _ONE_MESSAGE_LINES or not pipeline.displays
            is_first = next(at for at in script.said if at in step.span) == complaint.at
            return complaint.sure and is_message and (is_first or line.startswith("fatal: "))
        opening = line.lower().replace(":", " ").split()[:3]
        is_about_it = not {pipeline.program, *pipeline.subcommands}.isdisjoint(opening)
        if is_about_it and not line[0].isspace() and not (script.passed and pipeline.checks):
            return True
        is_retried = step.retry is not None
        if script.passed:  # Tests log errors, so the pass must be able to be another command's.
            work = sum(not (s.pipeline.standard or s.pipeline.lookup) for s in self._steps)
            return complaint.sure and work > 1 and (step.may_have_ended or is_retried)
        has_display = any(other.pipeline.displays for other in script.printing(step.span))
        if complaint.sure:
            return step.may_have_ended or is_retried or not has_display
        is_short = len(step.span) <= _SHORT_OUTPUT_LINES and not has_display
        return is_short and (step.may_have_ended or (is_retried and line not in (step.retry or "")))
