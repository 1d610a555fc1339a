"""The options that every connector takes. Each connector's models extend these."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from pz_core.connectors.api.strategies import STRATEGIES, Strategy, StrategyName
from pz_core.connectors.api.sync import Sync
from pz_core.errors import Code, suggest
from pz_core.project.column_types import ColumnTypes
from pz_core.project.model import Duration, Ignored, Model, OptionError, Positive, Text, Texts

OnDelete = Literal["delete", "soft", "ignore"]


class Retry(Model):
    """Exponential back-off with jitter, for transient errors only."""

    max_attempts: Positive = 3
    base_delay: Duration = timedelta(seconds=1)
    max_delay: Duration = timedelta(seconds=30)


class RateLimit(Model):
    requests_per_minute: Positive
    burst: Positive = 1


class ConnectionOptions(Model):
    """The keys beside `connector:`. Type a secret as `pydantic.SecretStr` to have it masked."""

    max_concurrency: Positive | None = Field(None, description="Reads and writes at once.")
    rate_limit: RateLimit | None = None
    retry: Retry = Field(default_factory=Retry.model_construct)
    allow_unsigned_extensions: Ignored = None


class DeclaredColumn(Model):
    """The long form of an entry in `columns`."""

    type: str
    redact: bool = Field(False, description="Mask it in previews and check samples.")


def types_alone(columns: Any, long_form: type[DeclaredColumn]) -> Any:
    """`columns` as it was written, with each long form checked and replaced by its type."""
    if not isinstance(columns, dict):
        return columns
    return {name: _type_of(name, column, long_form) for name, column in columns.items()}


def _type_of(name: str, column: Any, long_form: type[DeclaredColumn]) -> Any:
    if not isinstance(column, dict):
        return column
    if unknown := column.keys() - long_form.model_fields.keys():
        key = min(unknown)
        message = f"unknown key '{key}' in the column '{name}'"
        raise OptionError(message, suggest(key, long_form.model_fields), key=name)
    if "type" not in column:
        raise OptionError(f"the column '{name}' has no type", "add `type: varchar`", key=name)
    if not isinstance(column.get("redact", False), bool):
        raise OptionError("'redact' must be true or false", "write `redact: true`", key=name)
    return column["type"]


class ReadOptions(Model):
    """The keys under `read:`, or in a `source()` call."""

    columns: ColumnTypes | None = Field(
        None, description="Name to DuckDB type. Binds by name, and drops other columns."
    )
    retry: Retry | None = None
    sync: Sync | None = None
    window_column: Text | None = Field(None, description="Read only a partition's window of it.")
    _redacted: tuple[str, ...] = PrivateAttr(default=())

    @field_validator(
        "columns", mode="before", json_schema_input_type=dict[str, str | DeclaredColumn] | None
    )
    @classmethod
    def _types_alone(cls, columns: Any) -> Any:
        return types_alone(columns, DeclaredColumn)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_redactions(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        model = handler(data)
        if isinstance(data, dict) and model.columns:
            model._redacted = tuple(
                name
                for name, column in data["columns"].items()
                if isinstance(column, dict) and column.get("redact")
            )
        return model

    @property
    def redacted_columns(self) -> tuple[str, ...]:
        return self._redacted

    @property
    def staged_columns(self) -> dict[str, str] | None:
        """The declared columns, and any that another option adds to them."""
        return self.columns


class WriteOptions(Model):
    """The keys under `write:`, or in a `sink()` call."""

    strategy: StrategyName = "append"
    keys: Texts = Field(default=(), description="The columns that identify a row.")
    duplicates: Literal["accept"] | None = None
    schema_policy: Literal["fail_on_change", "additive", "follow"] = "fail_on_change"
    retry: Retry | None = None
    window_column: Text | None = Field(None, description="Says which window a row belongs to.")
    on_delete: OnDelete | None = Field(None, description="For a key that the rows lack.")
    ignore_columns: Texts = Field(default=(), description="For scd2: these begin no version.")
    updated_at: Text | None = Field(None, description="For scd2: says when a version began.")

    @model_validator(mode="after")
    def _keys_suit_the_strategy(self) -> Self:
        overwrites_by_key = strategy_of(self).overwrites_by_key
        if overwrites_by_key and not self.keys:
            raise OptionError(
                f"{self.strategy} needs keys",
                "add `keys: ['id']`",
                code=Code.MERGE_NEEDS_KEYS,
                key="strategy",
            )
        if self.keys and not overwrites_by_key:
            raise OptionError(
                f"keys have no effect on {self.strategy}",
                "remove `keys`, or write `strategy: 'merge'`",
                code=Code.KEYS_NEED_MERGE,
                key="keys",
            )
        return self

    @model_validator(mode="after")
    def _deletes_suit_the_strategy(self) -> Self:
        strategy = strategy_of(self)
        if self.on_delete and not strategy.overwrites_by_key:
            raise OptionError(
                f"on_delete has no effect on {self.strategy}",
                "remove it, or write `strategy: 'merge'` with `keys`",
                code=Code.BAD_ON_DELETE,
                key="on_delete",
            )
        if self.on_delete == "soft" and strategy.keeps_history:
            raise OptionError(
                f"{self.strategy} keeps a deleted row anyway, and closes it",
                "remove on_delete, or write `on_delete: 'ignore'` to leave it open",
                code=Code.BAD_ON_DELETE,
                key="on_delete",
            )
        return self

    @model_validator(mode="after")
    def _only_a_history_has_versions(self) -> Self:
        for key in ("ignore_columns", "updated_at"):
            if getattr(self, key) and not strategy_of(self).keeps_history:
                hint = "remove it, or write `strategy: 'scd2'`"
                raise OptionError(f"{key} has no effect on {self.strategy}", hint, key=key)
        return self


def secrets_in(value: object) -> Iterator[str]:
    """Every secret in a connector's options."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        yield from secrets_in(vars(value))
    elif isinstance(value, dict):
        yield from secrets_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item)


def strategy_of(options: WriteOptions) -> Strategy:
    return STRATEGIES[options.strategy]
