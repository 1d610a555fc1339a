"""The action `build`: run a pipeline's query into a table or a view."""

import re
from dataclasses import replace

from pz_core import sql
from pz_core.engine.contracts import contract_breaches, described_in_vain
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import Task
from pz_core.engine.staging.column_names import mask_column_names
from pz_core.engine.staging.queries import execute_within
from pz_core.errors import PzError
from pz_core.graph import PipelineNode, SinkNode, reads_rowid, staged

_WHOLE_RELATION = re.compile(r"(?:--.*\n\s*)*(?:select\s+\*\s+)?from\s+(staging\.\w+)", re.I)
_LARGE_ROWS = 30_000


def build_pipeline(task: Task[PipelineNode], inputs: Inputs, context: TaskContext) -> TaskOutput:
    return build_as(task, inputs, context, view=prefers_view(task.node, inputs, context))


def prefers_view(node: PipelineNode, inputs: Inputs, context: TaskContext) -> bool:
    return node.materialization == "view" or _only_repeats_large_source(node, inputs, context)


def build_as(
    task: Task[PipelineNode], inputs: Inputs, context: TaskContext, *, view: bool
) -> TaskOutput:
    node = task.node
    with inputs.guarding():
        if view:
            count: int | None = _create_view(node, context)
        else:
            count = _create_table(node, context)
        output = context.describe_rows(count)
    return replace(output, relation=task.full_relation, sources=inputs.sources)


def enforce_contract(
    node: PipelineNode, output: TaskOutput, inputs: Inputs, context: TaskContext
) -> None:
    """Also for a stored result, which may be older than the contract."""
    context.reports.warnings += described_in_vain(node, output.columns)
    breaches = contract_breaches(node, output.columns)
    if not breaches:
        return
    hint = breaches[0].hint
    if inputs.untyped_sources:
        graph = context.run.plan.graph
        sinks = graph.all(SinkNode, graph.descendants([node.name]))
        # A load with nothing new has no types, and only a replace would write those.
        if not output.rows and not any(sink.strategy.removes_other_rows for sink in sinks):
            return
        hint = inputs.untyped_hint
    message = "\n".join(breach.message for breach in breaches)
    raise PzError(replace(breaches[0], message=message, hint=hint))


def _create_table(node: PipelineNode, context: TaskContext) -> int | None:
    """DuckDB returns the count of rows, unless the query holds a PIVOT without IN."""
    db, relation = context.stage.db, context.stage.relation
    returned = execute_within(db, f"CREATE TABLE {relation} AS FROM", node.query)
    if node.query.shown != node.query.sql:
        mask_column_names(db, relation, node.query, context.run.plan.graph.secrets)
    return returned[0][0] if returned else None


def _create_view(node: PipelineNode, context: TaskContext) -> int:
    db = context.stage.db
    execute_within(db, f"CREATE VIEW {context.stage.relation} AS FROM", node.query)
    # Read through the query and not the view, so that an error has a position in the file.
    [(count,)] = execute_within(db, "SELECT count(*) FROM", node.query)
    if preview_rows := context.run.request.preview_rows:
        execute_within(db, "FROM", node.query, f"LIMIT {preview_rows}")
    return int(count)


def _only_repeats_large_source(node: PipelineNode, inputs: Inputs, context: TaskContext) -> bool:
    """Such a pipeline moves a source to a sink, and a view of it saves a copy."""
    whole = _WHOLE_RELATION.fullmatch(node.query.sql)
    sources = [staged(name) for name in inputs.parents if name in inputs.sources]
    if whole is None or sources != [whole[1]]:
        return False
    # A view would store the secrets of its query, and has no rowid.
    if node.query.shown != node.query.sql or reads_rowid(context.run.plan.graph, node.name):
        return False
    is_large = f"SELECT count(*) > {_LARGE_ROWS} FROM {whole[1]}"
    with inputs.guarding():
        return bool(sql.fetch_value(context.stage.db, is_large))
