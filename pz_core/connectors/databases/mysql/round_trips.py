"""Which values MySQL is known to keep, and how to ask it about the others."""

import re
from collections.abc import Iterable, Sequence

from pz_core import sql
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.mysql import types
from pz_core.connectors.databases.round_trips import (
    has_places,
    is_plain_decimal,
    same_float,
    same_json,
    same_number,
    values_unless,
)
from pz_core.connectors.databases.tables import TRIAL, Table, TableColumn
from pz_core.connectors.values.converter import matches
from pz_core.connectors.values.destination import inexact
from pz_core.connectors.values.messages import shown
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.same_value import has_distinct_json_keys, without_json_strings
from pz_core.errors import Code, ConnectorError

# In strict mode these keep a value of their DuckDB type, or answer with an error or a note.
_LOSSLESS = {
    *("tinyint", "smallint", "mediumint", "int", "bigint", "bit", "date", "inet4", "inet6"),
    *("tinytext", "text", "mediumtext", "longtext"),
    *types.BINARIES,
    *types.SHAPES,
}


def doubtful_texts(staged: sql.Column, column: TableColumn, rows: str) -> str | None:
    kind, sizes = types.split_native(column.native)
    if kind in _LOSSLESS or (kind in ("float", "double") and not sizes):
        return None
    if kind == "decimal" and column.type:
        return None
    return values_unless(_is_safe(column), column.name, rows, types.as_text("v", staged.type))


def _is_safe(column: TableColumn) -> str:
    """DuckDB SQL that says whether the type is known to keep `v`, so that it needs no trial."""
    kind, sizes = types.split_native(column.native)
    size = sizes[-1] if sizes else 0
    match kind:
        case "varchar":
            return f"length(v) <= {size}"
        case "char":
            return f"length(v) <= {size} AND NOT ends_with(v, ' ')"
        case "binary":
            return f"octet_length(v) = {size}"
        case "decimal":
            return is_plain_decimal(size)
        case "float":
            return f"{is_plain_decimal(size)} AND strlen(v::VARCHAR) <= 7"
        case "double":
            return f"{is_plain_decimal(size)} AND strlen(v::VARCHAR) <= 15"
        case "datetime" | "timestamp":
            return has_places(size)
        case "time":
            clock = matches(r"-?\d{1,3}:\d\d(?::\d\d(?:\.\d+)?)?", "v::VARCHAR")
            return f"{clock} AND {has_places(size)}"
        case "year" if size != 2:
            return "v = 0 OR v BETWEEN 1901 AND 2155"
        case "enum":
            return f"v IN {_members(column.native)}"
        case "set":
            return f"v = '' OR list_has_all({_members(column.native)}, string_split(v, ','))"
        case "uuid":
            return "TRY_CAST(v AS UUID) IS NOT NULL"
        case "json":
            long_number = rf"regexp_matches({without_json_strings('v')}, '[\d.]{{16}}|\d[eE]')"
            return f"NOT {long_number} AND {has_distinct_json_keys('v')}"
    return "false"


def _members(native: str) -> str:
    """Those of an ENUM or a SET, as a DuckDB list."""
    quoted = re.findall(r"'((?:[^']|'')*)'", native)
    return sql.literal([member.replace("''", "'").replace("\\\\", "\\") for member in quoted])


def round_trip(
    dialect: AnyDialect, table: Table, column: TableColumn, texts: Sequence[str]
) -> Iterable[tuple[str, str]]:
    if column.native == "json":  # The one type that a cast reaches, with no need of a table.
        return zip(texts, _cast_to_json(dialect, texts), strict=True)
    kept = _store_on_trial(dialect, table, column, texts)
    pairs = []
    for sent, text in zip(texts, kept, strict=True):
        if text is None:
            raise inexact(column.name, sent, f"its {column.native} in {table}")
        pairs.append((sent, text))
    return pairs


def _cast_to_json(dialect: AnyDialect, texts: Sequence[str]) -> list[str]:
    casts = " UNION ALL ".join(
        f"SELECT {number}, CAST({dialect.constant(text)} AS JSON)"
        for number, text in enumerate(texts)
    )
    return [text for _, text in dialect.transport.execute(f"{casts} ORDER BY 1")]


def _store_on_trial(
    dialect: AnyDialect, table: Table, column: TableColumn, texts: Sequence[str]
) -> list[str | None]:
    """What a temporary table with the same column makes of each text."""
    name = dialect.quote(column.name)
    created = dialect.transport.execute_if_allowed(
        f"CREATE TEMPORARY TABLE {TRIAL} (_pz_row INT NOT NULL DEFAULT 0 PRIMARY KEY) "
        f"SELECT {name} FROM {dialect.relation(table)} LIMIT 0"
    )
    if created is None:
        raise ConnectorError(
            Code.INEXACT,
            f"{shown(texts[0])} in the column '{column.name}' may not fit its {column.native} "
            f"in {table}",
            "round or cast it in SQL, or grant SELECT and CREATE TEMPORARY TABLES to have it tried",
        )
    rows = ", ".join(f"({n}, {_constant(dialect, column, text)})" for n, text in enumerate(texts))
    # With IGNORE the server stores what it can, which shows the value that does not fit.
    dialect.transport.execute(f"INSERT IGNORE INTO {TRIAL} (_pz_row, {name}) VALUES {rows}")
    value = name
    if column.type == "BLOB":
        value = f"HEX({name})"
    elif column.type == "FLOAT":  # Its own text has only six digits.
        value = f"{name} + 0e0"
    kept = dialect.transport.execute(f"SELECT CAST({value} AS CHAR) FROM {TRIAL} ORDER BY _pz_row")
    dialect.transport.execute(f"DROP TEMPORARY TABLE {TRIAL}")
    return [text for (text,) in kept]


def _constant(dialect: AnyDialect, column: TableColumn, text: str) -> str:
    if column.type == "BLOB":
        return f"X'{text}'"
    is_finite_number = is_number(column.type or "") and text[-1].isdigit()
    return text if is_finite_number else dialect.constant(text)


def is_same(column: TableColumn, sent: str, kept: str) -> bool:
    kind, _ = types.split_native(column.native)
    if kind == "json":
        return same_json(sent, kept)
    if kind == "float":
        return same_float(sent, kept)
    if kind == "double":
        return float(sent) == float(kept)
    if kind in ("decimal", "year"):
        return same_number(sent, kept)
    return sent == kept
