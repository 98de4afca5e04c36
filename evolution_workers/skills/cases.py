"""Reads the cases. One bad line refuses the file, since it may hold the critical case."""

from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from ..contracts import ids
from ..contracts.cases import Case, Labels
from ..contracts.errors import InvalidInput, describe
from ..contracts.settings import Settings
from ..library.files import stamp_of
from ..traces.records import Broken, Record, records

MOST_CASES = 100_000


def cases_of(settings: Settings, skill: str) -> list[Case]:
    """Those that name the Skill, and those that name none."""
    if settings.eval_cases is None:
        return []
    path = settings.folder(settings.eval_cases)
    return [case for case in _read(path, stamp_of(path)) if case.skill in (None, skill)]


@lru_cache(maxsize=2)
def _read(path: Path, _stamp: str) -> list[Case]:
    # Messages give the name alone: a whole path would be masked in a job's error.
    found: dict[str, dict[str | None, Case]] = {}
    try:
        with path.open("rb") as stream:
            for count, record in enumerate(records(stream), 1):
                case = _case(f"{path.name}:{record.line}", record)
                if count > MOST_CASES:
                    raise InvalidInput(f"{case.where}: there are more than {MOST_CASES:,} cases")
                alike = found.setdefault(case.id, {})
                rivals = (alike.get(case.skill), alike.get(None)) if case.skill else alike.values()
                if twin := next(filter(None, rivals), None):
                    raise InvalidInput(f"{case.where}: {twin.where} has the same id")
                alike[case.skill] = case
    except OSError as error:
        raise InvalidInput(f"{path.name}: cannot read the cases: {error.strerror}") from None
    if not found:
        raise InvalidInput(f"{path.name}: it holds no cases")
    return [case for key in sorted(found) for case in found[key].values()]


def _case(where: str, record: Record | Broken) -> Case:
    if isinstance(record, Broken):
        raise InvalidInput(f"{where}: {record.cause}")
    if not isinstance(record.value, dict):
        raise InvalidInput(f"{where}: a case is a JSON object with an id")
    try:
        labels = Labels.model_validate(record.value)
    except ValidationError as error:
        raise InvalidInput(f"{where}: {describe(error)}") from None
    labels.skill = labels.skill and ids.slug(labels.skill)
    return Case.model_construct(**vars(labels), where=where, record=record.value)
