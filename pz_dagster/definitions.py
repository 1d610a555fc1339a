"""Everything that Dagster needs for a project, in one call."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from pz_dagster.assets import pz_assets
from pz_dagster.project import PzProject
from pz_dagster.resource import PzResource
from pz_dagster.results import Result
from pz_dagster.translator import PzTranslator

# One object for all projects: Dagster merges two resources of one key only if they are the same.
_ENGINE = PzResource().get_resource_definition()


def load_definitions(
    project_dir: str | os.PathLike[str],
    *,
    vars: Mapping[str, Any] | None = None,
    translator: PzTranslator | None = None,
) -> dg.Definitions:
    """Compile the project and return its definitions, which merge with your own.

    Raises `pz_core.ProjectError`, with every problem, if the project is broken.
    """
    project = PzProject(project_dir, vars=vars, translator=translator)

    @pz_assets(project, required_resource_keys={"pz_engine"})
    def assets(context: dg.AssetExecutionContext) -> Iterator[Result]:
        yield from context.resources.pz_engine.run(project, context)

    return dg.Definitions(assets=[assets], resources={"pz_engine": _ENGINE})
