"""DuckDB's types, as a project's YAML names them."""

import re
from functools import cache
from typing import Annotated

import duckdb
from pydantic import AfterValidator

from pz_core.errors import suggest
from pz_core.project.model import OptionError

TEXT_LENGTH = re.compile(r"(?:(?<=char)|(?<=character)|(?<=varying))\s*\(\s*\d+\s*\)", re.I)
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


def _whole_type(written: str) -> str:
    """DuckDB would parse a constraint or a length, and then pass over it."""
    canonical_type(written)
    words = re.sub("'[^']*'|\"[^\"]*\"", "", written)
    if re.search(r"\b(null|primary\s+key|unique|check|default|references)\b[^,)]*$", words, re.I):
        hint = "write the type alone, and a check such as not_null or unique"
        raise OptionError(f"'{written}' is more than a type", hint)
    if TEXT_LENGTH.search(words):
        hint = "write varchar, and a check such as `expression: length(code) <= 3`"
        raise OptionError(f"DuckDB's texts have no length, so '{written}' would hold none", hint)
    return written


def has_type(found: str, written: str) -> bool:
    """`decimal` with no size stands for any."""
    if is_unsized_decimal(written):
        return re.fullmatch(r"DECIMAL\(\d+,\d+\)", found) is not None
    return found == canonical_type(written)


WrittenType = Annotated[str, AfterValidator(_whole_type)]
"""One that a column is held to."""
TypeName = Annotated[str, AfterValidator(canonical_type)]
ColumnTypes = Annotated[dict[str, TypeName], AfterValidator(_distinct_names)]
