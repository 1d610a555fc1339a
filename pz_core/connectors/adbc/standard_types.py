"""The types of a database that pz knows only through Arrow, and through vendors.py."""

import re

from pz_core.connectors.adbc.vendors import Vendor
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.loader import RawColumn
from pz_core.connectors.values.nested_types import UNTYPED

# Each type that the vendors' tables lack, and one that holds its values. Any other is text.
_WIDER = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "UTINYINT", "USMALLINT"), "INTEGER"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT"), "DECIMAL(38,0)"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "FLOAT": "DOUBLE",
}
# DuckDB would lose a part of these on the way to Arrow, or use a type that few drivers take.
_SENT_AS_TEXT = re.compile(r"\b(U?HUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE|UUID|JSON)\b")
_OF_SEVERAL_TYPES = re.compile(r"\bUNION\(|\bVARIANT(?=[\[,)]|$)")
_INTERVAL = re.compile(r"\bINTERVAL(?=[\[,)]|$)")  # As a type, and not as a field's name.
_SIZED_DECIMAL = re.compile(r"(?:BIG)?NUMERIC\((\d+)(?:, ?(\d+))?\)")


def native_type(type_: str, vendor: Vendor) -> str:
    if vendor.types is None:
        return "VARCHAR" if type_ == UNTYPED else type_
    type_ = _WIDER.get(type_, type_)
    sized = re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", type_)
    if not sized:
        return vendor.types.get(type_, vendor.types["VARCHAR"])
    digits, places = int(sized[1]), int(sized[2])
    is_long = places > 9 or digits - places > 29  # For BigQuery's NUMERIC.
    if is_long and "LONG DECIMAL" in vendor.types:
        return vendor.types["LONG DECIMAL"]
    return vendor.types["DECIMAL"].format(digits=digits, places=places)


def with_declared_size(column: TableColumn, declared: str) -> TableColumn:
    """BigQuery rounds to a NUMERIC(10, 2), which its driver calls a decimal with nine places."""
    sized = _SIZED_DECIMAL.fullmatch(declared)
    if not sized:
        return column
    return column._replace(type=f"DECIMAL({min(int(sized[1]), 38)},{sized[2] or 0})")


def goes_as_text(type_: str) -> bool:
    return _SENT_AS_TEXT.search(type_) is not None


def has_several_types(type_: str) -> bool:
    """Neither Arrow nor text keeps the type of each such value, or tells its NULLs apart."""
    return _OF_SEVERAL_TYPES.search(type_) is not None


def with_intervals_as_text(type_: str) -> str:
    return _INTERVAL.sub("VARCHAR", type_)


def raw_column(column: TableColumn, fetched: str) -> RawColumn:
    """`fetched` is the DuckDB type in which its values have arrived."""
    if column.type is None:
        return RawColumn(column.name, fetched, holds="decimals")
    if fetched == "TIMESTAMPTZ_NS" or (fetched != column.type and _INTERVAL.search(column.type)):
        return RawColumn(column.name, fetched, wanted=column.type)
    return RawColumn(column.name, fetched)
