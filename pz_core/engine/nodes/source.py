"""The action `read`: stage a source's rows through its connector."""

from pz_core.connectors.api import Stage
from pz_core.engine.extract.drift import accept_shape, check_drift
from pz_core.engine.extract.full import FullLoad
from pz_core.engine.nodes.context import RunContext, TaskContext
from pz_core.engine.nodes.mirror import refresh_mirror, stage_mirror, with_refresh_reported
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.source_output import choose_load, source_output
from pz_core.engine.planning.tasks import Task
from pz_core.graph import SinkNode, SourceNode, reads_rowid


def read_source(task: Task[SourceNode], inputs: Inputs, context: TaskContext) -> TaskOutput:
    source, run, stage = task.node, context.run, context.stage
    reader = context.reader_of(source)
    load = choose_load(task, context)

    refreshed = None
    if source.is_mirrored:
        refreshed = refresh_mirror(task, context)
        stage_mirror(refreshed.mirror.contents, task, context)
        version = refreshed.fetched.fingerprint
    else:
        # The other loads delete rows from the relation, which a view does not allow.
        if isinstance(load, FullLoad) and not reads_rowid(run.plan.graph, source.name):
            # The store takes a copy before the task ends.
            stage.row_folder = stage.scratch if run.store else run.staging.row_folder
        version = reader.read(load.request())
    is_untyped = False
    if not source.options.columns:  # Before any row is dropped, or none may be left to judge by.
        is_untyped = reader.rows.is_untyped()
        compare_shape(source, stage, run)
    output = source_output(task, load, context, version=version, is_untyped=is_untyped)

    if refreshed:
        output = with_refresh_reported(output, refreshed)
    for sink in run.plan.graph.all(SinkNode, source.after_aliases):
        if sink.name in run.plan.nodes:
            stage.notify(f"read after the write of {sink.name}, which is the same entity")
    return output


def compare_shape(source: SourceNode, stage: Stage, run: RunContext) -> None:
    policy = run.plan.graph.project.settings.on_source_drift
    if run.request.accepts_shapes:
        accept_shape(source, stage, run.state)
    elif policy != "ignore":
        records = not run.request.leaves_no_trace
        check_drift(source, stage, run.state, fails=policy == "fail", records=records)
