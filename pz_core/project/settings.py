"""project.yml."""

import re
import unicodedata
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pz_core.project.automation import Automation
from pz_core.project.model import (
    Count,
    Duration,
    Ignored,
    Model,
    OptionError,
    Positive,
    Text,
    Texts,
    without_values,
)
from pz_core.project.targets import Target, TargetName
from pz_core.project.triggers import Schedule, Sensor


def _project_name(name: str) -> str:
    if re.fullmatch(r"\w[\w. -]*", unicodedata.normalize("NFC", name)):
        return name
    raise OptionError(
        f"'{name}' cannot name a folder", "use letters, digits, '_', '-' and '.', as in my_shop"
    )


def _above_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise OptionError("it is zero", "write it as in 45m, or remove it to have no limit")
    return duration


class DuckDbSettings(Model):
    memory_limit: Text | None = Field(None, description="As in 4GB. Larger work spills to disk.")
    threads: Positive | None = Field(None, description="Threads shared by all queries.")
    temp_directory: Text | None = Field(None, description="Where DuckDB spills.")


class EngineSettings(Model):
    threads: Positive = Field(default=4, description="How many nodes run at once.")
    check_samples: bool = Field(default=True, description="Show rows that fail a check.")
    blocking_checks: bool = Field(default=False, description="The default of `blocking`.")
    node_timeout: Annotated[Duration, AfterValidator(_above_zero)] | None = Field(
        default=None, description="A node that runs for longer is stopped, and fails."
    )
    duckdb: DuckDbSettings = Field(default_factory=DuckDbSettings.model_construct)
    batch_bytes: Ignored = None
    force_universal: Ignored = None
    breaker: Ignored = None


class Retention(Model):
    keep_last: Positive = Field(default=10, description="How many staging files are kept.")


def _retention(value: object) -> object:
    if value is False or value == "off":
        return None
    if isinstance(value, dict):
        return value
    raise OptionError("expected a map or off", "write `retention: { keep_last: 10 }`")


_FOR_SHARED_STATE = "write `state: { backend: postgres, connection: <name> }`"


class StateSettings(Model):
    _unsupported: ClassVar = {
        **dict.fromkeys(("artifacts", "events"), "remove it: Dagster keeps the record of runs"),
        **dict.fromkeys(("url", "timeout_seconds"), _FOR_SHARED_STATE),
    }

    backend: Annotated[
        Literal["local", "postgres"],
        without_values(sqlserver=_FOR_SHARED_STATE, http=_FOR_SHARED_STATE),
    ] = "local"
    connection: Text | None = Field(default=None, description="A postgres connection.")
    schema_name: Text = Field(default="pz", alias="schema")
    durable: bool = Field(default=False, description="The work folder outlives this machine.")

    @model_validator(mode="after")
    def _postgres_has_a_connection(self) -> Self:
        if (self.backend == "postgres") != bool(self.connection):
            raise OptionError("`backend: postgres` and `connection` go together", _FOR_SHARED_STATE)
        return self


_BYTES_IN = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTES_IN |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _size_in_bytes(value: object) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmgt]i?|)b", str(value).lower())
    if found is None:
        raise OptionError(f"'{value}' is not a size", "write a number and a unit, as in 20GB")
    return int(float(found[1]) * _BYTES_IN[found[2]])


class StoreSettings(Model):
    connection: Text | None = Field(
        default=None, description="A connection to a folder or a bucket, for several machines."
    )
    path: Text | None = Field(default=None, description="A folder of that connection.")
    max_size: Annotated[int, BeforeValidator(_size_in_bytes, json_schema_input_type=str)] = Field(
        default=20 * 10**9, description="As in 20GB. Older results are swept to keep to it."
    )


def _store(value: object) -> object:
    if value is False or value == "off":
        return None
    if value is True or value == "on":
        return {}
    if isinstance(value, dict):
        return value
    raise OptionError("expected on, off or a map", "write `store: on`")


class Settings(Model):
    """The keys of project.yml."""

    name: Annotated[Text, AfterValidator(_project_name)] = Field(
        description="Keys the project's state, locks and work folders."
    )
    version: Text
    vars: dict[str, Any] = Field(default={}, description="Values for var().")
    env: Texts = Field(default=(), description="The variables that env() may read.")
    engine: EngineSettings = Field(default_factory=EngineSettings.model_construct)
    extensions: Texts = Field(default=(), description="DuckDB extensions that your SQL needs.")
    retention: Annotated[
        Retention | None,
        BeforeValidator(_retention, json_schema_input_type=Retention | Literal["off"]),
    ] = Field(default_factory=Retention.model_construct)
    state: StateSettings = Field(default_factory=StateSettings.model_construct)
    store: Annotated[
        StoreSettings | None,
        BeforeValidator(_store, json_schema_input_type=StoreSettings | Literal["on", "off"] | bool),
    ] = Field(default=None, description="Keep results between runs, and reuse them.")
    targets: dict[TargetName, Target] = Field(
        default={}, description="Other vars and connections, chosen by --target or PZ_TARGET."
    )
    on_source_drift: Literal["ignore", "warn", "fail"] = "ignore"
    schedules: tuple[Schedule, ...] = ()
    sensors: tuple[Sensor, ...] = ()
    automation: Automation = Field(
        default="manual", description="With eager, Dagster runs an asset when a parent has run."
    )
    group_by_folder: bool = Field(
        default=False, description="Each sub-folder of pipelines/ is a group."
    )
    preview_rows: Count = Field(default=5, description="Rows shown with each materialization.")
    pz: Ignored = None
    connectors: Ignored = None
