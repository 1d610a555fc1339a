"""Runs the selected part of a project inside a Dagster step."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import dagster as dg
from pydantic import PrivateAttr

from pz_core import Graph, Run
from pz_core.errors import bad_argument
from pz_core.operations import prepare_run, with_vars
from pz_dagster.project import PzProject
from pz_dagster.runs.config import PzConfig, overridden_vars
from pz_dagster.runs.errors import as_failure
from pz_dagster.runs.metadata import TARGET_TAG
from pz_dagster.runs.request import step_request
from pz_dagster.runs.results import Result, StepReport
from pz_dagster.runs.warnings import step_warnings
from pz_dagster.runs.workers import warn_of_local_folders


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
        warn_of_local_folders(mapping.graph, selected, context)
        with as_failure():
            _refuse_run_of_another_target(mapping.graph, context)
            graph = with_vars(mapping.graph, overridden_vars(config, mapping.graph))
            for warning in step_warnings(mapping, graph, selected, context):
                context.log.warning(warning.render("warning"))
            request = step_request(mapping, selected, context, config, project._preview_rows)
            report = StepReport(mapping, graph, selected, request, context)
            started = prepare_run(graph, selected, request)
            self._runs.append(started)
            for event in started:
                yield from report.results_of(event)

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


def _remember_output_keys(context: dg.AssetExecutionContext) -> None:
    """Cache the step's asset keys, which Dagster would work out anew for each result.

    That takes time that grows with the square of the step's size, and has no public remedy. If
    Dagster's internals change, the step is only slower again.
    """
    with suppress(AttributeError, dg.DagsterError):
        step: Any = context.get_step_execution_context()
        step.get_output_asset_keys = cache(step.get_output_asset_keys)
