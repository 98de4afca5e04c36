"""Which commands of a script worked, failed or never ran, from its one output and exit code."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..learning.transcripts import shortened
from ..shell import Pipeline
from .complaints import Complaint, complaints, shows_pass, telling
from .results import EXIT_CODE, FAILED, SUCCEEDED, Status

_ERROR_CHARS = 1_000
_EXCERPT_CHARS = 200
_SHORT_OUTPUT_LINES = 12

# Who speaks in a line: `make: …`, `/usr/bin/python3: No module named x`, `bash: line 1: cd: …`.
_SPEAKER = re.compile(
    r".*(?:command not found: |No module named '?)([\w.-]+)'?$"
    r"|(?:(?:\S*sh|\(eval\)):(?: line \d+:| ?\d+:)? ?)?"
    r"(?:\S*/)?([\w.+-]+)(?:\[\d+\]| [a-z-]+)?:[ \d]"
)
_DENIAL = re.compile(r"[^:]*: (?:\W?[A-Z]{1,5}-?\d{2,5}\b|.*\b(?:not?|already|first|needs?)\b)")
_BY_HARNESS = re.compile(r"<tool_use_error>|[^\n]{0,40}\bhook\b", re.IGNORECASE)
_CONTINUATION = re.compile(
    r"\s{2,}\S|\t|(?:hint|help|note|fix|run|use|try|see|please|did you mean)\b", re.IGNORECASE
)
_WORD = re.compile(r"[\w.@/:-]*\w")
_FINDERS = frozenset({"grep", "egrep", "rg", "test", "[", "[[", "diff", "which", "command", "ls"})


@dataclass(slots=True, eq=False)
class Step:
    """One pipeline of a script, and what became of it."""

    pipeline: Pipeline
    retry: str | None = None  # the output of the next script that has the same command
    status: Status | None = None
    text: str = ""
    ran: bool = True
    trusted: bool = False  # the exit code says that it worked
    may_have_ended: bool = False  # the script's failing exit code may be its own
    doubted: bool = False
    echoed: bool = False  # an `echo` whose text is in the output
    span: range = range(0)  # the lines of the output among which its own are
    lines: list[int] = field(default_factory=list)  # of its error

    def prints_in(self, span: range) -> bool:
        return self.span == span and self.ran and not (self.pipeline.silent or self.echoed)


def attribute(steps: Sequence[Step], output: str, *, failed: bool) -> None:
    """Fill in each step's status and text. `failed` is what the script's exit code says."""
    script = _Script(steps, output, failed=failed)
    for complaint in script.complaints():
        script.place(complaint)
    for chain in script.failed_chains:
        script.explain_exit(chain)
    script.settle()


def _speaker(line: str) -> str:
    found = _SPEAKER.match(line[:300]) if ":" in line else None
    return found[1] or found[2] if found else ""


class _Script:
    def __init__(self, steps: Sequence[Step], output: str, *, failed: bool) -> None:
        self.steps, self.output, self.failed = steps, output, failed
        self.lines = output.split("\n")
        self.said = [at for at, line in enumerate(self.lines) if _is_output(line)]
        self.passed = shows_pass(output)
        self.stopped = failed and _BY_HARNESS.match(output) is not None
        self._last: Step | None = None
        self._troubled = False
        self.failed_chains: list[list[Step]] = []
        self._follow_echoes()
        self._exited(steps, failed=failed)

    def _follow_echoes(self) -> None:
        """What `echo` prints divides the output, and may state an exit code."""
        start, waiting = 0, []
        for index, step in enumerate(self.steps):
            step.span = range(start, len(self.lines))
            waiting.append(step)
            before, has_code, after = step.pipeline.echo.partition("$?")
            if step.pipeline.echo and "$" not in before + after:
                echo = (
                    re.compile(rf"{re.escape(before)}(\d{{1,3}}){re.escape(after)}")
                    if has_code
                    else None
                )
                for at in step.span:
                    line = self.lines[at].strip()
                    if found := (echo.fullmatch(line) if echo else line == before):
                        if isinstance(found, re.Match) and step.pipeline.after == ";":
                            self._exited(self.steps[:index], failed=found[1] != "0")
                        for other in waiting:
                            other.span = range(start, at)
                        self.said = [line for line in self.said if line != at]
                        start, waiting, step.echoed = at + 1, [], True
                        break

    def _exited(self, steps: Sequence[Step], *, failed: bool) -> None:
        """An exit code speaks for the last command, and those that `&&` joins to it."""
        chain: list[Step] = []
        for step in reversed(steps):
            pipeline = step.pipeline
            own_code = not (pipeline.piped or pipeline.background)
            step.may_have_ended = failed and (own_code or self.stopped)
            sure_to_run = not pipeline.conditional and pipeline.after != "||"
            step.trusted = not failed and own_code and sure_to_run
            chain.insert(0, step)
            if step.echoed or (pipeline.after != "&&" and not self.stopped):
                break
        if failed:
            self.failed_chains.append(chain)

    def complaints(self) -> list[Complaint]:
        """Also the lines that begin with a program's name, which is how it reports a problem."""
        found = {complaint.at: complaint for complaint in complaints(self.lines)}
        self._troubled = bool(found)
        programs = {step.pipeline.program for step in self.steps} - {""}
        for at in self.said:
            if at not in found and _speaker(self.lines[at]) in programs:
                line = self.lines[at]
                if self._is_denial(line):
                    found[at] = Complaint(at, line, sure=False)
        return [found[at] for at in self.said if at in found]

    def _is_denial(self, line: str) -> bool:
        speaker = _speaker(line)
        own = [step for step in self.steps if step.pipeline.program == speaker]
        # The program had nothing of the kind to say when it was tried again.
        mended = any(s.retry is not None and f"{speaker}: " not in s.retry for s in own)
        ended = any(step.may_have_ended for step in own)
        return "warning" not in line.lower() and (mended or ended or bool(_DENIAL.match(line)))

    def place(self, complaint: Complaint) -> None:
        """Give a line to the command that most likely printed it, if it is an error at all."""
        speaker, words = _speaker(complaint.line), set(_WORD.findall(complaint.line[:300].lower()))
        able = [step for step in self.steps if self._may_have_said(step, complaint, speaker)]
        if not able:
            return
        if any(step.pipeline.program == speaker for step in self.steps if speaker):
            able = [step for step in able if step.pipeline.program == speaker] or able
        if len(self.said) > 1 and any(self._has_said(step, complaint.line) for step in able):
            able = [s for s in able if not self._has_said(s, complaint.line)] or able
            able = [s for s in able if s.pipeline.program == speaker] or [self._last or able[0]]
        step = self._likeliest(able, words, speaker, at=complaint.at)
        if self._is_error(step, complaint, speaker):
            self._blame(step, complaint.at)
        else:
            is_logging = self.passed and step.pipeline.checks
            step.doubted |= not (is_logging or step.pipeline.lookup)

    def _has_said(self, step: Step, line: str) -> bool:
        return any(self.lines[at] == line for at in step.lines)

    def _may_have_said(self, step: Step, complaint: Complaint, speaker: str) -> bool:
        pipeline = step.pipeline
        if not step.ran or complaint.at not in step.span:
            return False
        if step.trusted:  # Some programs exit with 0 whatever happens.
            is_all_it_said = len(self.said) <= 3 and not pipeline.lookup
            is_clear = complaint.sure or speaker == pipeline.program
            return is_all_it_said and is_clear and step.retry is not None and self._alone(step)
        if pipeline.standard:
            by_git = pipeline.program == "git" and complaint.line.startswith(("fatal: ", "error: "))
            by_shell = speaker != pipeline.program and "no matches found" in complaint.line
            named = bool(speaker) and speaker == pipeline.program
            return (
                named or (by_git and not pipeline.hidden) or (by_shell and "*" in pipeline.command)
            )
        return True

    def _alone(self, step: Step) -> bool:
        return all(other is step or other.pipeline.silent for other in self.steps)

    def _likeliest(self, able: list[Step], words: set[str], speaker: str, at: int) -> Step:
        """Among equals, the first if nothing was printed before the error, and else the last."""
        if len(able) == 1:
            return able[0]
        before = bisect_left(self.said, at)

        def weight(step: Step) -> float:
            pipeline = step.pipeline
            named = pipeline.program.lower() in words or pipeline.program == speaker
            return (
                (4 * (pipeline.program == speaker) + named)
                + 3 * min(len(words.intersection(pipeline.subcommands)), 2)
                + any(word.lower() in words for word in pipeline.operands)
                + (0 if pipeline.standard else 0.5 if pipeline.lookup else 2)
                + (step.retry is not None) * (0.5 if pipeline.lookup else 1)
                + step.may_have_ended
                + 1.5 * (self.passed and pipeline.checks and not speaker)
                + 2 * (step is self._last and not speaker)
                - 3 * self._was_left_behind(step)
                - self._misfit(step, before, has_speaker=bool(speaker))
            )

        return max(reversed(able) if before else able, key=weight)

    def _misfit(self, step: Step, before: int, *, has_speaker: bool) -> float:
        """How badly the lines around an error fit the commands around this one."""
        at = self.steps.index(step)
        skipped = 0 if step.pipeline.piped else len(self._chain_after(step))
        earlier = [s.pipeline for s in self.steps[:at] if s.prints_in(step.span)]
        later = [s.pipeline for s in self.steps[at + 1 + skipped :] if s.prints_in(step.span)]
        after = bisect_left(self.said, step.span.stop) - before - 1
        before -= bisect_left(self.said, step.span.start)
        misfit = 0.0
        if before < sum(not pipeline.standard for pipeline in earlier):
            # Work may be silent, but a question gets an answer.
            misfit += 2.5 if any(p.lookup and not p.standard for p in earlier) else 1
        if has_speaker:  # Such a line is usually all that its program prints.
            misfit += 1.5 * (before > 0 and not earlier) + 1.5 * (after > 0 and not later)
            misfit += 0.5 * (after < sum(not pipeline.standard for pipeline in later))
        return misfit

    def _chain_after(self, step: Step) -> list[Step]:
        """The commands that run only if this one works."""
        chain = []
        for other in self.steps[self.steps.index(step) + 1 :]:
            if other.pipeline.after != "&&":
                break
            chain.append(other)
        return chain

    def _was_left_behind(self, step: Step) -> bool:
        """The agent went on with what needed this command, and did not run it again."""
        later = (s for s in self._chain_after(step) if not s.pipeline.standard)
        return step.retry is None and any(other.retry is not None for other in later)

    def _is_error(self, step: Step, complaint: Complaint, speaker: str) -> bool:
        pipeline, line = step.pipeline, complaint.line
        if pipeline.standard or pipeline.program == speaker or step.lines:
            return True
        if pipeline.lookup and not step.may_have_ended:
            return complaint.at == self.said[0] and complaint.sure and len(self.said) <= 3
        opening = line.lower().replace(":", " ").split()[:3]
        is_named = not {pipeline.program, *pipeline.subcommands}.isdisjoint(opening)
        if is_named and not line[:1].isspace() and not (self.passed and pipeline.checks):
            return True
        if self.passed and not (complaint.sure and self._has_other_work(step)):
            return False
        is_retried = step.retry is not None
        has_display = any(s.pipeline.displays and s.prints_in(step.span) for s in self.steps)
        if complaint.sure:
            return step.may_have_ended or is_retried or not has_display
        is_short = len(step.span) <= _SHORT_OUTPUT_LINES and not has_display
        return is_short and (step.may_have_ended or (is_retried and line not in (step.retry or "")))

    def _has_other_work(self, step: Step) -> bool:
        """Whether the summary of a pass can be another command's than the error."""
        work = [s for s in self.steps if not (s.pipeline.standard or s.pipeline.lookup)]
        return len(work) > 1 and (step.may_have_ended or step.retry is not None)

    def _blame(self, step: Step, at: int) -> None:
        step.status, self._last = FAILED, step
        step.lines.append(at)
        if not step.pipeline.piped and not step.trusted:
            for other in self._chain_after(step):
                other.ran = bool(other.lines)

    def explain_exit(self, chain: list[Step]) -> None:
        """A failing exit code is some command's error, unless a search just found nothing."""
        ending = [step for step in chain if step.may_have_ended and step.ran]
        if any(step.status == FAILED for step in ending):
            return
        able = [step for step in ending if self.stopped or not step.pipeline.standard]
        searched = any(step.pipeline.program in _FINDERS for step in ending)
        if able and (self._troubled or self.stopped or not searched):
            words = set(_WORD.findall(self.output.lower()))
            step = self._likeliest(able, words, "", at=self.said[-1] if self.said else 0)
            step.status = FAILED
            for other in able:
                other.doubted |= other is not step and not self._was_left_behind(other)
            for other in self._chain_after(step):
                other.ran = False
        else:
            for step in ending:
                step.doubted = not step.pipeline.silent or step is ending[-1]

    def settle(self) -> None:
        before: Step | None = None
        for step in self.steps:
            if step.pipeline.after == "||" and before and before.status == SUCCEEDED:
                step.ran = bool(step.lines)
            if step.ran and step.status is None and self._worked(step, before):
                step.status = SUCCEEDED
            before = step if step.ran else before
        for step in self.steps:
            speakers = [other for other in self.steps if other.prints_in(step.span)]
            if step.status == FAILED:
                step.text = self._error(step, is_alone=all(s is step for s in speakers))
            elif step in speakers:
                step.text = self._excerpt(step, speakers)

    def _worked(self, step: Step, before: Step | None) -> bool:
        pipeline = step.pipeline
        if step.trusted or step.echoed:
            return True
        if step.doubted or self.stopped or pipeline.conditional or pipeline.background:
            return False
        if pipeline.after != ";" and before and before.status is None:
            return False
        if self.failed and step is self.steps[-1]:
            return False
        led_on = not pipeline.piped and any(s.lines for s in self._chain_after(step))
        return led_on or not pipeline.hidden or (self.passed and pipeline.checks)

    def _error(self, step: Step, *, is_alone: bool) -> str:
        if (is_alone and step.may_have_ended) or not step.lines:
            taken = {at for other in self.steps if other is not step for at in other.lines}
            own = [self.lines[at] for at in step.span if at not in taken]
            return telling("\n".join(own if is_alone else own[-6:]), _ERROR_CHARS)
        chosen = set(step.lines)
        for at in step.lines:
            following = range(at + 1, min(at + 3, step.span.stop))
            for later in following:
                if not (is_alone or _CONTINUATION.match(self.lines[later])):
                    break
                chosen.add(later)
        return telling("\n".join(self.lines[at] for at in sorted(chosen)), _ERROR_CHARS)

    def _excerpt(self, step: Step, speakers: list[Step]) -> str:
        """Only the start and the end of a shared output are known to be one command's."""
        own = [at for at in self.said if at in step.span]
        if len(speakers) > 1:
            own = own[:1] if step is speakers[0] else own[-1:] if step is speakers[-1] else []
            own = [] if step.pipeline.standard else own
        taken = {at for other in self.steps for at in other.lines}
        return shortened("\n".join(self.lines[at] for at in own if at not in taken), _EXCERPT_CHARS)


def _is_output(line: str) -> bool:
    return bool(line.strip()) and not (len(line) < 60 and EXIT_CODE.match(line))
