"""Runs users' own code. When it breaks, nothing passes that it might have stopped."""

import pkgutil
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ..contracts.errors import SettingsError
from ..contracts.outcome import Outcome
from ..contracts.plugins import Gate, ReviewPolicy
from ..contracts.records import GateResult, Revision
from ..contracts.settings import Settings
from ..learning.screening import tidy


@cache
def load(name: str, workspace: Path) -> Callable[..., Any]:
    """`module:name`, from what is installed or from the workspace."""
    if str(workspace) not in sys.path:
        sys.path.append(str(workspace))
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise SettingsError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise SettingsError(f"{name} is not a function; write it as module:function")
    return found


def check(settings: Settings) -> None:
    """Fail at the start, not at the first revision."""
    for name in filter(None, (*settings.gates, settings.review_policy)):
        load(name, settings.workspace)


def run_gates(settings: Settings, revision: Revision) -> list[GateResult]:
    return [_run(name, load(name, settings.workspace), revision) for name in settings.gates]


def _run(name: str, gate: Gate, revision: Revision) -> GateResult:
    try:
        result = gate(deepcopy(revision))
    except Exception as error:
        return GateResult(gate=name, verdict="hold", reason=f"{name} raised {type(error).__name__}")
    if result is None:
        return GateResult(gate=name, verdict="pass")
    if not isinstance(result, GateResult) or result.verdict not in ("pass", "hold", "fail"):
        return GateResult(gate=name, verdict="hold", reason=f"{name} returned no valid GateResult")
    return GateResult(gate=name, verdict=result.verdict, reason=tidy(result.reason or name)[:500])


def declines(settings: Settings, outcome: Outcome) -> str:
    """Why the review policy keeps this outcome from reflection, or nothing."""
    if not settings.review_policy:
        return ""
    policy: ReviewPolicy = load(settings.review_policy, settings.workspace)
    try:
        return "" if policy(outcome.model_copy(deep=True)) else "the review policy declined it"
    except Exception as error:
        return f"the review policy raised {type(error).__name__}"
