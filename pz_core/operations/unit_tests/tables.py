"""Gives a fixture's texts their types, exactly."""

import re
from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.messages import shown
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.errors import Code, PzError
from pz_core.operations.differences import Cells
from pz_core.operations.unit_tests.values import DAY, MOMENT, WHOLE, Texts, all_match

# For these a cast is exact or fails, and is much quicker to plan than a checked conversion.
_PLAIN = {
    "VARCHAR": "(?s:.*)",
    "BOOLEAN": "true|false",
    "U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)": WHOLE,
    "DOUBLE": r"-?[0-9]{1,15}(?:\.[0-9]+)?",
    "DATE": DAY,
    "TIMESTAMP( WITH TIME ZONE)?": f"{DAY}|{MOMENT}",
}


def create_table(
    db: sql.Database, relation: str, columns: Sequence[sql.Column], texts: Texts
) -> None:
    """A column that the texts lack is NULL. Raises for a value that does not fit its type."""
    indexes = {name.lower(): index for index, name in enumerate(texts.names)}
    selected = []
    for name, type_ in columns:
        index = indexes.get(name.lower())
        if index is None or type_ == UNTYPED:
            value = "NULL" if type_ == UNTYPED else f"NULL::{type_}"
        else:
            value = _checked(f"c{index}", type_, texts.column(index))
        selected.append(f"{value} AS {sql.identifier(name)}")
    # A table must have a column, though a test may give none.
    listed = ", ".join(selected) or "NULL AS __pz_nothing"
    db.execute(f"CREATE OR REPLACE TABLE {relation} AS SELECT {listed} FROM {_values(texts)}")


def refuse_misfits(db: sql.Database, columns: Sequence[sql.Column], texts: Texts) -> None:
    """Finds the value for which `create_table` has failed."""
    types = {name.lower(): type_ for name, type_ in columns}
    for index, name in enumerate(texts.names):
        type_ = types[name.lower()]
        if type_ == UNTYPED:
            continue
        fits = conversion("VARCHAR", type_).fits(f"c{index}")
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
            converter = conversion("VARCHAR", type_)
            value = f"({converter.value_of(text)})::VARCHAR"
            selected.append(f"if({converter.fits(text)}, {value}, {text})")
    return db.execute(f"SELECT {', '.join(selected)} FROM {_values(texts)}").fetchall()


def _checked(text: str, type_: str, cells: Sequence[str | None]) -> str:
    if _is_plain(type_, cells):
        return f"{text}::{type_}"
    converter = conversion("VARCHAR", type_)
    is_fit = f"{text} IS NULL OR {converter.fits(text)}"
    return f"if({is_fit}, {converter.value_of(text)}, error('misfit'))::{type_}"


def _is_plain(type_: str, cells: Sequence[str | None]) -> bool:
    if decimal := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", type_):
        return all_match(rf"-?[0-9]+(?:\.[0-9]{{0,{decimal[1]}}})?", cells)
    return any(
        re.fullmatch(types, type_) and all_match(pattern, cells)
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
