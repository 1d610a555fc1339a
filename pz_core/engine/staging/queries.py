"""Runs the user's SQL, and puts DuckDB's errors at the user's own file and line."""

import re
from collections.abc import Mapping
from typing import Any

import duckdb

from pz_core import sql
from pz_core.errors import Code, Location, Problem, PzError
from pz_core.parsing.query import Query

DISK_HINT = "check the disk's free space and permissions"

# By DuckDB's name for the class of the error.
_HINTS = {
    "Binder": "check the names and types against the columns that this query reads",
    "Catalog": "check the name; read a pipeline with ref() and an entity with source()",
    "Conversion": "correct the value, or use TRY_CAST to get NULL where it does not fit",
    "Out of Memory": "raise engine.duckdb.memory_limit or lower engine.threads in project.yml",
    "IO": DISK_HINT,
}
_ABOUT_A_VALUE = ("Conversion", "Invalid Input")
_DISK_FULL = re.compile(
    "No space left on device|Disk quota exceeded|File too large|failed to offload"
)


class QueryFailed(PzError):
    """The user's own SQL failed."""

    kind: str
    """DuckDB's name for the class of the error."""
    byte_offset: int | None


def execute_within(db: sql.Database, before: str, query: Query, after: str = "") -> list[Any]:
    """Run a statement that holds `query` as a subquery."""
    opening = f"{before} (\n"
    try:
        return db.execute(f"{opening}{query.sql}\n) {after}").fetchall()
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        found = sql.explain_error(error)
        location = query.locate_error(found.byte_offset, len(opening.encode()), found.message)
        failure = QueryFailed(sql_problem(location, found))
        failure.kind = found.kind
        failure.byte_offset = found.byte_offset
        raise failure from None


def sql_problem(location: Location, error: sql.SqlError) -> Problem:
    # A value that an error quotes could hold the words of a full disk.
    if error.kind not in _ABOUT_A_VALUE and _DISK_FULL.search(error.message):
        return location.problem(Code.STORAGE, error.message.partition("\n")[0], DISK_HINT)
    hint = _HINTS.get(error.kind, "see the SQL that ran with `pz compile`")
    return location.problem(Code.NODE_FAILED, error.message, hint)


def set_variables(db: sql.Database, variables: Mapping[str, str]) -> None:
    """Each value is a SQL expression. A variable belongs to the one DuckDB connection."""
    statements = [
        f"SET VARIABLE {sql.identifier(name)} = {value}" for name, value in variables.items()
    ]
    if statements:
        db.execute(";".join(statements))
