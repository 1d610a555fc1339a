"""DuckDB's types, as a project's YAML names them."""

import re
from functools import cache
from typing import Annotated

import duckdb
from pydantic import AfterValidator

from pz_core.errors import suggest
from pz_core.project.model import OptionError

_COMMON_TYPES = [
    "bigint",
    "integer",
    "double",
    "decimal",
    "varchar",
    "boolean",
    "date",
    "timestamp",
]


def is_unsized_decimal(written: str) -> bool:
    return re.fullmatch(r"\s*(decimal|numeric)\s*", written, re.I) is not None


@cache
def canonical_type(written: str) -> str:
    """DuckDB's own spelling of a type, which is safe to put in SQL."""
    if is_unsized_decimal(written):
        return "DECIMAL(38,9)"  # DuckDB's default of three places would round ordinary rates.
    try:
        return str(duckdb.sqltype(written))
    except duckdb.Error:
        raise OptionError(
            f"'{written}' is not a DuckDB type",
            "put quotes around a type with a comma, as in 'decimal(12,2)'"
            if "(" in written and ")" not in written
            else suggest(written, _COMMON_TYPES),
        ) from None


def _distinct_names(columns: dict[str, str]) -> dict[str, str]:
    if not columns:
        raise OptionError("no column is listed", "list them, as in { id: bigint }, or remove it")
    if len({name.lower() for name in columns}) < len(columns):
        raise OptionError("two names differ only in case", "keep one; DuckDB ignores case")
    return columns


TypeName = Annotated[str, AfterValidator(canonical_type)]
ColumnTypes = Annotated[dict[str, TypeName], AfterValidator(_distinct_names)]
