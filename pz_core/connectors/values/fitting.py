"""Fits staged rows to a destination that has columns and types of its own."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.binding import folded
from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.choosing import Misfit, Values
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.connectors.values.wording import shown
from pz_core.errors import Code, ConnectorError

UNTYPED = '"NULL"'
"""The type of a column that is a bare NULL."""


def new_columns(stage: Stage, existing: Sequence[str], policy: str, table: str) -> list[sql.Column]:
    """The staged columns that the table lacks, if `schema_policy` lets them be added."""
    staged = sql.columns_of(stage.db, stage.relation)
    known, given = set(map(folded, existing)), {folded(column.name) for column in staged}
    added = [column for column in staged if folded(column.name) not in known]
    listed = ", ".join(column.name for column in added)
    if added and policy != "additive":
        hint = "leave it out of the query, or write schema_policy: 'additive' to have it added"
        raise ConnectorError(Code.SCHEMA_CHANGED, f"{table} has no column {listed}", hint)
    if added:
        stage.notify(f"added to {table}: {listed}")
    if absent := [name for name in existing if folded(name) not in given]:
        stage.notify(f"the query gives no value for {', '.join(absent)}")
    return added


def fitted(stage: Stage, targets: Sequence[tuple[str, str | None]], table: str) -> str:
    """A subquery with each staged column under its target's name and type, and exact."""
    selected = []
    for column, (name, type_) in zip(
        sql.columns_of(stage.db, stage.relation), targets, strict=True
    ):
        value = sql.identifier(column.name)
        if column.type == UNTYPED:
            value = f"NULL::{type_ or 'VARCHAR'}"
        elif type_ and type_ != column.type:
            reading = conversion(column.type, type_, nearest=False)
            values = Values(stage.db, f"(SELECT {value} AS v FROM {stage.relation})")
            if isinstance(found := values.choose([reading]), Misfit):
                raise inexact(name, found.text, f"its {type_} in {table}")
            value = reading.value_of(value)
            if type_ == "VARCHAR" and (is_number(column.type) or is_moment(column.type)):
                message = f"'{name}' is {column.type} here, and is stored as text in {table}"
                stage.warn(Code.SCHEMA_CHANGED, message, "change its type there, or cast it in SQL")
        selected.append(f"{value} AS {sql.identifier(name)}")
    return f"(SELECT {', '.join(selected)} FROM {stage.relation})"


def refuse_any(stage: Stage, rows: str, name: str, condition: str, place: str) -> None:
    """Raise if the column has a value `v` for which `condition` holds."""
    values = f"(SELECT {sql.identifier(name)} AS v FROM {rows})"
    for (text,) in stage.db.execute(
        f"SELECT v::VARCHAR FROM {values} WHERE {condition} LIMIT 1"
    ).fetchall():
        raise inexact(name, text, place)


def refuse_finer_times(stage: Stage, rows: str, name: str, places: int, place: str) -> None:
    """Databases round a time to their column's places, and say nothing."""
    if places < 6:
        refuse_any(
            stage, rows, name, rf"regexp_matches(v::VARCHAR, '\.\d{{{places}}}\d*[1-9]')", place
        )


def inexact(column: str, text: str, place: str) -> ConnectorError:
    message = f"{shown(text)} in the column '{column}' does not fit {place}"
    return ConnectorError(Code.INEXACT, message, "round or cast it in SQL, or widen the column")
