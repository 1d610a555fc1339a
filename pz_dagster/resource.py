"""Runs the selected part of a project inside a Dagster step."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from pz_core import Graph, PzError, Run, SinkNode
from pz_core.errors import Code, bad_argument
from pz_core.operations import RunRequest, digest, prepare_run, with_vars
from pz_dagster.attempts import Attempts, earlier_attempts, materialized_by
from pz_dagster.mapping import AssetMapping
from pz_dagster.metadata import TARGET_TAG
from pz_dagster.partitions import requested_span
from pz_dagster.project import PzProject
from pz_dagster.results import Result, StepReport
from pz_dagster.workers import has_store_on_each_worker, warn_of_local_folders

_TRIGGER_TAGS = {"dagster/schedule_name", "dagster/sensor_name"}


class PzConfig(dg.Config):
    """What the Launchpad can set for one run."""

    vars: dict[str, Any] = Field(
        default={}, description="Override project vars. They may change SQL, but not the graph."
    )
    full_refresh: bool = Field(
        default=False, description="Load incremental sources from their start, and move on anew."
    )
    fresh: bool = Field(default=False, description="Use nothing that is in the store.")


class PzResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Runs pz projects, and stops their queries when the Dagster run is cancelled."""

    _runs: list[Run] = PrivateAttr(default_factory=list)

    def run(
        self, project: PzProject, context: dg.AssetExecutionContext, config: PzConfig | None = None
    ) -> Iterator[Result]:
        """Run what `context` selects, and yield each result as its node finishes."""
        mapping = project._mapping
        config = config or PzConfig()
        selected = mapping.selected_nodes(context)
        _remember_output_keys(context)
        _warn_of_unordered_steps(mapping, selected, context)
        warn_of_local_folders(mapping.graph, selected, context)
        try:
            _refuse_run_of_another_target(mapping.graph, context)
            graph = with_vars(mapping.graph, config.vars)
            _log_warnings(graph, selected, context)
            report = StepReport(mapping, graph, selected, context)
            partitioned = any(graph.nodes[name].partitioning for name in selected)
            attempts = earlier_attempts(mapping.specs.values(), context)
            of_run = frozenset(mapping.nodes_of_run(context))
            other_steps = of_run - selected
            finished = _finished_before(mapping, attempts, other_steps, context)
            request = RunRequest(
                full_refresh=config.full_refresh,
                fresh=config.fresh,
                partition=requested_span(context) if partitioned else None,
                retry_of=attempts.first,
                also_retries=attempts.others,
                begun_by=attempts.begun_by,
                # A retry selects what its earlier attempts did not materialize.
                first_selection=None if attempts.materialized is None else finished | of_run,
                finished_before=finished,
                other_steps=other_steps,
                never_renewed=_never_renewed(mapping, context),
                scopes=_scopes(mapping, selected, config),
                preview_rows=project._preview_rows,
                run_id=context.run.run_id,
                started_at=_start_of_run(context),
                step=context.op_execution_context.op_handle.name,
            )
            started = prepare_run(graph, selected, request)
            self._runs.append(started)
            for event in started:
                yield from report.results_of(event)
        except PzError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        # A cancel that arrives while the step is suspended at `yield` is raised outside our
        # generator, so this is the only code of ours that then runs.
        while self._runs:
            self._runs.pop().close()


def _refuse_run_of_another_target(graph: Graph, context: dg.AssetExecutionContext) -> None:
    """Its sensor would take the change for handled."""
    loaded = graph.project.target_name
    wanted = context.run.tags.get(TARGET_TAG, loaded)
    if wanted != loaded:
        message = f"this run is for the target {wanted}, but the project is loaded with {loaded}"
        raise bad_argument(message, f"start a new run, or load the project with {wanted}")


def _start_of_run(context: dg.AssetExecutionContext) -> datetime | None:
    record = context.instance.get_run_record_by_id(context.run.run_id)
    started = record.start_time if record else None
    return None if started is None else datetime.fromtimestamp(started, UTC)


def _finished_before(
    mapping: AssetMapping,
    attempts: Attempts,
    other_steps: frozenset[str],
    context: dg.AssetExecutionContext,
) -> frozenset[str]:
    keys = attempts.materialized or frozenset()
    if mapping.graph.project.settings.store and (other_steps or context.retry_number):
        keys |= materialized_by([context.run.run_id], context.instance)
    return frozenset(name for name, key in mapping.keys.items() if key in keys)


def _never_renewed(mapping: AssetMapping, context: dg.AssetExecutionContext) -> frozenset[str]:
    """The nodes whose results in this store may be old for good, and so must not stand in."""
    if has_store_on_each_worker(mapping.graph, context):
        return frozenset(mapping.keys)
    return frozenset(mapping.keys.keys() - mapping.specs.keys())


def _scopes(mapping: AssetMapping, selected: set[str], config: PzConfig) -> dict[str, str]:
    """What tells each sink's write from another of the same Dagster run.

    One run can load a project twice, or call it again with other vars.
    """
    variables = json.dumps(config.vars, sort_keys=True, default=str)
    sinks = mapping.graph.all(SinkNode, selected)
    return {sink.name: digest([mapping.keys[sink.name].path, variables]) for sink in sinks}


def _log_warnings(graph: Graph, selected: set[str], context: dg.AssetExecutionContext) -> None:
    """Repeat the compiler's warnings that bear on this run's data.

    Few people read the log of a code location's load.
    """
    codes = [Code.TEMPLATE, Code.ORPHAN_SIDECAR, Code.SHARED_SINK]
    if any(sink.is_incremental for sink in graph.all(SinkNode, selected)):
        codes.append(Code.INCREMENTAL_GAP)
    if not _TRIGGER_TAGS.isdisjoint(context.run.tags):
        codes.append(Code.NEVER_SELECTED)
    for warning in graph.warnings:
        if warning.code in codes:
            context.log.warning(warning.render("warning"))


def _warn_of_unordered_steps(
    mapping: AssetMapping, selected: set[str], context: dg.AssetExecutionContext
) -> None:
    for source, sink in mapping.unordered:
        if source.name in selected and sink.name not in selected:
            message = f"{source.full_name} is {sink.name} by another name, and does not wait for it"
            hint = f"give the entity `deps: [{mapping.keys[sink.name].to_user_string()}]`"
            problem = source.location.problem(Code.SHARED_SINK, message, hint)
            context.log.warning(problem.render("warning"))


def _remember_output_keys(context: dg.AssetExecutionContext) -> None:
    """Cache the step's asset keys, which Dagster would work out anew for each result.

    That takes time that grows with the square of the step's size, and has no public remedy. If
    Dagster's internals change, the step is only slower again.
    """
    with suppress(AttributeError, dg.DagsterError):
        step: Any = context.get_step_execution_context()
        step.get_output_asset_keys = cache(step.get_output_asset_keys)
