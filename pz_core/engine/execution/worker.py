"""Runs one task: gives it a stage and its parents, calls its action, and reports the outcome."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pz_core.connectors.api import Stage
from pz_core.engine.events import NodeFinished
from pz_core.engine.execution.failures import explain_failure, placed
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.nodes.check import run_check
from pz_core.engine.nodes.context import RunContext, TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.pipeline import build_pipeline
from pz_core.engine.nodes.sink import write_sink
from pz_core.engine.nodes.source import read_source
from pz_core.engine.planning.plan import Action
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.queries import set_variables
from pz_core.engine.staging.windows import window_bounds, window_variables, within
from pz_core.graph import Node, SourceNode, reads_rowid

ACTIONS: dict[Action, Callable[[AnyTask, Inputs, TaskContext], TaskOutput]] = {
    Action.READ: read_source,
    Action.BUILD: build_pipeline,
    Action.CHECK: run_check,
    Action.WRITE: write_sink,
}


@dataclass(frozen=True)
class TaskResult:
    task: AnyTask
    report: NodeFinished
    """For the user. It holds no secret and no redacted value."""
    output: TaskOutput | None = None
    """For the task's children. None if it raised, or was skipped."""


def skipped(task: AnyTask, held_by: AnyTask | None = None) -> TaskResult:
    culprit = held_by.node.name if held_by else None
    node = task.node
    report = NodeFinished(name=node.name, kind=node.kind, status="skipped", held_by=culprit)
    return TaskResult(task, report)


@dataclass(frozen=True)
class Worker:
    """Several threads use it at once."""

    staging: StagingDatabase
    run: RunContext

    def run_task(self, task: AnyTask, inputs: Inputs) -> TaskResult:
        """Never raises for a fault of the task's: that is its result."""
        began = time.perf_counter()
        with self.staging.stage(task.relation, task.catalog) as stage:
            redacted = self.run.redacted[task.node.name]
            context = TaskContext(run=self.run, stage=stage, redacted=redacted)
            result = self._attempt(task, inputs, context)
        report = self._safe_to_show(result.report, task.node, context)
        duration_ms = round((time.perf_counter() - began) * 1000)
        return replace(result, report=replace(report, duration_ms=duration_ms))

    def _attempt(self, task: AnyTask, inputs: Inputs, context: TaskContext) -> TaskResult:
        node, stage = task.node, context.stage
        try:
            stage.raise_if_cancelled()
            _set_variables(task, inputs, stage)
            self._borrow_parents(task, inputs)
            output = ACTIONS[task.action](task, inputs, context)
            # Else its children would silently see rows outside their window or below the position.
            if isinstance(node, SourceNode):
                assert node.name in output.sources, "a source's action must end in source_output()"
        except Exception as error:
            if stage.stopping.is_set():
                return skipped(task)
            problem = explain_failure(node, error, inputs, context)
            report = NodeFinished(name=node.name, kind=node.kind, status="failed", error=problem)
            return TaskResult(task, report)
        return TaskResult(task, _report(node, output), output)

    def _borrow_parents(self, task: AnyTask, inputs: Inputs) -> None:
        """Make each parent that stands in another catalog visible in the task's own."""
        for parent in task.inputs:
            if parent.catalog == task.catalog:
                continue
            node, output = parent.node, inputs.parents[parent.node.name]
            query = f"FROM {output.relation}"
            # A source holds the rows of every window.
            if task.window and isinstance(node, SourceNode) and node.options.window_column:
                column = node.options.window_column
                bounds = window_bounds(output.columns, column, task.window, task.window)
                query += f" WHERE {within(bounds)}"
            kind = "TABLE" if reads_rowid(self.run.plan.graph, node.name) else "VIEW"
            self.staging.borrow(task.catalog, node.name, kind, query)

    def _safe_to_show(self, report: NodeFinished, node: Node, context: TaskContext) -> NodeFinished:
        """The report with the stage's notices and warnings, and with what is private masked."""
        scrubber, redaction = self.run.connections.scrubber, Redaction(context.redacted)
        notices = map(redaction.of_text, context.stage.notices)
        warnings = map(redaction.of_problem, context.stage.warnings)
        return replace(
            report,
            error=report.error and scrubber.problem(report.error),
            notices=tuple(map(scrubber.text, notices)),
            warnings=tuple(scrubber.problem(placed(warning, node)) for warning in warnings),
            destination=report.destination and scrubber.text(report.destination),
        )


def _set_variables(task: AnyTask, inputs: Inputs, stage: Stage) -> None:
    """Give the task's SQL its window, and the bounds of the loads above it."""
    variables = window_variables(task.window) if task.window else {}
    for source in inputs.sources.values():
        variables |= source.extent.variables
    set_variables(stage.db, variables)


def _report(node: Node, output: TaskOutput) -> NodeFinished:
    return NodeFinished(
        name=node.name,
        kind=node.kind,
        status="failed" if output.error else "success",
        rows=output.rows,
        error=output.error,
        columns=output.columns,
        sample=output.sample,
        destination=output.destination,
        data_version=output.version,
        ranges=output.ranges,
        behind=output.behind,
    )
