"""The action `read`: stage a source's rows."""

from dataclasses import replace

from pz_core.connectors.api import Stage
from pz_core.engine.extract.drift import accept_shape, check_drift
from pz_core.engine.extract.full import FullLoad
from pz_core.engine.extract.incremental import IncrementalLoad
from pz_core.engine.extract.load import Load
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.extract.windowed import WindowedLoad
from pz_core.engine.nodes.context import RunContext, TaskContext
from pz_core.engine.nodes.output import Inputs, LoadedSource, TaskOutput
from pz_core.engine.planning.tasks import Task
from pz_core.graph import SinkNode, SourceNode


def read_source(task: Task[SourceNode], inputs: Inputs, context: TaskContext) -> TaskOutput:
    source, run, stage = task.node, context.run, context.stage
    connector = run.connections[source.connection]
    reader = SourceReader(graph=run.plan.graph, source=source, connector=connector, stage=stage)
    load = _choose_load(task, reader, run)

    version = reader.read(load.request())
    is_untyped = False
    if not source.options.columns:  # Before `narrow`, which may leave no row to judge by.
        is_untyped = reader.rows.is_untyped()
        _compare_shape(source, stage, run)
    extent = load.narrow()

    for sink in run.plan.graph.all(SinkNode, source.after_aliases):
        if sink.name in run.plan.nodes:
            stage.notify(f"read after the write of {sink.name}, which is the same entity")
    loaded = LoadedSource(
        relation=task.full_relation,
        extent=extent,
        guard=stage.confirm_unchanged,
        is_untyped=is_untyped,
    )
    return replace(
        context.describe_rows(),
        relation=task.full_relation,
        version=version,
        sources={source.name: loaded},
        ranges=(extent.description,) if extent.description else (),
    )


def _choose_load(task: Task[SourceNode], reader: SourceReader, run: RunContext) -> Load:
    source = task.node
    if source.cursor:
        sinks = [sink for sink in run.plan.all(SinkNode) if source.name in sink.follows]
        return IncrementalLoad(reader, task.position, sinks)
    if source.partitioning:
        assert source.options.window_column is not None
        return WindowedLoad(reader, source.options.window_column, task.all_windows)
    is_shown = bool(run.request.preview_rows) or run.request.accepts_shapes
    # A former position is renewed from its cursor, which no SQL may name any more.
    return FullLoad(reader, needs_every_column=is_shown or run.former_positions.has_source(source))


def _compare_shape(source: SourceNode, stage: Stage, run: RunContext) -> None:
    policy = run.plan.graph.project.settings.on_source_drift
    if run.request.accepts_shapes:
        accept_shape(source, stage, run.state)
    elif policy != "ignore":
        records = not run.request.leaves_no_trace
        check_drift(source, stage, run.state, fails=policy == "fail", records=records)
