"""Words whatever a node raised as a problem at the user's own file and line."""

import os
import re
import traceback
from dataclasses import replace
from typing import Any

import duckdb

from pz_core import sql
from pz_core.errors import Code, Location, Problem, PzError
from pz_core.graph import Node
from pz_core.parsing.query import Query
from pz_core.project.loader import Project

_HINTS = {
    "Binder": "check the names and types against the columns that this query reads",
    "Catalog": "check the name; read a pipeline with ref() and an entity with source()",
    "Conversion": "correct the value, or use TRY_CAST to get NULL where it does not fit",
    "Out of Memory": "raise engine.duckdb.memory_limit or lower engine.threads in project.yml",
    "IO": "check the disk's free space and permissions",
}
_ABOUT_NO_VALUE = ("Binder", "Catalog", "Parser", "Out of Memory", "IO")
_ABOUT_A_VALUE = ("Conversion", "Invalid Input")
_DISK_FULL = re.compile(
    "No space left on device|Disk quota exceeded|File too large|failed to offload"
)


class QueryFailed(PzError):
    """The user's own SQL failed."""

    kind: str
    """DuckDB's name for the class of the error."""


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
        failure = QueryFailed(_sql_problem(location, found))
        failure.kind = found.kind
        raise failure from None


def may_quote_data(error: Exception) -> bool:
    if isinstance(error, QueryFailed):
        return error.kind not in _ABOUT_NO_VALUE
    return isinstance(error, duckdb.Error) and sql.explain_error(error).kind not in _ABOUT_NO_VALUE


def describe_failure(node: Node, error: Exception) -> Problem:
    if isinstance(error, PzError):
        return placed(error.problems[0], node)
    if isinstance(error, duckdb.Error):
        return _sql_problem(node.location, sql.explain_error(error))
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        return node.location.problem(Code.STORAGE, message, _HINTS["IO"])
    message = f"unexpected {type(error).__name__}: {error}"
    hint = "this is a bug in pz or in a connector"
    if os.environ.get("PZ_DEBUG"):
        message += "\n" + "".join(traceback.format_exception(error)).rstrip()
    else:
        hint += "; set PZ_DEBUG=1 to see where"
    return node.location.problem(Code.NODE_FAILED, message, hint)


def same_fault(one: Problem, other: Problem) -> bool:
    """Values aside, since a parallel scan may meet another bad row first."""
    wordings = {re.sub(r"['\"0-9].*", "", problem.message, flags=re.S) for problem in (one, other)}
    return len(wordings) == 1


def placed(problem: Problem, node: Node) -> Problem:
    """A problem that names no file is put where its node is declared."""
    if problem.file:
        return problem
    return replace(problem, file=node.location.file, line=node.location.line)


def _sql_problem(location: Location, error: sql.SqlError) -> Problem:
    if error.kind not in _ABOUT_A_VALUE and _DISK_FULL.search(error.message):
        return location.problem(Code.STORAGE, error.message.partition("\n")[0], _HINTS["IO"])
    hint = _HINTS.get(error.kind, "see the SQL that ran with `pz compile`")
    return location.problem(Code.NODE_FAILED, error.message, hint)


def fatal(project: Project, error: OSError | duckdb.Error) -> PzError:
    """The run itself could not go on, through no node's fault."""
    reason = error.strerror if isinstance(error, OSError) else sql.explain_error(error).message
    return PzError(
        Problem(
            code=Code.FATAL,
            message=f"cannot use the work folder {project.work_dir}: {reason}",
            hint="free some space, or set PZ_WORK_DIR to a folder that you can write",
        )
    )
