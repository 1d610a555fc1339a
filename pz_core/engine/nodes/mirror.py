"""The part of the action `read` that is a mirrored source's own."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pz_core.connectors.api import digest
from pz_core.connectors.values.times import is_moment
from pz_core.engine.extract.rows import column_named
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import TaskOutput
from pz_core.engine.planning.tasks import Task
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.graph import SourceNode, reads_rowid, staged

if TYPE_CHECKING:  # A project with no mirror does not pay for importing these.
    from pz_core.engine.mirrors.refresh import Refreshed
    from pz_core.store.mirrors import Contents


def refresh_mirror(task: Task[SourceNode], context: TaskContext) -> "Refreshed":
    from pz_core.engine.mirrors.refresh import MirrorRefresh

    source, run = task.node, context.run
    assert run.mirror_store is not None
    return MirrorRefresh(
        reader=context.reader_of(source),
        store=run.mirror_store,
        state=run.state,
        staging=run.staging,
        request=run.request,
        is_selected=source.name in run.plan.selected,
        redacted=context.redacted,
        on_wait=partial(run.on_wait, source.name),
    ).run()


def stage_mirror(contents: "Contents", task: Task[SourceNode], context: TaskContext) -> None:
    """Create the task's relation: a view of the mirror, or a table of the rows of its windows."""
    from pz_core.engine.staging.stored import StoredRelations

    run, stage = context.run, context.stage
    assert run.mirror_store is not None
    rows = contents.rows()
    name = f"__pz_{digest(rows)}"
    StoredRelations(run.staging, run.mirror_store, stage).open(rows, task.catalog, name)
    query = f"FROM {task.catalog}.{staged(name)}"
    window_column, windows = task.node.options.window_column, task.all_windows
    if window_column and is_moment(column_named(window_column, rows.columns).type):
        query += (
            f" WHERE {within(window_bounds(rows.columns, window_column, windows[0], windows[-1]))}"
        )
    is_table = window_column or reads_rowid(run.plan.graph, task.node.name)
    stage.db.execute(f"CREATE {'TABLE' if is_table else 'VIEW'} {stage.relation} AS {query}")


def with_refresh_reported(output: TaskOutput, refreshed: "Refreshed") -> TaskOutput:
    version = refreshed.mirror.contents.version
    return replace(output, version=version, changes=refreshed.changes, cdc=refreshed.capture)
