"""Fits staged rows to a destination that has columns and types of its own."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Context, Stage
from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.kept_times import DELETED_AT
from pz_core.connectors.values.messages import shown
from pz_core.connectors.values.nested_types import UNTYPED, extra_fields, with_fields_of
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.same_value import survives
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


class Growth(NamedTuple):
    """What a table must gain to hold the staged rows."""

    columns: list[sql.Column]
    widened: dict[str, str]
    """The new type of each column whose structs gain fields."""


def plan_growth(
    stage: Stage,
    existing: Mapping[str, str | None],
    defaulted: Collection[str],
    policy: str,
    table: str,
) -> Growth:
    """Compare the staged columns with `existing`, the table's names and DuckDB types.

    Raises if the table lacks something and `schema_policy` does not let it be added.
    """
    growth = Growth(columns=[], widened={})
    known = set(map(folded, existing))
    unknown: list[str] = []
    absent = dict.fromkeys(existing)  # A set that keeps the table's order.
    for column in sql.columns_of(stage.db, stage.relation):
        if folded(column.name) not in known:
            growth.columns.append(column)
            unknown.append(column.name)
            continue
        name = find_column(column.name, list(existing))
        absent.pop(name, None)
        type_ = existing[name]
        if type_ is None or "STRUCT" not in type_ or "STRUCT" not in column.type:
            continue
        given = duckdb.sqltype(column.type)
        own = duckdb.sqltype(type_)
        for extra in extra_fields("v", own, given):
            absent[name + extra.path] = None
        for extra in extra_fields(sql.identifier(column.name), given, own):
            has_values = f"SELECT EXISTS (FROM {stage.relation} WHERE NOT ({extra.is_null}))"
            if sql.fetch_value(stage.db, has_values):
                growth.widened[name] = str(with_fields_of(own, given))
                unknown.append(name + extra.path)
    refused = [name for name in unknown if name != DELETED_AT]
    if refused and policy == "fail_on_change":
        hint = "leave it out of the query, or write schema_policy: 'additive' to have it added"
        message = f"{table} has no column {', '.join(refused)}"
        raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)
    if unknown:
        stage.notify(f"added to {table}: {', '.join(unknown)}")
    _report_absent(stage, list(absent), defaulted, table)
    return growth


def _report_absent(
    context: Context, absent: Sequence[str], defaulted: Collection[str], table: str
) -> None:
    if filled := [name for name in absent if name in defaulted]:
        context.notify(f"the query gives no value for {', '.join(filled)}")
    if empty := [name for name in absent if name not in defaulted]:
        message = (
            f"the query gives no value for {', '.join(empty)}, so new rows of {table} get NULL"
        )
        hint = "select it again, give the column a default, or drop it from the table"
        context.warn(Code.SCHEMA_CHANGED, message, hint)


def fitted(stage: Stage, targets: Sequence[tuple[str, str | None]], table: str) -> str:
    """A subquery with each staged column under its target's name and type.

    Raises PZ0332 for a value that would not be the same in that type.
    """
    staged = sql.columns_of(stage.db, stage.relation)
    selected = [
        f"{_converted(stage, column, name, type_, table)} AS {sql.identifier(name)}"
        for column, (name, type_) in zip(staged, targets, strict=True)
    ]
    return f"(SELECT {', '.join(selected)} FROM {stage.relation})"


def _converted(stage: Stage, column: sql.Column, name: str, type_: str | None, table: str) -> str:
    """SQL for the column as `type_`, once every value is known to stay the same."""
    if column.type == UNTYPED:
        return f"NULL::{type_ or 'VARCHAR'}"
    value = sql.identifier(column.name)
    if type_ is None or type_ == column.type:
        return value
    converter = conversion(column.type, type_, nearest=False)
    is_same = survives("v", "converted", duckdb.sqltype(column.type), duckdb.sqltype(type_))
    values = f"(SELECT {value} AS v FROM {stage.relation})"
    pairs = f"(SELECT v, {converter.value_of('v')} AS converted FROM {values})"
    changes = f"({converter.fits('v', 'converted')} AND {is_same}) IS NOT TRUE"
    text = _first_value(stage, pairs, changes)
    if text is not None:
        raise inexact(name, text, f"its {type_} in {table}")
    if type_ == "VARCHAR" and (is_number(column.type) or is_moment(column.type)):
        message = f"'{name}' is {column.type} here, and is stored as text in {table}"
        stage.warn(Code.SCHEMA_CHANGED, message, "change its type there, or cast it in SQL")
    return converter.value_of(value)


def refuse_any(stage: Stage, rows: str, name: str, condition: str, place: str) -> None:
    """Raise if the column has a value `v` for which `condition` holds."""
    text = _first_value(stage, f"(SELECT {sql.identifier(name)} AS v FROM {rows})", condition)
    if text is not None:
        raise inexact(name, text, place)


def _first_value(stage: Stage, values: str, condition: str) -> str | None:
    query = f"SELECT v::VARCHAR FROM {values} WHERE v IS NOT NULL AND ({condition}) LIMIT 1"
    found = stage.db.execute(query).fetchall()
    return str(found[0][0]) if found else None


def inexact(column: str, text: str, place: str) -> ConnectorError:
    message = f"{shown(text)} in the column '{column}' does not fit {place}"
    return ConnectorError(Code.INEXACT, message, "round or cast it in SQL, or widen the column")
