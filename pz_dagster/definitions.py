"""Everything that Dagster needs for a project, in one call."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from pz_dagster.assets import step_assets
from pz_dagster.project import PzProject
from pz_dagster.resource import PzConfig, PzResource
from pz_dagster.results import Result
from pz_dagster.steps import Steps, plan_steps
from pz_dagster.translator import PzTranslator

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
    preview_rows: int = 5,
    steps: Steps = "project",
    step_options: Sequence[Mapping[str, Any]] = (),
) -> dg.Definitions:
    """Compile a project, and return its assets, checks, sensors and schedules.

        defs = dg.Definitions.merge(load_definitions("shop", key_prefix="shop"), my_defs)

    `select` and `exclude` are pz selectors that load part of the project. `preview_rows=0` keeps
    data out of materializations. `steps="flow"` makes a step of each connected flow, and each of
    `step_options` gives a `pool`, `op_tags` or `windows_per_run` to the steps that its `select`
    touches. `target` names one of project.yml's `targets`; by default, PZ_TARGET does.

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

    def assets(context: dg.AssetExecutionContext, config: PzConfig) -> Iterator[Result]:
        yield from context.resources.pz_engine.run(project, context, config)

    mapping = project._mapping
    needs = {"required_resource_keys": {"pz_engine"}}
    return dg.Definitions(
        assets=[
            step_assets(mapping, step.nodes, step.name, step.options | needs)(assets)
            for step in plan_steps(mapping, steps, step_options)
        ],
        resources={"pz_engine": _ENGINE},
        schedules=project.schedules(),
        sensors=project.sensors(),
    )
