"""Speaking to DuckDB: quoting, connecting, and reading its errors."""

import json
import math
import re
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

Database = duckdb.DuckDBPyConnection

_KEPT_BY_PARQUET = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|VARCHAR|BLOB|UUID"
    r"|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?|JSON"
)

_opened_ahead: deque[Future[Database]] = deque()


class Column(NamedTuple):
    """A column's name and its DuckDB type."""

    name: str
    type: str


class SqlError(NamedTuple):
    message: str
    kind: str
    byte_offset: int | None


def identifier(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def literal(value: object) -> str:
    """`value` as a DuckDB constant."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return f"'{float(value)}'::DOUBLE"
        case int() | float() | Decimal():
            return str(value)
        case datetime():
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat(' ')}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
        case Mapping():
            fields = (f"{literal(str(key))}: {literal(item)}" for key, item in value.items())
            return "{" + ", ".join(fields) + "}"
        case _:
            return "'" + str(value).replace("'", "''") + "'"


def glob_literal(paths: Iterable[Path]) -> str:
    """The paths as a list with wildcards escaped, since DuckDB's readers take each for a glob."""
    return literal([re.sub(r"[*?\[]", r"[\g<0>]", str(path)) for path in paths])


def is_kept_by_parquet(type_: str) -> bool:
    """Whether every value comes back from a Parquet file as it was, and with that type."""
    return _KEPT_BY_PARQUET.fullmatch(type_.removesuffix("[]")) is not None


def open_ahead(count: int) -> None:
    """Open databases for `connect` in a thread. That is slow, and DuckDB frees the GIL for it."""
    opener = ThreadPoolExecutor(1, "pz-open")
    _opened_ahead.extend(opener.submit(_open) for _ in range(count))
    opener.shutdown(wait=False)


def connect(**settings: str | int | bool) -> Database:
    """An in-memory database that downloads nothing and ignores the host's time zone."""
    try:
        ahead = _opened_ahead.popleft()
    except IndexError:
        return _open(**settings)
    db = ahead.result()
    for name, value in settings.items():
        db.execute(f"SET GLOBAL {name} = {literal(value)}")
    return db


def _open(**settings: str | int | bool) -> Database:
    db = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    # Each is global, so that every cursor has it.
    db.execute("SET GLOBAL TimeZone = 'UTC'")
    db.execute("SET GLOBAL python_enable_replacements = false")
    db.execute("SET GLOBAL errors_as_json = true")  # Only that form has an error's exact position.
    return db


def fetch_row(db: Database, query: str) -> tuple[Any, ...]:
    # fetchone() would leave the result open, which makes the next query fail.
    return db.execute(query).fetchall()[0]


def fetch_value(db: Database, query: str) -> Any:
    return fetch_row(db, query)[0]


def columns_of(db: Database, relation: str) -> tuple[Column, ...]:
    described = db.sql(f"FROM {relation}")
    return tuple(map(Column, described.columns, map(str, described.types)))


def explain_error(error: duckdb.Error) -> SqlError:
    """The error's message, kind and position, whether DuckDB gave it as JSON or as text."""
    text = str(error)
    try:
        details, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        position = details.get("position")
        return SqlError(
            _unwrapped(details["exception_message"].strip()),
            details["exception_type"],
            None if position is None else int(position),
        )
    except (ValueError, KeyError):
        return SqlError(text.split("\n\nLINE ")[0], type(error).__name__, None)


def _unwrapped(message: str) -> str:
    """The message, with the JSON of the error that caused it replaced by that error's words."""
    before, opening, rest = message.partition('{"exception_type":')
    if not opening:
        return message
    return before + explain_error(duckdb.Error(opening + rest)).message
