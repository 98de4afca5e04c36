"""Transcripts that a hook has announced, and that are still to be read.

A hook has no time to read one, and a copy would hold unredacted text. So it leaves a note with
the transcript's path, which is removed once the outcomes are safe. Imports stay light.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts.home import HOME, make_home

if TYPE_CHECKING:
    from ..contracts.outcome import Outcome
    from ..contracts.settings import Settings

FOLDER = "hook"


def transcript_in(event: bytes) -> Path:
    """The transcript that a SessionEnd event names. Raises ValueError if it names none."""
    try:
        fields = json.loads(event)
        path = Path(fields.get("cwd") or "", Path(fields["transcript_path"]).expanduser())
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
        raise ValueError('standard input is not JSON with a "transcript_path"') from None
    return path.absolute()


def note(workspace: Path, transcript: Path, whose: dict[str, str | None]) -> None:
    """`whose` has the app, the user and the project."""
    folder = make_home(workspace) / FOLDER
    folder.mkdir(exist_ok=True)
    partial = folder / f"{time.time_ns():020}-{os.getpid()}.partial"
    partial.write_text(json.dumps({"transcript": str(transcript), **whose}))
    partial.rename(partial.with_suffix(".json"))


def deliver(workspace: Path, publish: Callable[["Outcome"], bool]) -> list[str]:
    """Publish every noted transcript, and say what was wrong. `publish` says if it was kept."""
    from ..library.export import locked

    folder, complaints = workspace / HOME / FOLDER, list[str]()
    if not folder.is_dir():
        return complaints
    with locked(folder):
        for path in sorted(folder.glob("*.json")):
            kept = [publish(outcome) for outcome in _outcomes(path, complaints)]
            if all(kept):
                path.unlink()
    return complaints


def collect(settings: "Settings") -> list[str]:
    """Move into the spool what a hook's own reader did not live to publish."""
    from ..traces.keeping import as_sent
    from .evidence import sends_transcripts
    from .spool import Spool

    def spool(outcome: "Outcome") -> bool:
        Spool(settings).put(as_sent(outcome, sends_transcripts(settings)).to_json())
        return True

    return deliver(settings.workspace, spool)


def _outcomes(path: Path, complaints: list[str]) -> Iterator["Outcome"]:
    from .. import traces

    try:
        noted = json.loads(path.read_bytes())
        transcript = Path(noted["transcript"])
    except (ValueError, KeyError, TypeError):
        complaints.append(f"{path}: the note is damaged, and was dropped")
        return
    if not transcript.is_file():
        complaints.append(f"{transcript}: the transcript is gone")
        return
    tenant = {name: noted[name] for name in ("app", "user", "project") if noted.get(name)}
    if "project" in tenant:
        tenant["checkout"] = None
    for item in traces.read([transcript]):
        if isinstance(item, traces.Rejected):
            complaints.append(f"{item.where}: {item.cause}")
        elif not isinstance(item, traces.Notice):
            yield item.model_copy(update=tenant)
