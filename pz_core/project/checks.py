"""The entries under `checks:`, in a sidecar or an entity."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.project.model import Count, Duration, Model, OptionError, Text, Texts
from pz_core.project.references import WrittenReference
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedList, LocatedMap


class Check(Model):
    """What every kind of check takes."""

    blocking: bool | None = Field(None, description="Hold back sinks and descendants on failure.")
    severity: Literal["error", "warn"] = "error"
    sample_values: bool | None = Field(None, description="Show rows that fail the check.")


class NotNull(Check):
    columns: Annotated[Texts, Field(min_length=1)]


class Unique(Check):
    columns: Annotated[Texts, Field(min_length=1)]


class RowCount(Check):
    min: Count | None = None
    max: Count | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise OptionError("row_count needs min or max", "write `row_count: { min: 1 }`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise OptionError("row_count has a min above its max", "swap them")
        return self


class Freshness(Check):
    column: Text
    max_age: Duration


class AcceptedValues(Check):
    column: Text
    values: Annotated[tuple[Any, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _has_plain_values(self) -> Self:
        if any(isinstance(value, dict | list) for value in self.values):
            raise OptionError("values must be text or numbers", "quote each value", key="values")
        return self


class Relationships(Check):
    column: Annotated[Texts, Field(min_length=1)]
    to: WrittenReference = Field(description="ref('pipeline') or source('connection', 'entity').")
    field: Texts = Field(default=(), description="The column there; by default, of the same name.")

    @model_validator(mode="after")
    def _has_a_field_for_each_column(self) -> Self:
        if self.field and len(self.field) != len(self.column):
            hint = "list as many of each, in the same order"
            raise OptionError("`column` and `field` differ in length", hint, key="field")
        return self


class Expression(Check):
    sql: Annotated[str, Field(min_length=1)] = Field(description="A condition on each row.")
    name: Annotated[Text, Field(min_length=1)] | None = None


class CustomSql(Check):
    name: Annotated[Text, Field(min_length=1)]
    sql: str = Field(description="A query that returns the violations.")


KINDS: dict[str, type[Check]] = {
    "not_null": NotNull,
    "unique": Unique,
    "row_count": RowCount,
    "freshness": Freshness,
    "accepted_values": AcceptedValues,
    "relationships": Relationships,
    "expression": Expression,
    "custom_sql": CustomSql,
}


def parse_checks(entries: object, problems: list[Problem]) -> tuple[Check, ...]:
    """Those that are right. The model that holds them reports what is no list."""
    checks = []
    if isinstance(entries, LocatedList):
        for entry, location in zip(entries, entries.locations, strict=True):
            with collecting(problems):
                checks.append(_parse_check(entry, location))
    return tuple(checks)


def _parse_check(entry: object, location: Location) -> Check:
    """One entry. `blocking` and the like may stand inside its map or beside it."""

    def refuse(message: str, hint: str) -> ProjectError:
        return ProjectError(location.problem(Code.BAD_CHECK, message, hint))

    if not isinstance(entry, LocatedMap):
        raise refuse("a check must be a kind and its options", "write `- not_null: [id]`")
    kinds = [key for key in entry if key not in Check.model_fields]
    for kind in kinds:
        if kind not in KINDS:
            raise refuse(f"unknown check '{kind}'", suggest(kind, KINDS))
    if len(kinds) != 1:
        raise refuse("an entry must hold exactly one check", "start each check with its own `- `")
    [kind] = kinds
    model = KINDS[kind]
    body = entry[kind]
    options = entry.without(kind)
    if isinstance(body, LocatedMap):
        if twice := options.keys() & body.keys():
            raise refuse(f"'{min(twice)}' is given twice", "remove one")
        options = options.overlaid(body)
    elif "columns" in model.model_fields:
        options["columns"] = [] if body is None else body
    elif model is Expression and isinstance(body, str):
        options["sql"] = body
    else:
        keys = ", ".join(
            f"{key}: ..." for key in model.model_fields if key not in Check.model_fields
        )
        raise refuse(f"{kind} takes a map", f"write `{kind}: {{ {keys} }}`")
    return validate(model, options, Code.BAD_CHECK)
