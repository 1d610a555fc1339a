"""A fixture's values as texts, and the types that those texts suggest."""

import json
import re
from collections.abc import Sequence
from typing import Any

import duckdb

from pz_core import sql
from pz_core.connectors.values.converter import all_match
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.connectors.values.times import TIMESTAMPTZ
from pz_core.engine.staging.queries import execute_within
from pz_core.errors import Location
from pz_core.frozen import Frozen
from pz_core.operations.differences import Cells
from pz_core.parsing.query import MappedText, Query
from pz_core.project.fixtures import CsvCell, Fixture, SqlFixture

WHOLE = r"(?:0|-?[1-9][0-9]*)"
DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
MOMENT = rf"{DAY}[T ][0-9]{{2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\.[0-9]{{1,6}})?)?"
_FRACTION = r"-?(?:0|[1-9][0-9]*)?\.[0-9]+"
_ZONE = r"(?:Z|[-+][0-9]{2}(?::?[0-9]{2})?)"
_MOST_DIGITS = 38

# The first that matches all of a column's texts gives its type.
_TIME_TYPES = {"DATE": DAY, "TIMESTAMP": f"{DAY}|{MOMENT}", TIMESTAMPTZ: f"{MOMENT}{_ZONE}"}


class Texts(Frozen, kw_only=True):
    """The rows of a fixture of any format."""

    names: tuple[str, ...]
    rows: tuple[Cells, ...]
    locations: tuple[Location, ...]
    start: Location

    def column(self, index: int) -> list[str | None]:
        return [row[index] for row in self.rows]


def texts_of(fixture: Fixture | SqlFixture, db: sql.Database) -> Texts:
    if isinstance(fixture, SqlFixture):
        return texts_of_query(_query(fixture), db)
    rows = tuple(tuple(map(_text, row)) for row in fixture.rows)
    return Texts(names=fixture.names, rows=rows, locations=fixture.locations, start=fixture.start)


def texts_of_query(query: Query, db: sql.Database) -> Texts:
    rows = tuple(execute_within(db, "SELECT COLUMNS(*)::VARCHAR FROM", query))
    names = tuple(column[0] for column in db.description)
    return Texts(names=names, rows=rows, locations=(query.start,) * len(rows), start=query.start)


def types_of_query(query: Query, db: sql.Database) -> list[str]:
    # DESCRIBE would refuse a PIVOT without IN.
    execute_within(db, "FROM", query, "LIMIT 0")
    return [str(column[1]) for column in db.description]


def suggested_type(fixture: Fixture | SqlFixture, index: int, db: sql.Database) -> str:
    """For a column of which nothing else is known."""
    if isinstance(fixture, SqlFixture):
        return types_of_query(_query(fixture), db)[index]
    values = [row[index] for row in fixture.rows if row[index] is not None]
    if not values:
        return UNTYPED
    if all(isinstance(value, list | dict) for value in values):
        return _nested_type(values, db)
    texts = [_text(value) or "" for value in values]
    has_text = any(isinstance(value, str) and not isinstance(value, CsvCell) for value in values)
    if not has_text and (type_ := _number_or_boolean_type(texts)):
        return type_
    matching = (type_ for type_, pattern in _TIME_TYPES.items() if all_match(pattern, texts))
    return next(matching, "VARCHAR")


def _number_or_boolean_type(texts: Sequence[str]) -> str | None:
    """A fraction is a DECIMAL, as it is in SQL, so that sums come out as they do on paper."""
    if all_match("(?i:true|false)", texts):
        return "BOOLEAN"
    if all_match(WHOLE, texts) and all(abs(int(text[:40])) < 2**63 for text in texts):
        return "BIGINT"
    if all_match(f"{WHOLE}|{_FRACTION}", texts):
        parts = [text.lstrip("-").partition(".") for text in texts]
        scale = max(len(fraction) for _, _, fraction in parts)
        fits = max(len(whole) for whole, _, _ in parts) + scale <= _MOST_DIGITS
        return f"DECIMAL({_MOST_DIGITS},{scale})" if fits else None
    if all_match(rf"(?:{WHOLE}|{_FRACTION})(?:[eE][-+]?[0-9]{{1,2}})?", texts):
        return "DOUBLE"
    return None


def _nested_type(values: list[Any], db: sql.Database) -> str:
    try:
        type_: str = sql.fetch_value(db, f"SELECT typeof({sql.literal(values)})")
    except duckdb.Error:  # The values differ in shape.
        return "JSON"
    if "STRUCT()" in type_:
        return "JSON"
    return type_.removesuffix("[]").replace(UNTYPED, "VARCHAR")


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    """Unlike `json.dumps`, this keeps a number's digits as they were typed."""
    if isinstance(value, list):
        return f"[{','.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(item)}" for key, item in value.items()) + "}"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _query(fixture: SqlFixture) -> Query:
    file, first = fixture.start
    starts = [0, *(found.end() for found in re.finditer("\n", fixture.sql))]
    marks = tuple((offset, Location(file, line)) for line, offset in enumerate(starts, first))
    written = MappedText(fixture.sql, marks)
    return Query(sql=fixture.sql, shown=fixture.sql, written=written, start=fixture.start)
