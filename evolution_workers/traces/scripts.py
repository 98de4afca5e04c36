"""One run of a script: what its exit code and its `echo`s tell of each command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..learning.transcripts import shortened
from ..shell import Pipeline
from .complaints import pass_summary, telling
from .results import EXIT_CODE, FAILED, SUCCEEDED, Status

_ERROR_CHARS = 1_000
_EXCERPT_CHARS = 200
_LAST_LINES = 6
_AFTER_AN_ERROR = ("hint: ", "usage: ", "Usage: ")  # all that `tail` may leave of one
_BY_HARNESS = re.compile(r"<tool_use_error>|[^\n]{0,40}\bhook\b", re.IGNORECASE)
_HARNESS_LINE = re.compile(
    rf"{EXIT_CODE.pattern}|output:$"
    r"|(?:wall time|chunk id|original token count|total output lines): ",
    re.IGNORECASE,
)
_CONTINUATION = re.compile(
    r"\s{2,}\S|\t|(?:hint|help|note|fix|run|use|try|see|please|did you mean)\b", re.IGNORECASE
)


@dataclass(slots=True, eq=False)
class Step:
    """One pipeline of a script, and what became of it."""

    pipeline: Pipeline
    retry: str | None = None  # the output of the next script that has the same command
    status: Status | None = None
    text: str = ""
    ran: bool = True
    trusted: bool = False  # an exit code says that it worked
    may_have_ended: bool = False  # a failing exit code may be its own
    doubted: bool = False
    echoed: bool = False  # an `echo` whose text is in the output
    span: range = range(0)  # the lines of the output among which its own are
    lines: list[int] = field(default_factory=list)  # of its error


class Script:
    """The steps of one shell call, and the output that they share."""

    def __init__(self, steps: Sequence[Step], output: str, *, failed: bool | None) -> None:
        self.steps, self.output, self.failed = steps, output, failed
        self.lines = output.split("\n")
        self.summary = pass_summary(output)
        self.passed = self.summary is not None
        self.blocked = bool(failed) and _BY_HARNESS.match(output) is not None
        self.failed_chains: list[list[Step]] = []  # each ended with a failing exit code
        echoes = self._follow_echoes()
        # The lines that a program printed.
        self.said = [
            at for at, text in enumerate(self.lines) if at not in echoes and _is_said(text)
        ]
        if failed is not None:
            self._exited(steps, failed=failed)

    def chain_after(self, step: Step) -> list[Step]:
        """The commands that run only if this one works."""
        chain = []
        for other in self.steps[self.steps.index(step) + 1 :]:
            if other.pipeline.after != "&&":
                break
            chain.append(other)
        return chain

    def printing(self, span: range) -> list[Step]:
        """The commands that may have printed these lines."""
        sharing = (step for step in self.steps if step.span == span and step.ran)
        return [step for step in sharing if not (step.pipeline.silent or step.echoed)]

    def settle(self) -> None:
        """Once the errors are placed, give the other steps their status, and all their text."""
        before: Step | None = None
        for step, following in zip(self.steps, [*self.steps[1:], None], strict=True):
            if step.pipeline.after == "||" and before and before.status == SUCCEEDED:
                step.ran = bool(step.lines)
            if following and following.pipeline.after == "||":
                step.doubted |= step.pipeline.standard or following.echoed
            if step.ran and step.status is None and self._worked(step, before):
                step.status = SUCCEEDED
            before = step if step.ran else before
        for step in self.steps:
            printing = self.printing(step.span)
            if step.status == FAILED:
                step.text = self._error(step, is_alone=all(other is step for other in printing))
            elif step in printing:
                step.text = self._excerpt(step, printing)

    def _follow_echoes(self) -> set[int]:
        """What `echo` prints divides the output, and `echo $?` states an exit code."""
        found: set[int] = set()
        start, waiting = 0, []
        for index, step in enumerate(self.steps):
            step.span = range(start, len(self.lines))
            waiting.append(step)
            at, code = self._find_echo(step)
            if at is None:
                continue
            if code and step.pipeline.after == ";":
                self._exited(self.steps[:index], failed=code != "0")
            for other in waiting:
                other.span = range(start, at)
            found.add(at)
            start, waiting, step.echoed = at + 1, [], True
        return found

    def _find_echo(self, step: Step) -> tuple[int | None, str]:
        """The line that the step printed, and the exit code in it."""
        before, has_code, after = step.pipeline.echo.partition("$?")
        if step.pipeline.echo:
            for at in step.span:
                line = self.lines[at].strip()
                if line.startswith(before) and line.endswith(after):
                    code = line[len(before) : len(line) - len(after)]
                    if code.isdigit() and len(code) <= 3 if has_code else not code:
                        return at, code
        return None, ""

    def _exited(self, steps: Sequence[Step], *, failed: bool) -> None:
        """An exit code speaks for the last command, and those that `&&` joins to it."""
        chain: list[Step] = []
        for step in reversed(steps):
            pipeline = step.pipeline
            own_code = not (pipeline.piped or pipeline.background)
            sure_to_run = not pipeline.conditional and pipeline.after != "||"
            step.may_have_ended = failed and (own_code or self.blocked)
            step.trusted = not failed and own_code and sure_to_run
            chain.insert(0, step)
            if step.echoed or (pipeline.after != "&&" and not self.blocked):
                break
        if failed:
            self.failed_chains.append(chain)

    def _worked(self, step: Step, before: Step | None) -> bool:
        pipeline = step.pipeline
        if step.trusted or step.echoed:
            return True
        if step.doubted or self.blocked or pipeline.conditional or pipeline.background:
            return False
        if pipeline.after != ";" and before and before.status is None:
            return False
        if self.failed and step is self.steps[-1]:
            return False
        needing = [] if pipeline.piped else self.chain_after(step)
        if any(other.lines for other in needing):
            return True
        if any(other.pipeline.echo and not other.echoed for other in needing):
            return False
        if not (pipeline.lookup or pipeline.standard) and self._hints_at_error(step.span):
            return False
        return not pipeline.hidden or (self.passed and pipeline.checks)

    def _hints_at_error(self, span: range) -> bool:
        """Whether the lines hold what follows an error, and no command was seen to give one."""
        explained = any(step.status == FAILED and step.span == span for step in self.steps)
        return not explained and any(self.lines[at].startswith(_AFTER_AN_ERROR) for at in span)

    def _error(self, step: Step, *, is_alone: bool) -> str:
        taken = {at for other in self.steps if other is not step for at in other.lines}
        free = [at for at in step.span if at not in taken]
        if self.summary is not None and self.summary in free[:-1]:
            # A hook ran tests, and then failed: what they logged is not its error.
            free = [at for at in free if at > self.summary or at in step.lines]
        chosen = set(free if is_alone else step.lines or free[-_LAST_LINES:])
        for at in step.lines:
            for later in range(at + 1, min(at + 3, step.span.stop)):
                if not _CONTINUATION.match(self.lines[later]):
                    break
                chosen.add(later)
        return telling("\n".join(self.lines[at] for at in sorted(chosen)), _ERROR_CHARS)

    def _excerpt(self, step: Step, printing: list[Step]) -> str:
        """Only the start and the end of a shared output are known to be one command's."""
        own = [at for at in self.said if at in step.span]
        if len(printing) > 1:
            own = own[:1] if step is printing[0] else own[-1:] if step is printing[-1] else []
            own = [] if step.pipeline.standard else own
        taken = {at for other in self.steps for at in other.lines}
        return shortened("\n".join(self.lines[at] for at in own if at not in taken), _EXCERPT_CHARS)


def _is_said(line: str) -> bool:
    return bool(line.strip()) and not (len(line) < 60 and _HARNESS_LINE.match(line))
