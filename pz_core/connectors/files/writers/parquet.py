"""Writes Parquet, and knows which values DuckDB would change on the way."""

from collections.abc import Sequence
from pathlib import Path

from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.api import Stage
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.exactness import Rule, exact_select, unless
from pz_core.connectors.files.writers.parts import Part, Split, copy
from pz_core.sql import literal

_WIDE_INTEGER = Rule(
    casts=("DECIMAL(38,0)",),
    misfit=unless("TRY_CAST({0} AS DECIMAL(38,0)) IS NOT NULL"),
    reason="a Parquet integer has at most 38 digits",
)
_MICROSECONDS = "(hour({0}) * 3600000000 + minute({0}) * 60000000 + microsecond({0}))"
_RULES = {
    "hugeint": _WIDE_INTEGER,
    "uhugeint": _WIDE_INTEGER,
    "bignum": Rule(
        casts=("VARCHAR", "DECIMAL(38,0)"),
        misfit=unless("length(ltrim({0}::VARCHAR, '-')) <= 38"),
        reason=_WIDE_INTEGER.reason,
    ),
    "interval": Rule(
        misfit=unless(
            "least(year({0}), month({0}), day({0})) >= 0 AND microsecond({0}) % 1000 = 0 "
            f"AND {_MICROSECONDS} // 1000 BETWEEN 0 AND {2**32 - 1}"
        ),
        reason="a Parquet interval has no negative part, no microseconds and at most 1,193 hours",
    ),
    "time with time zone": Rule(
        misfit=unless("date_part('timezone', {0}) = 0"), reason="a Parquet time keeps no offset"
    ),
    "union": Rule(reason="Parquet has no unions"),
    "variant": Rule(reason="a Parquet variant lacks intervals, wide integers and offsets"),
    "enum": Rule(casts=("VARCHAR",)),
    "bit": Rule(casts=("VARCHAR",)),
}


def parquet_rule(type_: DuckDBPyType) -> Rule | None:
    """The rules for `exact_select` that suit Parquet, written directly or by way of Arrow."""
    if str(type_) == "STRUCT":
        return Rule(reason="Parquet has no empty structs")
    return _RULES.get(type_.id)


def write_parquet(
    stage: Stage, options: FileWriteOptions, folder: Path, by: Sequence[str]
) -> list[Part]:
    how = f"FORMAT parquet, COMPRESSION {literal(options.compression)}"
    with exact_select(stage, parquet_rule) as query:
        return copy(stage, query, how, folder, Split(by, options.dated_folder))
