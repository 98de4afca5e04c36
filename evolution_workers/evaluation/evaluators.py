"""Runs the user's evaluator: a process for each case, so that it can be timed out and ended."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from pydantic import ValidationError

from ..contracts import ids, limits
from ..contracts.cases import Case, Grade
from ..contracts.errors import Conflict, EvolveError, describe
from ..contracts.plugins import Trial
from ..contracts.settings import EVALUATING
from ..learning.comparison import Comparison, compare
from ..learning.screening import tidy
from ..runtime.context import Context

_LOOK_SECONDS = 0.05
_TAIL_BYTES = 4_000

_running: set[subprocess.Popen[bytes]] = set()


class EvaluatorError(EvolveError):
    """The evaluator gave no grade, which is neither a pass nor the Skill's fault."""


class Evaluator:
    """Grades texts of one Skill, and runs no case twice on the same text."""

    def __init__(self, context: Context, skill: str) -> None:
        self._context, self._skill = context, skill
        self.grades: dict[tuple[bytes | None, str], Grade] = {}

    def compare(
        self, baseline: bytes | None, candidate: bytes | None, cases: Sequence[Case]
    ) -> Comparison:
        return compare([(c, self.grade(baseline, c), self.grade(candidate, c)) for c in cases])

    def grade(self, document: bytes | None, case: Case) -> Grade:
        if (document, case.id) not in self.grades:
            seed = ids.fingerprint(str(self._context.settings.eval_seed), case.id)
            trial: Trial = {
                "skill": self._skill,
                "document": None if document is None else document.decode("utf-8-sig", "replace"),
                "case": case.record,
                "seed": int(seed[:7], 16),
            }
            try:
                self.grades[document, case.id] = _parse(self._run(json.dumps(trial).encode()))
            except EvaluatorError as error:
                raise EvaluatorError(f"{case.where}: the evaluator {error}") from None
        return self.grades[document, case.id]

    def _run(self, trial: bytes) -> bytes:
        settings = self._context.settings
        command = settings.evaluator or []
        if isinstance(command, str):
            script = str(Path(__file__).with_name("evaluator_main.py"))
            command = [sys.executable, "-P", script, command]
        # Files, unlike pipes, neither fill up nor stay open in a process that is left behind.
        with TemporaryFile() as given, TemporaryFile() as answer, TemporaryFile() as errors:
            given.write(trial)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    command,
                    stdin=given,
                    stdout=answer,
                    stderr=errors,
                    cwd=settings.workspace,
                    env=os.environ | {EVALUATING: "1"},
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise EvaluatorError(f"cannot be started: {error}") from None
            _running.add(process)
            try:
                self._wait(process)
            finally:
                _end(process)
                _running.discard(process)
            if process.returncode:
                raise EvaluatorError(f"exited with {process.returncode}: {_last_line(errors)}")
            answer.seek(0)
            return answer.read(limits.OUTCOME_BYTES)

    def _wait(self, process: subprocess.Popen[bytes]) -> None:
        seconds = self._context.settings.eval_timeout_seconds
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._context.stopping.is_set():
                raise Conflict("the worker is stopping")
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
                return
        raise EvaluatorError(f"took more than {seconds:g} s (eval_timeout_seconds)")


def end_all() -> None:
    """Before an abrupt exit: in their own groups, evaluators get no Ctrl-C."""
    for process in _running.copy():
        _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _last_line(errors: IO[bytes]) -> str:
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = errors.read().decode(errors="replace").strip().splitlines()
    return tidy(lines[-1])[: limits.ERROR_CHARS] if lines else "it gave no reason"


def _parse(answer: bytes) -> Grade:
    try:
        grade = json.loads(answer)
    except (ValueError, RecursionError):
        raise EvaluatorError("did not print one JSON value; logs go to standard error") from None
    fields = grade if isinstance(grade, dict) else {"score": grade}
    if isinstance(fields.get("score"), bool):
        fields["score"] = float(fields["score"])
    if fields.get("error"):
        cause = tidy(str(fields["error"])[:_TAIL_BYTES])[: limits.ERROR_CHARS]
        raise EvaluatorError(f"reported an error: {cause}")
    try:
        return Grade.model_validate(fields)
    except ValidationError as error:
        raise EvaluatorError(f"gave no valid grade: {describe(error)}") from None
