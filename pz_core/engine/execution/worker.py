"""Runs one task: gives it a stage and its parents, calls its action, and reports the outcome."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pz_core.connectors.api import Context
from pz_core.engine.events import NodeFinished
from pz_core.engine.execution.failures import explain_failure, is_final, placed, timed_out
from pz_core.engine.execution.meters import Meters
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.nodes.check import run_check
from pz_core.engine.nodes.context import RunContext, TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.parents import open_parents
from pz_core.engine.nodes.pipeline import build_pipeline, enforce_contract
from pz_core.engine.nodes.sink import write_sink
from pz_core.engine.nodes.source import read_source
from pz_core.engine.planning.plan import Action
from pz_core.engine.planning.tasks import AnyTask
from pz_core.errors import Problem
from pz_core.frozen import Frozen
from pz_core.graph import Node, PipelineNode, SourceNode
from pz_core.project.targets import with_target_in_hint

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.engine.reuse.reuse import Reuse

ACTIONS: dict[Action, Callable[[AnyTask, Inputs, TaskContext], TaskOutput]] = {
    Action.READ: read_source,
    Action.BUILD: build_pipeline,
    Action.CHECK: run_check,
    Action.WRITE: write_sink,
}


class TaskResult(Frozen):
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


class Worker(Frozen):
    """Several threads use it at once."""

    run: RunContext
    reuse: "Reuse | None"
    """With the store on, it stands between the worker and each action."""
    meters: Meters

    def run_task(self, task: AnyTask, inputs: Inputs, stopping: threading.Event) -> TaskResult:
        """Never raises for a fault of the task's: that is its result.

        `stopping` is set when the run stops, or when the task's time is up.
        """
        began = time.perf_counter()
        staging = self.run.staging
        name = f"{task.node.name} {task.window_name}" if task.window else task.node.name
        with self.meters.metering(name) as meter, ExitStack() as stack:
            reports = Context(stopping=stopping, meter=meter)
            stage = staging.stage(task.relation, task.catalog, reports)
            context = TaskContext(
                run=self.run,
                reports=reports,
                redacted=self.run.redacted[task.node.name],
                open_stage=partial(stack.enter_context, stage),
            )
            result = self._attempt(task, inputs, context)
        report = self._safe_to_show(result.report, task.node, context)
        duration_ms = round((time.perf_counter() - began) * 1000)
        return replace(result, report=replace(report, duration_ms=duration_ms))

    def _attempt(self, task: AnyTask, inputs: Inputs, context: TaskContext) -> TaskResult:
        node = task.node
        try:
            context.reports.raise_if_cancelled()
            if self.reuse:
                output = self.reuse.run_task(task, inputs, context)
            else:
                open_parents(task, inputs, context)
                output = ACTIONS[task.action](task, inputs, context)
            # Else its children would silently see rows outside their window or below the position.
            if isinstance(node, SourceNode):
                assert node.name in output.sources, "a source's action must end in source_output()"
                if folder := self.run.request.copies_sources_to:
                    from pz_core.engine.nodes.source_copy import copy_source  # For `pz diff`.

                    copy_source(task, output, context, folder)
            if isinstance(node, PipelineNode) and node.columns:
                enforce_contract(node, output, inputs, context)
        except Exception as error:
            if self.run.staging.stopping.is_set():
                return skipped(task)
            if context.reports.stopping.is_set():
                problem = timed_out(node, self.run.plan.graph)
            else:
                problem = explain_failure(node, error, inputs, context)
            report = NodeFinished(
                name=node.name,
                kind=node.kind,
                status="failed",
                error=problem,
                is_final=is_final(error, problem),
            )
            return TaskResult(task, report)
        return TaskResult(task, _report(node, output), output)

    def _safe_to_show(self, report: NodeFinished, node: Node, context: TaskContext) -> NodeFinished:
        """The report with the task's notices and warnings, and with what is private masked."""
        scrubber, redaction = self.run.connections.scrubber, Redaction(context.redacted)
        notices = map(redaction.of_text, context.reports.notices)
        warnings = map(redaction.of_problem, context.reports.warnings)

        def shown(problem: Problem) -> Problem:
            target = self.run.plan.graph.project.target_name
            return with_target_in_hint(scrubber.problem(problem), target)

        return replace(
            report,
            error=report.error and shown(report.error),
            notices=tuple(map(scrubber.text, notices)),
            warnings=tuple(shown(placed(warning, node.location)) for warning in warnings),
            destination=report.destination and scrubber.text(report.destination),
        )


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
        reused=output.reused,
        fingerprint=output.fingerprint,
        changes=output.changes,
        cdc=output.cdc,
        rows_in_all=output.rows_in_all,
        is_final=output.error is not None,
    )
