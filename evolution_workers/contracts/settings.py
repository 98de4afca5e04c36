"""Settings: flags beat the environment, which beats evolution.toml in the workspace."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from . import trust
from .errors import SettingsError, describe
from .home import HOME, make_home, workspace_root
from .outcome import Identifier, Keyword, plain_key

FILE_NAME = "evolution.toml"
RUNS_PER_DAY = 100
EVALUATING = "EVOLVE_EVALUATING"  # set for an evaluator, and whatever it starts
_ALIASES = {"maxcalls": "max_evolution_calls_per_run"}


def _listed(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _decoded(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('write a JSON list such as [{"token": "...", "app": "shop"}]') from None


Listed = BeforeValidator(_listed)
Count = Annotated[int, Field(ge=0, le=10**12)]
Days = Annotated[float, Field(ge=0, le=36_500)]
Positive = Annotated[float, Field(gt=0, le=10**6)]


class Token(BaseModel):
    """One more token that `evolve serve` accepts. With `app` or `user` it is tied to a tenant."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    token: str = Field(repr=False)
    role: Annotated[Literal["agent", "reviewer"], Keyword] = "agent"
    app: Identifier | None = None
    user: Identifier | None = None


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    workspace: Path = Path()
    from_file: frozenset[str] = Field(frozenset(), repr=False)  # the URL settings that it gave
    trusted_hosts: Annotated[list[str], Listed] = []
    enabled: bool = True
    redis_url: str | None = Field(None, repr=False)
    database_url: str | None = Field(None, repr=False)
    builtin_skills: Annotated[list[Path], Listed] = []
    installed_skills: Annotated[list[Path], Listed] = []

    min_lesson_episodes: int = Field(3, ge=1, le=50)
    min_successful_episodes: int = Field(3, ge=1, le=50)
    max_lessons_per_skill: int = Field(8, ge=1, le=50)

    model: str | None = None
    base_url: str | None = Field(None, repr=False)
    model_timeout_seconds: Positive = 180
    concurrency: int = Field(8, ge=1, le=1024)
    lease_seconds: Annotated[float, Field(ge=1, le=86_400)] = 30

    max_evolution_calls_per_run: Count = 20
    max_call_tokens: int = Field(32_000, ge=2_000, le=10**7)
    max_episodes_per_call: int = Field(60, ge=1, le=500)
    group_wait_seconds: Annotated[float, Field(ge=0, le=86_400)] = 5
    max_calls_per_day: Count | None = None
    requests_per_minute: Count = 0
    tokens_per_minute: Count = 0

    log_level: Annotated[Literal["debug", "info", "warning", "error"], Keyword] = "info"
    metrics_address: str | None = None
    flower_password: str | None = Field(None, repr=False)
    server_url: str | None = Field(None, repr=False)
    token: str | None = Field(None, repr=False)
    reviewer_token: str | None = Field(None, repr=False)
    tokens: Annotated[list[Token], BeforeValidator(_decoded)] = Field([], repr=False)

    approval: Annotated[Literal["none", "handwritten", "create", "all"], Keyword] = "none"
    approval_timeout_hours: Positive | None = None
    shadow: bool = False
    webhook_url: str | None = Field(None, repr=False)
    gates: Annotated[list[str], Listed] = []
    review_policy: str | None = None
    evaluator: str | list[str] | None = Field(None, repr=False)
    eval_cases: Path | None = None
    eval_timeout_seconds: Positive = 600
    eval_seed: Count = 0
    eval_tolerance: Annotated[float, Field(ge=0, lt=1)] = 0
    auto_rollback: bool = True
    canary_share: Annotated[float, Field(ge=0, lt=1)] = 0
    evidence: Annotated[Literal["transcript", "names"], Keyword] | None = None
    retention_days: Days = 90
    transcript_retention_days: Days = 30
    tenancy: Annotated[Literal["none", "app", "user"], Keyword] = "none"

    @field_validator("model")
    @classmethod
    def _names_a_provider(cls, model: str | None) -> str | None:
        if model is None:
            return None
        provider, _, name = model.partition(":")
        if provider.lower() not in ("openai", "anthropic") or not name:
            raise ValueError("write openai:NAME or anthropic:NAME")
        return f"{provider.lower()}:{name}"

    @field_validator("evaluator", mode="before")
    @classmethod
    def _is_a_function_or_a_command(cls, evaluator: object) -> object:
        if evaluator is None or re.fullmatch(r"\s*[\w.]+:[\w.]+\s*", str(evaluator)):
            return evaluator
        with suppress(ValueError):
            words = json.loads(evaluator) if isinstance(evaluator, str) else evaluator
            if isinstance(words, list) and words and all(isinstance(word, str) for word in words):
                return words
        raise ValueError('write module:function, or a command as a list: ["node", "grade.js"]')

    @field_validator("redis_url", "database_url", "base_url", "webhook_url")
    @classmethod
    def _has_a_known_scheme(cls, url: str | None, info: Any) -> str | None:
        schemes = {
            "redis_url": ("redis://", "rediss://"),
            "database_url": ("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///"),
            "base_url": ("http://", "https://"),
            "webhook_url": ("http://", "https://"),
        }[info.field_name]
        if url is not None and not url.startswith(schemes):
            raise ValueError(f"must start with {' or '.join(schemes)}")
        return url

    @property
    def home(self) -> Path:
        """Where the ledger, the spool and the archives live."""
        return self.workspace / HOME

    def make_home(self) -> Path:
        return make_home(self.workspace)

    @property
    def on_sqlite(self) -> bool:
        return not self.database_url or self.database_url.startswith("sqlite")

    @property
    def daily_ceiling(self) -> int:
        """0 is unlimited."""
        if self.max_calls_per_day is None:
            return RUNS_PER_DAY * self.max_evolution_calls_per_run
        return self.max_calls_per_day

    def folder(self, path: Path) -> Path:
        """A path from the settings, which is relative to the workspace."""
        return self.workspace / path.expanduser()


