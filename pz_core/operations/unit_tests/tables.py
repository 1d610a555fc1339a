"""Gives a fixture's texts their types, exactly."""

import re
from collections.abc import Callable, Iterator, Sequence

import duckdb

from pz_core import sql
from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.converter import all_match
from pz_core.connectors.values.messages import shown
from pz_core.connectors.values.nested_types import NESTED, UNTYPED
from pz_core.connectors.values.same_value import survives
from pz_core.errors import Code, PzError
from pz_core.operations.differences import Cells
from pz_core.operations.unit_tests.values import DAY, MOMENT, WHOLE, Texts

# For these a cast is exact or fails, and is much quicker to plan than a checked conversion.
_PLAIN = {
    "VARCHAR": "(?s:.*)",
    "BOOLEAN": "true|false",
    "U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)": WHOLE,
    "DOUBLE": r"-?[0-9]{1,15}(?:\.[0-9]+)?",
    "DATE": DAY,
    "TIMESTAMP( WITH TIME ZONE)?": f"{DAY}|{MOMENT}",
}
_NO_COLUMN = "NULL AS __pz_nothing"
"""A table must have a column, though a test may give none."""
_MISFIT = "error('a value does not fit')"

_ValueOf = Callable[[str, str, Sequence[str | None]], str]
"""Given a column of texts, a type and those texts, gives SQL for their values."""


def create_table(
    db: sql.Database, relation: str, columns: Sequence[sql.Column], texts: Texts
) -> None:
    """A column that the texts lack is NULL. Raises for a value that does not fit its type."""

    def create(value_of: _ValueOf) -> None:
        listed = ", ".join(_selected(columns, texts, value_of)) or _NO_COLUMN
        db.execute(f"CREATE OR REPLACE TABLE {relation} AS SELECT {listed} FROM {_values(texts)}")

    try:
        create(_quickly)
    except (duckdb.ConversionException, duckdb.InvalidInputException):
        _refuse_misfits(db, columns, texts)
        create(_carefully)


def _selected(columns: Sequence[sql.Column], texts: Texts, value_of: _ValueOf) -> Iterator[str]:
    indexes = {name.lower(): index for index, name in enumerate(texts.names)}
    for name, type_ in columns:
        index = indexes.get(name.lower())
        if type_ == UNTYPED:
            value = "NULL"
        elif index is None:
            value = f"NULL::{type_}"
        else:
            value = value_of(f"c{index}", type_, texts.column(index))
        yield f"{value} AS {sql.identifier(name)}"


def _refuse_misfits(db: sql.Database, columns: Sequence[sql.Column], texts: Texts) -> None:
    types = {name.lower(): type_ for name, type_ in columns}
    for index, name in enumerate(texts.names):
        type_ = types[name.lower()]
        if type_ == UNTYPED:
            continue
        fits = _fits(f"c{index}", type_)
        query = f"SELECT c{index} IS NULL OR {fits} FROM {_values(texts)}"
        verdicts = db.execute(query).fetchall()
        for row, location, (is_fit,) in zip(texts.rows, texts.locations, verdicts, strict=True):
            if not is_fit:
                message = f"{shown(row[index] or '')} does not fit '{name}', which is {type_}"
                hint = "correct it, or state another type under `columns` beside the rows"
                raise PzError(location.problem(Code.BAD_FIXTURE, message, hint))


def as_printed(db: sql.Database, texts: Texts, types: Sequence[str]) -> list[Cells]:
    """Each value as DuckDB prints it in its column's type. One that does not fit stays as it is."""
    if not texts.rows or not types:
        return list(texts.rows)
    selected = []
    for index, type_ in enumerate(types):
        text = f"c{index}"
        if type_ in ("VARCHAR", UNTYPED):
            selected.append(text)
        elif _is_plain(type_, texts.column(index)):
            selected.append(f"coalesce(TRY_CAST({text} AS {type_})::VARCHAR, {text})")
        else:
            value = f"({conversion('VARCHAR', type_).value_of(text)})::VARCHAR"
            selected.append(f"if({_fits(text, type_)}, {value}, {text})")
    return db.execute(f"SELECT {', '.join(selected)} FROM {_values(texts)}").fetchall()


def _quickly(text: str, type_: str, cells: Sequence[str | None]) -> str:
    """Exact, but it may fail for a value that does fit."""
    if _is_plain(type_, cells):
        return f"{text}::{type_}"
    if duckdb.sqltype(type_).id not in NESTED:
        return _carefully(text, type_, cells)
    value = f"{text}::JSON::{type_}"
    return f"if({text} IS NULL OR to_json({value})::VARCHAR = {text}, {value}, {_MISFIT})"


def _carefully(text: str, type_: str, cells: Sequence[str | None]) -> str:
    value = conversion("VARCHAR", type_).value_of(text)
    return f"if({text} IS NULL OR {_fits(text, type_)}, {value}, {_MISFIT})::{type_}"


def _fits(text: str, type_: str) -> str:
    converter, target = conversion("VARCHAR", type_), duckdb.sqltype(type_)
    if target.id not in NESTED:
        return converter.fits(text)
    # A conversion alone drops the fields that the type lacks.
    is_whole = survives(text, f"({converter.value_of(text)})", duckdb.sqltype("VARCHAR"), target)
    return f"({converter.fits(text)} AND {is_whole})"


def _is_plain(type_: str, cells: Sequence[str | None]) -> bool:
    texts = [cell for cell in cells if cell is not None]
    if decimal := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", type_):
        return all_match(rf"-?[0-9]+(?:\.[0-9]{{0,{decimal[1]}}})?", texts)
    return any(
        re.fullmatch(types, type_) and all_match(pattern, texts)
        for types, pattern in _PLAIN.items()
    )


def _values(texts: Texts) -> str:
    """What goes after FROM. Its columns are c0, c1 and so on, and are text."""
    if not texts.names:
        return f"range({len(texts.rows)})"
    names = ", ".join(f"c{index}" for index in range(len(texts.names)))
    rows = texts.rows or [(None,) * len(texts.names)]
    listed = ", ".join(f"({', '.join(map(_constant, row))})" for row in rows)
    return f"(VALUES {listed}) AS given({names})" + ("" if texts.rows else " WHERE false")


def _constant(text: str | None) -> str:
    if text is None:
        return "NULL::VARCHAR"
    return " || chr(0) || ".join(map(sql.literal, text.split("\0")))
