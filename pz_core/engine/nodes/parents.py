"""Gives a task's SQL all that it reads: its parents' relations, and its variables."""

from typing import TYPE_CHECKING

from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.staging.queries import set_variables
from pz_core.engine.staging.windows import window_bounds, window_variables, within
from pz_core.graph import SourceNode, reads_rowid

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.results import Rows


def open_parents(task: AnyTask, inputs: Inputs, context: TaskContext) -> None:
    variables = window_variables(task.window) if task.window else {}
    for source in inputs.sources.values():
        variables |= source.extent.variables
    set_variables(context.stage.db, variables)
    for parent in task.inputs:
        output = inputs.parents[parent.node.name]
        if output.relation is None:
            rows = output.result_for(task.window_name).rows
            assert rows is not None
            with inputs.guarding():
                open_stored(rows, parent.node.name, task, context)
        elif parent.catalog != task.catalog:
            _borrow(parent, output, task, context)


def open_stored(rows: "Rows", name: str, task: AnyTask, context: TaskContext) -> None:
    """As the relation of the named node, in the task's catalog."""
    from pz_core.engine.staging.stored import StoredRelations

    run = context.run
    assert run.store is not None
    if not run.staging.has_borrowed(task.catalog, name):
        relations = StoredRelations(run.staging, run.store, context.reports)
        relations.open(rows, task.catalog, name, with_rowid=reads_rowid(run.plan.graph, name))


def _borrow(parent: AnyTask, output: TaskOutput, task: AnyTask, context: TaskContext) -> None:
    """Make a parent that stands in another catalog visible in the task's own."""
    node, run = parent.node, context.run
    query = f"FROM {output.relation}"
    # A source holds the rows of every window.
    if task.window and isinstance(node, SourceNode) and node.options.window_column:
        bounds = window_bounds(output.columns, node.options.window_column, task.window, task.window)
        query += f" WHERE {within(bounds)}"
    kind = "TABLE" if reads_rowid(run.plan.graph, node.name) else "VIEW"
    run.staging.borrow(task.catalog, node.name, kind, query)
