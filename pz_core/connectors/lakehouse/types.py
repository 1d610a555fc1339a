"""Which of DuckDB's types the table formats can hold."""

from collections.abc import Mapping

from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.files.writers.exactness import Rule, Rules, unless
from pz_core.connectors.files.writers.parquet import parquet_rule

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
AS_TEXT = Rule(casts=("VARCHAR",))

_AS_THEY_ARE = {
    *map(str.lower, INTEGERS),
    *("boolean", "float", "double", "decimal", "varchar", "blob"),
    *("list", "array", "map", "struct"),
}
_AS_IN_PARQUET = {"hugeint", "uhugeint", "bignum", "enum", "bit"}
_IN_RANGE = "isfinite({0}) AND year({0}) BETWEEN 1 AND 9999"
_WHOLE_MICROSECONDS = (
    "CASE WHEN isfinite({0}::TIMESTAMP_NS) THEN epoch_ns({0}::TIMESTAMP_NS) % 1000 = 0 "
    "ELSE false END"
)


def rules_of(table_format: str, own: Mapping[str, Rule]) -> Rules:
    """The rules for `exact_select`. A driver would round or wrap many of these on its own.

    `own` has those in which the format differs from the others, by the id of their type.
    """
    years = f"{table_format} holds the years 1 to 9999"
    moment = Rule(misfit=unless(_IN_RANGE), reason=years)
    coarse_moment = Rule(casts=("TIMESTAMP",), misfit=unless(_IN_RANGE), reason=years)
    too_fine = f"a timestamp in {table_format} is finite and has no nanoseconds"
    has_nanoseconds = unless(_WHOLE_MICROSECONDS)
    rules = {
        "utinyint": Rule(casts=("SMALLINT",)),
        "usmallint": Rule(casts=("INTEGER",)),
        "uinteger": Rule(casts=("BIGINT",)),
        "ubigint": Rule(casts=("DECIMAL(20,0)",)),
        "date": moment,
        "timestamp": moment,
        "timestamp with time zone": moment,
        "timestamp_s": coarse_moment,
        "timestamp_ms": coarse_moment,
        "timestamp_ns": Rule(casts=("TIMESTAMP",), misfit=has_nanoseconds, reason=too_fine),
        "timestamptz_ns": Rule(casts=("TIMESTAMPTZ",), misfit=has_nanoseconds, reason=too_fine),
        "null": AS_TEXT,
        '"null"': AS_TEXT,
        **own,
    }

    def rule_for(type_: DuckDBPyType) -> Rule | None:
        if str(type_) == "JSON":
            return AS_TEXT
        if type_.id in rules:
            return rules[type_.id]
        if type_.id in _AS_THEY_ARE | _AS_IN_PARQUET:
            return parquet_rule(type_)
        return Rule(reason=f"{table_format} has no such type")

    return rule_for
