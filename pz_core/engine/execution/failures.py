"""Words whatever a node raised as a problem at the user's own file and line."""

import os
import re
import traceback
from collections.abc import Iterable
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs
from pz_core.engine.staging.queries import DISK_HINT, QueryFailed, execute_within, sql_problem
from pz_core.errors import Code, Location, Problem, PzError
from pz_core.graph import Graph, Node, PipelineNode, staged

# DuckDB's classes of error that never quote a value.
_ABOUT_NO_VALUE = ("Binder", "Catalog", "Parser", "Out of Memory", "IO")
_FINAL_KINDS = ("Binder", "Catalog", "Parser", "Conversion", "Invalid Input", "Out of Range")
_FINAL_CODES = (
    Code.MISSING_COLUMN,
    Code.SOURCE_DRIFT,
    Code.INEXACT,
    Code.AMBIGUOUS,
    Code.BAD_CURSOR,
    Code.DAMAGED_FILE,
    Code.BROKEN_CONTRACT,
    Code.NULL_KEY,
    Code.DUPLICATE_KEY,
    Code.OUTSIDE_WINDOW,
)


def explain_failure(node: Node, error: Exception, inputs: Inputs, context: TaskContext) -> Problem:
    """As `describe_failure`, with what the run knows of the cause, and with no redacted value."""
    db = context.stage.db
    problem = describe_failure(node, error)
    if problem.code == Code.NODE_FAILED:
        problem = _fault_in_a_view(context.run.plan.graph, node, db, problem) or problem
        if inputs.untyped_sources:
            problem = replace(problem, hint=inputs.untyped_hint)
    if not context.redacted:
        return problem
    return redacted_failure(problem, error, Redaction(context.redacted), db, inputs.parents)


def redacted_failure(
    problem: Problem, error: Exception, redaction: Redaction, db: sql.Database, reads: Iterable[str]
) -> Problem:
    """`reads` names the nodes whose rows the failed SQL has read."""
    if _may_quote_data(error):
        problem = replace(problem, message=redaction.of_sql_error(problem.message))
    parents = map(staged, reads)
    return redaction.without_staged_values(redaction.of_problem(problem), db, parents)


def describe_failure(node: Node, error: Exception) -> Problem:
    if isinstance(error, PzError):
        return placed(error.problems[0], node.location)
    if isinstance(error, duckdb.Error):
        return sql_problem(node.location, sql.explain_error(error))
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        return node.location.problem(Code.STORAGE, message, DISK_HINT)
    message = f"unexpected {type(error).__name__}: {error}"
    hint = "this is a bug in pz or in a connector"
    if os.environ.get("PZ_DEBUG"):
        message += "\n" + "".join(traceback.format_exception(error)).rstrip()
    else:
        hint += "; set PZ_DEBUG=1 to see where"
    return node.location.problem(Code.NODE_FAILED, message, hint)


def timed_out(node: Node, graph: Graph) -> Problem:
    limit = graph.project.settings.engine.node_timeout
    assert limit is not None
    message = f"it was stopped after {limit.total_seconds():g} seconds"
    hint = "look for what it waits for, or raise `engine.node_timeout` in project.yml"
    return node.location.problem(Code.NODE_TIMEOUT, message, hint)


def is_final(error: Exception, problem: Problem) -> bool:
    """Whether the fault lies in the SQL or the data, and not in a server, a disk or the timing."""
    if isinstance(error, QueryFailed) and problem.code == Code.NODE_FAILED:
        return error.kind in _FINAL_KINDS
    return problem.code in _FINAL_CODES


def placed(problem: Problem, location: Location) -> Problem:
    """A problem that names no file is put at `location`."""
    if problem.file:
        return problem
    return replace(problem, file=location.file, line=location.line)


def _fault_in_a_view(
    graph: Graph, node: Node, db: sql.Database, problem: Problem
) -> Problem | None:
    """The same fault in a view above the node, if running that view alone shows it.

    A view's SQL runs inside its readers, but its mistakes are in the view's own file.
    """
    ancestors = graph.ordered(graph.ancestors([node.name]) - {node.name})
    for view in graph.all(PipelineNode, ancestors):
        if view.materialization == "view":
            try:
                execute_within(db, "SELECT max(hash(COLUMNS(*))) FROM", view.query)
            except QueryFailed as failure:
                if _before_values(failure.problems[0]) == _before_values(problem):
                    return failure.problems[0]
            except duckdb.Error:
                break
    return None


def _before_values(problem: Problem) -> str:
    """The message up to its first value, since a parallel scan may meet another bad row first."""
    return re.sub(r"['\"0-9].*", "", problem.message, flags=re.S)


def _may_quote_data(error: Exception) -> bool:
    if isinstance(error, QueryFailed):
        return error.kind not in _ABOUT_NO_VALUE
    return isinstance(error, duckdb.Error) and sql.explain_error(error).kind not in _ABOUT_NO_VALUE
