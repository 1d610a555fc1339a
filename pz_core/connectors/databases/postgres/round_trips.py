"""Which values Postgres is known to keep, and how to ask it about the others."""

import json
import re
import struct
from collections.abc import Sequence
from decimal import Decimal

from pz_core import sql
from pz_core.connectors.databases.postgres.session import PostgresSession
from pz_core.connectors.databases.round_trips import (
    has_places,
    is_plain_decimal,
    same_float,
    same_number,
    values_unless,
)
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.databases.transport import Rows
from pz_core.connectors.values.converter import matches
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.same_value import PLAIN_NUMBER, has_distinct_json_keys

_ENUM_CATEGORY = "E"
_TEXT_CATEGORIES = ("S", "Z")
_TIMES = ("time", "interval")
# These hold every value of their DuckDB type.
_LOSSLESS = {
    "boolean",
    "smallint",
    "integer",
    "bigint",
    "real",
    "double precision",
    "uuid",
    "bytea",
    "text",
    "character varying",
    "bpchar",
    "json",
    "date",
    "interval",
    "time with time zone",
    "time without time zone",
    "timestamp with time zone",
    "timestamp without time zone",
}
# These parse a text whole or refuse it, but print it in a form of their own.
_PARSED = re.compile(
    "inet|cidr|macaddr8?|xml|tsvector|tsquery|jsonpath|(int4|int8|num)(multi)?range"
    r"|(.*\.)?(geometry|geography)(\(.*\))?"
)
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_RANGE_BOUNDS = {
    "date": _DAY,
    "ts": f"{_DAY}(?:{_CLOCK})?",
    "tstz": rf"{_DAY}(?:{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d)?)?)?",
}
# Parts of a microsecond, which every type of time rounds, or a number with no unit.
_VAGUE_TIME = sql.literal(r"\.\d{6}\d*[1-9]|^\s*[-+]?[\d.]+\s*$")
_TOKEN = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?|[^\W\d]+")


def doubtful_texts(staged: sql.Column, column: TableColumn, rows: str) -> str | None:
    native = column.native.removesuffix("[]")
    type_ = column.type
    if column.native.endswith("[]"):  # An array is judged by its items.
        name = sql.identifier(column.name)
        rows = f"(SELECT unnest({name}) AS {name} FROM {rows})"
        type_ = staged.type.removesuffix("[]")
    if column.category == _ENUM_CATEGORY or _PARSED.fullmatch(native):
        return None
    if native in _LOSSLESS and not (native in ("bytea", "interval") and type_ == "VARCHAR"):
        return None
    if native.startswith("numeric") and (type_ or "").startswith("DECIMAL"):
        return None
    if native == "numeric" and is_number(staged.type):
        return None
    return values_unless(_is_safe(native, type_), column.name, rows)


def _is_safe(native: str, type_: str | None) -> str:
    """DuckDB SQL that says whether the type is known to keep `v`, so that it needs no trial."""
    if native == "jsonb":
        return has_distinct_json_keys("v")
    if native == "numeric":
        return matches(PLAIN_NUMBER, "v::VARCHAR")
    if sized := re.fullmatch(r"numeric\(\d+,(\d+)\)", native):
        return is_plain_decimal(int(sized[1]))
    if sized := re.fullmatch(r"character(?: varying)?\((\d+)\)", native):
        return f"length(v) <= {sized[1]}"
    sized = re.match(r"(?:time|timestamp|interval)\((\d)\)", native)
    if sized and type_ != "VARCHAR":
        return has_places(int(sized[1]))
    if ranged := re.fullmatch("(date|ts|tstz)(?:multi)?range", native):
        return matches(rf'(?:[\[\](){{}}, "]|-?infinity|empty|{_RANGE_BOUNDS[ranged[1]]})*', "v")
    return "false"


def round_trip(transport: PostgresSession, column: TableColumn, texts: Sequence[str]) -> Rows:
    """Each text with what it becomes, unless that is the same text or known to be equal."""
    native = column.native.removesuffix("[]")
    value = f"sent::{native}"
    kept = f"format('%s', {value})"
    is_equal = "false"
    if native.startswith(_TIMES):
        unsized = "interval" if native.startswith("interval") else re.sub(r"\(\d\)", "", native)
        is_equal = f"{value} = sent::{unsized} AND sent !~ {_VAGUE_TIME}"
    elif native == "bytea":
        is_equal = f"{value} = convert_to(sent, 'UTF8') OR {kept} = lower(sent)"
    elif native == "money":
        is_equal = f"{kept} = sent"
        kept = f"{value}::numeric::text"
    listed = sql.literal(json.dumps(texts, ensure_ascii=False))
    query = (
        f"SELECT sent, {kept} FROM json_array_elements_text({listed}) AS sent "
        f"WHERE {kept} <> sent AND NOT ({is_equal})"
    )
    return transport.execute_casts(query, column.name)


def is_same(column: TableColumn, sent: str, kept: str) -> bool:
    native = column.native.removesuffix("[]")
    if native.startswith(("numeric", "money")):
        return same_number(sent, kept)
    if (
        column.category in _TEXT_CATEGORIES
        or native.startswith(_TIMES)
        or native in ("jsonb", "bytea")
    ):
        return sent == kept
    # Any other type may lay its text out anew, but has to keep each word and each number.
    before = _TOKEN.findall(sent.lower())
    after = _TOKEN.findall(kept.lower())
    if native == "box":  # It puts its corners in order.
        return set(map(Decimal, before)) == set(map(Decimal, after))
    if native == "hstore" or native.endswith(".hstore"):
        # It sorts its pairs, and drops a repeated key.
        return sent.count("=>") == kept.count("=>") and sorted(before) == sorted(after)
    return len(before) == len(after) and all(map(_same_token, before, after))


def _same_token(sent: str, kept: str) -> bool:
    if same_number(sent, kept) or (sent, kept) in (("true", "t"), ("false", "f")):
        return True
    return _is_widened_float(sent) and same_float(sent, kept)


def _is_widened_float(text: str) -> bool:
    """Whether this is a FLOAT that is printed as a DOUBLE, as those in a list are when sent."""
    try:
        number = float(text)
        return len(text) > 15 and struct.unpack("<f", struct.pack("<f", number)) == (number,)
    except (ValueError, OverflowError):
        return False
