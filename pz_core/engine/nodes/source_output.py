"""The part that is the same for any action on a source, wherever it gets the rows from."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core import sql
from pz_core.engine.extract.full import FullLoad
from pz_core.engine.extract.incremental import IncrementalLoad
from pz_core.engine.extract.load import Load
from pz_core.engine.extract.windowed import WindowedLoad
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import LoadedSource, TaskOutput, WindowRows
from pz_core.engine.planning.tasks import Task
from pz_core.engine.staging.samples import take_sample
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.graph import SinkNode, SourceNode


def choose_load(task: Task[SourceNode], context: TaskContext) -> Load:
    """Which rows the task is to see: those above a position, those of its windows, or all."""
    source, run = task.node, context.run
    reader = context.reader_of(source)
    if source.cursor:
        sinks = [sink for sink in run.plan.all(SinkNode) if source.name in sink.follows]
        return IncrementalLoad(reader, task.position, sinks)
    if source.partitioning:
        assert source.options.window_column is not None
        return WindowedLoad(reader, source.options.window_column, task.all_windows)
    request = run.request
    is_shown = bool(request.preview_rows or request.accepts_shapes or request.copies_sources_to)
    is_kept = run.store is not None  # For SQL that is yet to be written.
    # A sink that was once incremental needs the cursor column, even if no SQL uses it now.
    return FullLoad(
        reader, needs_every_column=is_shown or is_kept or run.former_positions.has_source(source)
    )


def source_output(
    task: Task[SourceNode],
    load: Load,
    context: TaskContext,
    *,
    version: str | None = None,
    is_untyped: bool = False,
) -> TaskOutput:
    """Drop the staged rows that lie outside the load, and describe the rest for the children."""
    extent = load.narrow()
    loaded = LoadedSource(
        relation=task.full_relation,
        extent=extent,
        guard=context.stage.confirm_unchanged,
        is_untyped=is_untyped,
    )
    output = context.describe_rows()
    if len(task.all_windows) > 1 and context.run.request.wants_details:
        output = replace(output, by_window=dict(_describe_windows(task, output, context)))
    return replace(
        output,
        relation=task.full_relation,
        version=version,
        fingerprint=version,
        sources={task.node.name: loaded},
        ranges=(extent.description,) if extent.description else (),
    )


def _describe_windows(
    task: Task[SourceNode], output: TaskOutput, context: TaskContext
) -> Iterator[tuple[str, WindowRows]]:
    column, db = task.node.options.window_column, context.stage.db
    assert column is not None
    preview_rows = context.run.request.preview_rows
    for window in task.all_windows:
        bounds = window_bounds(output.columns, column, window, window)
        rows = f"(FROM {context.stage.relation} WHERE {within(bounds)})"
        count = sql.fetch_value(db, f"SELECT count(*) FROM {rows}")
        sample = take_sample(db, rows, preview_rows, context.redacted) if preview_rows else None
        yield window.name, WindowRows(count, sample)
