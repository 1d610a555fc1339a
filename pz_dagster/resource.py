"""Runs the selected part of a project inside a Dagster step."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from pz_core import Graph, PzError, Run, SinkNode, run
from pz_core.compiler.compile import recompile
from pz_core.state.opening import local_state_warning
from pz_dagster.partitions import requested_span
from pz_dagster.project import PzProject
from pz_dagster.results import Result, StepReport


class PzConfig(dg.Config):
    """What the Launchpad can set for one run."""

    vars: dict[str, Any] = Field(
        default={}, description="Override project vars. They may change SQL, but not the graph."
    )
    full_refresh: bool = Field(
        default=False, description="Load incremental sources from their start, and move on anew."
    )


class PzResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Runs pz projects, and stops their queries when the Dagster run is cancelled."""

    _runs: list[Run] = PrivateAttr(default_factory=list)

    def run(
        self, project: PzProject, context: dg.AssetExecutionContext, config: PzConfig | None = None
    ) -> Iterator[Result]:
        """Run what `context` selects, and yield each result as its node finishes."""
        mapping, config = project._mapping, config or PzConfig()
        selected = mapping.selected_nodes(context)
        _remember_output_keys(context)
        _warn_of_local_state(mapping.graph, selected, context)
        try:
            graph = recompile(mapping.graph, vars=config.vars) if config.vars else mapping.graph
            report = StepReport(mapping, graph, selected, context)
            partitioned = any(graph.nodes[name].partitioning for name in selected)
            started = run(
                graph,
                selected,
                full_refresh=config.full_refresh,
                partition=requested_span(context) if partitioned else None,
                retry_of=_first_attempt(context),
                preview_rows=project._preview_rows,
                run_id=context.run.run_id,
                started_at=_start_of_run(context),
                step=context.op_execution_context.op_handle.name,
            )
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


def _start_of_run(context: dg.AssetExecutionContext) -> datetime | None:
    record = context.instance.get_run_record_by_id(context.run.run_id)
    started = record.start_time if record else None
    return None if started is None else datetime.fromtimestamp(started, UTC)


def _first_attempt(context: dg.AssetExecutionContext) -> str | None:
    """The run that this one retries. Someone who re-executes all steps does mean to write again."""
    tags, dagster_run = context.run.tags, context.run
    if "dagster/retry_number" in tags or tags.get("dagster/is_resume_retry") == "true":
        return dagster_run.root_run_id
    return dagster_run.run_id if context.retry_number else None


def _remember_output_keys(context: dg.AssetExecutionContext) -> None:
    """Dagster works these out anew for each result, in time that grows with the square of the
    step. They never change within one. Should its internals, the step is merely slower again."""
    with suppress(AttributeError, dg.DagsterError):
        step: Any = context.get_step_execution_context()
        step.get_output_asset_keys = cache(step.get_output_asset_keys)


def _warn_of_local_state(
    graph: Graph, selected: set[str], context: dg.AssetExecutionContext
) -> None:
    with suppress(dg.DagsterError):  # An asset that is called directly has no job.
        executor = context.job_def.executor_def.name
        spreads = re.search("celery|k8s|dask|docker|ecs", executor)
        warning = local_state_warning(graph.project, f"the {executor} executor")
        if spreads and warning and any(sink.filters for sink in graph.all(SinkNode, selected)):
            context.log.warning(warning.render("warning"))
