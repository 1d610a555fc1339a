"""The entries under a sidecar's `unit_tests:`."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WrapValidator, model_validator

from pz_core.errors import Code, Location, ProjectError
from pz_core.project.column_types import WrittenType
from pz_core.project.model import Model, OptionError, Text, keep_lines
from pz_core.project.references import WrittenReference


class Rows(Model):
    """Where a test's rows are written."""

    rows: Any = Field(default=None, description="A list of maps, or the text of CSV or SQL.")
    format: Literal["dict", "csv", "sql"] | None = None
    fixture: Text | None = Field(default=None, description="A file in tests/fixtures/.")
    columns: dict[str, WrittenType] | None = Field(default=None, description="Name to DuckDB type.")

    @property
    def has_rows(self) -> bool:
        return self.rows is not None or self.fixture is not None

    @model_validator(mode="after")
    def _has_rows_in_one_place(self) -> Self:
        if self.rows is not None and self.fixture is not None:
            raise OptionError("there are both `rows` and a `fixture`", "keep one", key="fixture")
        return self


def _require_rows(rows: Rows) -> None:
    if not rows.has_rows:
        raise OptionError("this has no `rows` and no `fixture`", "for none, write `rows: []`")


class Given(Rows):
    input: WrittenReference = Field(description="ref('x') or source('connection', 'entity').")

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        _require_rows(self)
        return self


class Expected(Rows):
    ordered: bool = Field(default=False, description="The rows must come in this order.")


class Expect(Expected):
    ctes: dict[str, Expected] = Field(default={}, description="The same for the query's CTEs.")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        for rows in self.ctes.values():
            _require_rows(rows)
        if self.columns or self.ordered or not self.ctes:
            _require_rows(self)
        return self


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        hint = "write it as in 2026-01-03 08:00:00, which is in UTC"
        raise OptionError(f"'{value}' is no time", hint) from None


def _watermarks(value: object) -> object:
    return value if isinstance(value, dict) else {"": value}


class Overrides(Model):
    vars: Annotated[dict[str, Any], WrapValidator(keep_lines)] = Field(
        default={}, description="Override the project's vars."
    )
    env_vars: dict[str, Text] = Field(default={}, description="Values for env().")
    now: Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)] | None = Field(
        default=None, description="The time that now(), current_date and run_started_at give."
    )
    watermark: Annotated[
        dict[str, Text],
        BeforeValidator(_watermarks, json_schema_input_type=Text | dict[str, Text]),
    ] = Field(default={}, description="A position, or one for each connection.entity.")
    """A lone one has the key ''."""
    window: Text | None = Field(default=None, description="A partition, as in 2026-01-03.")

    @model_validator(mode="before")
    @classmethod
    def _has_no_macros(cls, data: Any) -> Any:
        if isinstance(data, dict) and "macros" in data:
            hint = (
                "have the macro read a var and override that; for is_incremental, see `watermark`"
            )
            raise OptionError("a test cannot replace a macro", hint, key="macros")
        return data


class UnitTest(Model):
    name: Annotated[Text, Field(min_length=1)]
    description: Text | None = None
    model: Text | None = Field(default=None, description="As in dbt: the sidecar's pipeline.")
    given: tuple[Given, ...] = ()
    overrides: Overrides = Field(default_factory=Overrides.model_construct)
    expect: Expect


def bad_test(location: Location, message: str, hint: str) -> ProjectError:
    return ProjectError(location.problem(Code.BAD_UNIT_TEST, message, hint))