_DERIVED = ("workspace", "from_file")
_NAMES = {plain_key(n): n for n in Settings.model_fields if n not in _DERIVED} | _ALIASES


def load_settings(workspace: str | Path | None = None, **flags: object) -> Settings:
    """`flags` that are None are unset."""
    root = workspace_root(workspace)
    if root.exists() and not root.is_dir():
        raise SettingsError(f"the workspace {root} is not a folder")
    written = _from_file(root / FILE_NAME)
    given = written | _from_environment()
    given |= {
        _NAMES[plain_key(name)]: (value, f"--{name.replace('_', '-')}")
        for name, value in flags.items()
        if value is not None
    }
    values = {name: value for name, (value, _) in given.items() if value != ""}
    if len(half := values.keys() & {"evaluator", "eval_cases"}) == 1:
        raise SettingsError(f"{given[half.pop()][1]}: set both evaluator and eval_cases")
    if os.environ.get(EVALUATING):
        values["enabled"] = False  # so that no evaluation run becomes evidence, by any route
    from_file = {name for name in written if name in values and given[name] is written[name]}
    urls = from_file.intersection(trust.URL_SETTINGS)
    try:
        settings = Settings.model_validate(values | {"workspace": root, "from_file": urls})
    except ValidationError as error:
        origins = dict.fromkeys(given[str(problem["loc"][0])][1] for problem in error.errors())
        raise SettingsError(f"{', '.join(origins)}: {describe(error)}") from None
    for name in sorted(urls):
        gets_token = name == "server_url" and bool(settings.token) and "token" not in from_file
        if cause := trust.objection(
            name, getattr(settings, name), settings.trusted_hosts, gets_token
        ):
            raise SettingsError(f"{given[name][1]}: {cause}")
    return settings


def _from_environment() -> dict[str, tuple[object, str]]:
    return {
        name: (value, variable)
        for variable, value in os.environ.items()
        if value and variable.startswith("EVOLVE_")
        if (name := _NAMES.get(plain_key(variable.removeprefix("EVOLVE_"))))
    }


def _from_file(path: Path) -> dict[str, tuple[object, str]]:
    try:
        text = path.read_text("utf-8-sig")
        table: Mapping[str, Any] = tomllib.loads(text)
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path}: {error}") from None
    # PhyAgentOS keeps the same keys under [agents.evolution].
    while len(table) == 1 and plain_key(heading := next(iter(table))) in ("agents", "evolution"):
        if not isinstance(table[heading], dict):
            break
        table = table[heading]
    found: dict[str, tuple[object, str]] = {}
    for key, value in table.items():
        line = re.search(rf"""(?m)^[ \t\["']*{re.escape(key)}\b""", text)
        where = f"{path}:{text.count(chr(10), 0, line.start()) + 1}" if line else str(path)
        if (name := _NAMES.get(plain_key(key))) is None:
            close = difflib.get_close_matches(plain_key(key), _NAMES, 1)
            hint = f"; did you mean {_NAMES[close[0]]}?" if close else ""
            raise SettingsError(f"{where}: unknown setting {key!r}{hint}")
        if name == "trusted_hosts":
            raise SettingsError(
                f"{where}: a file cannot vouch for itself; set {trust.TRUST_VARIABLE}"
            )
        if name in found:
            raise SettingsError(f"{where}: {name} is set twice")
        found[name] = (value, where)
    return found
