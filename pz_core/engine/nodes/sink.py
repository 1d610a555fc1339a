"""The action `write`: deliver a pipeline's rows to a sink."""

from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import Bounds, LastWrite, RowChanges, Stage
from pz_core.engine.commit.counting import count_destination
from pz_core.engine.commit.delivery import Delivery, run_that_delivered
from pz_core.engine.commit.lease import Lease
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.merge_keys import one_row_for_each_key
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import Task
from pz_core.engine.staging.samples import take_sample
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.errors import Code, ConnectorError
from pz_core.graph import SinkNode
from pz_core.state.location import local_state_warning


def write_sink(
    task: Task[SinkNode],
    inputs: Inputs,
    context: TaskContext,
    *,
    wants_version: bool = False,
    last_write: LastWrite | None = None,
) -> TaskOutput:
    sink, run = task.node, context.run
    lease = run.leases.of(sink, task.window_name)

    if inputs.untyped_sources and not sink.strategy.removes_other_rows:
        output = context.describe_rows()
        # A table made now would keep text columns for good.
        if not output.rows and not _may_have_keys_to_delete(lease, context.stage):
            in_all = _rows_in_all(lease, output.rows, None, context)
            return replace(output, destination=lease.address, rows_in_all=in_all)
    if sink.strategy.overwrites_by_key:
        relation = one_row_for_each_key(sink, context.stage, context.redacted)
        context = context.on(relation)
    stage = context.stage
    # Described now, since nothing may fail the task once its rows are committed.
    output = context.describe_rows()

    advances = {name: inputs.sources[name].extent.advances[sink.name] for name in sink.follows}
    if sink.is_incremental:
        moves = run.positions.moves(sink, advances)
        if warning := local_state_warning(run.plan.graph.project):
            stage.warnings.append(warning)
    else:
        relations = {name: source.relation for name, source in inputs.sources.items()}
        moves = run.former_positions.renewed(sink, relations, stage)
    window = _window_to_write(task, context)

    # A sink that is no longer incremental may still have an intent from when it was.
    lease.acquire(stage, settles=sink.is_tracked or run.former_positions.has_sink(sink))
    run.positions.refuse_if_in_doubt(sink, run.state)
    scope = run.request.scopes.get(sink.name)
    if earlier := run_that_delivered(lease, run.request.attempts_at(sink.name), scope):
        stage.notify(f"not written again, since run {earlier} or a retry of it has committed")
        has_new_rows = any(advance.position for advance in advances.values())
        return replace(
            output,
            rows=0,
            destination=lease.address,
            behind=has_new_rows,
            was_committed_before=True,
            rows_in_all=_rows_in_all(lease, 0, None, context),
        )

    makes_headway = bool(output.rows) or any(moves.values())
    delivery = Delivery(
        lease=lease,
        stage=stage,
        run_id=run.request.first_attempt_at(sink.name) or run.run_id,
        scope=scope,
        moves=moves,
        rows=output.rows or 0,
        window=window,
        expects=run.positions.expectation(sink, makes_headway=makes_headway),
        started_at=run.started_at,
        wants_version=wants_version,
        last_write=last_write,
        guards=inputs.guards,
    )
    ranges = (f"window {task.window.name}",) if task.window else run.positions.describe(sink, moves)
    behind = any(advance.behind for advance in advances.values())
    written = delivery.commit()
    return replace(
        output,
        destination=written.address,
        changes=written.changes,
        rows_in_all=_rows_in_all(lease, output.rows, written.changes, context),
        table_version=written.version,
        token=delivery.token,
        ranges=ranges,
        behind=behind,
    )


def _rows_in_all(
    lease: Lease, written: int, changes: RowChanges | None, context: TaskContext
) -> int | None:
    sink = lease.sink
    if sink.partitioning:
        return None
    if changes and changes.total is not None:
        return changes.total
    if sink.is_whole and sink.strategy.removes_other_rows:
        return written
    return count_destination(lease, context.stage) if context.run.request.wants_details else None


def _may_have_keys_to_delete(lease: Lease, stage: Stage) -> bool:
    if lease.sink.on_delete == "ignore":
        return False
    request = lease.request(token="")
    survey = lease.retrying(lambda: lease.connector.survey(request, None, stage), stage)
    return survey is None or survey.exists


def _window_to_write(task: Task[SinkNode], context: TaskContext) -> Bounds | None:
    """The bounds of the task's window on the sink's `window_column`. Raises for a row outside."""
    window, name = task.window, task.node.options.window_column
    if window is None or name is None:
        return None
    db, relation = context.stage.db, context.stage.relation
    columns = sql.columns_of(db, relation)
    bounds = window_bounds(columns, name, window, window)
    column = bounds.column
    outside = (
        f"(SELECT {sql.identifier(column)} FROM {relation} WHERE {within(bounds)} IS NOT TRUE)"
    )
    strays = take_sample(db, outside, 1, context.redacted).rows
    if not strays:
        return bounds
    [(value,)] = strays
    suffix = ".date" if dict(columns)[column] == "DATE" else ""
    raise ConnectorError(
        Code.OUTSIDE_WINDOW,
        f"a row has {column} = {value or 'NULL'}, outside the window {window.name}",
        f"filter with WHERE {column} >= {{{{ partition_start{suffix} }}}} "
        f"AND {column} < {{{{ partition_end{suffix} }}}}",
    )
