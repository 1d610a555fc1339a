"""The columns that are taken from each record, or from its parent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb

from pz_core.connectors.api import Context
from pz_core.connectors.http.documents import MISSING, Number, as_text, dump, follow, steps_of
from pz_core.connectors.http.options.read import ITEM_COLUMN, PAYLOAD_COLUMNS, HttpReadOptions
from pz_core.connectors.http.reading.visits import Parent
from pz_core.connectors.http.time_formats import EpochUnit, from_unix_time, is_unix_time
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.json_numbers import with_exact_numbers
from pz_core.connectors.values.loader import RawColumn
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


@dataclass(kw_only=True)
class Field:
    name: str
    type: str | None
    steps: list[str] | None = None
    """None for the key of the same name."""
    is_of_parent: bool = False
    epoch_unit: EpochUnit | None = None
    was_found: bool = False
    was_found_by_variant: bool = False
    """A variant is a key that differs from the name only in case."""
    has_namesake: bool = False
    """A record had both this key and a variant of it, so they are two keys."""
    hides_own_value: bool = False
    """It is the parent's, and a record had another value under that name."""

    @property
    def is_found_by_name(self) -> bool:
        return self.steps is None and not self.is_of_parent

    def value(self, record: Any, parent: Parent) -> Any:
        """MISSING if there is none."""
        if not self.is_of_parent:
            return follow(record, [self.name] if self.steps is None else self.steps)
        value = parent.fields.get(folded(self.name), MISSING)
        own = follow(record, [self.name])
        if own is not MISSING and own is not None and as_text(own) != as_text(value):
            self.hides_own_value = True
        return value

    def cell(self, record: Any, parent: Parent) -> str | None:
        value = self.value(record, parent)
        if value is MISSING:
            return None
        self.was_found = True
        return self.text(value)

    def variant_cell(self, record: Any, variants: set[str]) -> str | None:
        """The value of a key that differs from the name in case, if the name itself is absent."""
        if not isinstance(record, dict) or variants.isdisjoint(record):
            return None
        if self.name in record:
            self.has_namesake = True
            return None
        self.was_found_by_variant = True
        return self.text(next(record[key] for key in record if key in variants))

    def cell_in_any_case(self, record: Any, parent: Parent) -> str | None:
        """As `cell`, for when one record has to tell whether a variant counts."""
        cell = self.cell(record, parent)
        if cell is not None or not self.is_found_by_name or not isinstance(record, dict):
            return cell
        variants = {key for key in record if folded(key) == folded(self.name)} - {self.name}
        return None if self.has_namesake else self.variant_cell(record, variants)

    def text(self, value: Any) -> str | None:
        if value is None:
            return None
        text = dump(value) if self.type == "JSON" else as_text(value)
        if not self._is_time:
            return text
        is_number = type(value) in (int, Number)
        if is_unix_time(text) or (is_number and self.epoch_unit):
            return self._from_unix_time(text)
        return text

    @cached_property
    def _is_time(self) -> bool:
        return is_moment(self.type or "")

    def _from_unix_time(self, text: str) -> str:
        subject = f"'{text}' in the column '{self.name}'"
        if self.epoch_unit is None:
            hint = "if it is a Unix time, set `epoch_unit` to s or ms"
            raise ConnectorError(Code.INEXACT, f"{subject} is no {self.type}", hint)
        try:
            return from_unix_time(text, self.epoch_unit)
        except ValueError:
            message = f"{subject} is no likely Unix time in {self.epoch_unit}"
            hint = "check `epoch_unit`, or declare it bigint and convert it in SQL"
            raise ConnectorError(Code.INEXACT, message, hint) from None

    def selected(self, cell: str) -> tuple[str, RawColumn]:
        """The SQL that gives the column from the SQL of its cell, and how it is to be loaded."""
        if self.type is None:
            return cell, RawColumn(self.name, holds="anything")
        if self.type == "JSON":
            return f"{cell}::JSON", RawColumn(self.name, "JSON")
        if duckdb.sqltype(self.type).id in ("list", "array", "struct", "map"):
            cell = with_exact_numbers(cell)
        return cell, RawColumn(self.name, wanted=self.type)

    def warn_of_doubts(self, context: Context) -> None:
        """Once it has been shown every record."""
        if not self.was_found and not self.was_found_by_variant:
            message = f"no record has a value for the column '{self.name}', so it is NULL"
            hint = "check its name or its `pointer`, and `items`"
            context.warn(Code.MISSING_COLUMN, message, hint)
        if self.hides_own_value:
            message = f"the column '{self.name}' has the parent's value, and not the record's own"
            hint = "give the field in `for_each` another name, as in order_id"
            context.warn(Code.AMBIGUOUS, message, hint)


def field_named(name: str, options: HttpReadOptions) -> Field:
    """The one behind a column, whose name may be in another case."""
    declared = {folded(each): (each, type_) for each, type_ in (options.columns or {}).items()}
    is_cursor = folded(name) == folded(options.cursor_name or "")
    name, type_ = declared.get(folded(name), (name, options.cursor_type if is_cursor else None))
    pointer = options.pointers.get(name, options.cursor_pointer if is_cursor else None)
    return Field(
        name=name,
        type=type_,
        steps=None if pointer is None else steps_of(pointer),
        is_of_parent=pointer is None and folded(name) in options.parent_fields,
        epoch_unit=options.epoch_unit,
    )


def fields_of(options: HttpReadOptions) -> list[Field]:
    """The declared columns, or else those that stand beside `payload`."""
    if options.columns:
        return [field_named(name, options) for name in options.columns]
    fields = {}
    for name in options.sync.keys if options.sync else ():
        fields[name] = field_named(name, options)
        fields[name].type = "VARCHAR"  # Or each load would choose a type of its own.
    if cursor := options.cursor_name:
        fields[cursor] = field_named(cursor, options)
    taken = [*PAYLOAD_COLUMNS, ITEM_COLUMN]
    return [field for field in fields.values() if folded(field.name) not in taken]
