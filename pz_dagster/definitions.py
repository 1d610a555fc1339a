"""Everything that Dagster needs for a project, in one call."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from pz_dagster.assets import step_assets
from pz_dagster.io.resources import io_manager_key_of
from pz_dagster.project import PzProject
from pz_dagster.resource import PzResource
from pz_dagster.runs.config import config_showing_vars, for_all_parts
from pz_dagster.runs.errors import as_failure
from pz_dagster.runs.results import Result
from pz_dagster.specs.steps import Steps, plan_steps
from pz_dagster.specs.translator import PzTranslator

# One object for all projects: Dagster merges two resources of one key only if they are the same.
_ENGINE = PzResource().get_resource_definition()


def load_definitions(
    project_dir: str | os.PathLike[str],
    *,
    vars: Mapping[str, Any] | None = None,
    target: str | None = None,
    select: str | None = None,
    exclude: str | None = None,
    key_prefix: str | Sequence[str] = (),
    translator: PzTranslator | None = None,
    preview_rows: int | None = None,
    steps: Steps = "project",
    step_options: Sequence[Mapping[str, Any]] = (),
) -> dg.Definitions:
    """Compile a project, and return its assets, checks, sensors and schedules.

        defs = dg.Definitions.merge(load_definitions("shop", key_prefix="shop"), my_defs)

    `select` and `exclude` are pz selectors that load part of the project. `preview_rows=0` keeps
    data out of materializations. `steps="flow"` makes a step of each connected flow and "group" of
    each group. Each of `step_options` gives a `pool`, `op_tags` or `windows_per_run` to the steps
    that its `select` touches. `target` names one of project.yml's `targets`; by default, PZ_TARGET
    does. The resource `pz_io` passes tables between the project and your own assets.

    Raises `pz_core.ProjectError` if the project is broken.
    """
    project = PzProject(
        project_dir,
        vars=vars,
        target=target,
        select=select,
        exclude=exclude,
        key_prefix=key_prefix,
        translator=translator,
        preview_rows=preview_rows,
    )

    mapping = project._mapping
    config_type = config_showing_vars(mapping.graph)

    # A step of assets and a step of checks alone can both be given this kind of context.
    def assets(context: dg.OpExecutionContext, config: config_type) -> Iterator[Result]:  # type: ignore[valid-type]
        with as_failure():
            whole = for_all_parts(config, mapping.graph, context)
        yield from context.resources.pz_engine.run(
            project, dg.AssetExecutionContext(context), whole
        )

    io_key = io_manager_key_of(mapping)
    needs = {"required_resource_keys": {"pz_engine"}}
    return dg.Definitions(
        assets=[
            step_assets(mapping, step.nodes, step.name, io_key, step.options | needs)(assets)
            for step in plan_steps(mapping, steps, step_options)
        ],
        resources={"pz_engine": _ENGINE, **project.io_managers()},
        schedules=project.schedules(),
        sensors=project.sensors(),
    )
