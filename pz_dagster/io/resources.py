"""The resources that `load_definitions` provides, and how `pz_io` finds the projects beside it."""

from contextlib import closing
from typing import Any

import dagster as dg

from pz_dagster.io.manager import Loaded, PzIOManager
from pz_dagster.specs.mapping import AssetMapping

PZ_IO = "pz_io"


def io_manager_key_of(mapping: AssetMapping) -> str:
    return mapping.qualified(f"{PZ_IO}_{mapping.graph.name}")


def io_managers(mapping: AssetMapping, preview_rows: int) -> dict[str, dg.IOManagerDefinition]:
    return {PZ_IO: _SHARED, io_manager_key_of(mapping): _OfProject(Loaded(mapping, preview_rows))}


class _OfProject(dg.IOManagerDefinition):
    """Loads the assets of one project. It is also what tells a job that it has this project."""

    def __init__(self, project: Loaded) -> None:
        self.project = project
        super().__init__(
            lambda context: _ProjectIOManager(project, context.resources.pz_io),
            required_resource_keys={PZ_IO},
            description="Loads this project's sources and pipelines from its store.",
        )


class _ProjectIOManager(dg.IOManager):
    def __init__(self, project: Loaded, shared: PzIOManager) -> None:
        self._project = project
        self._shared = shared

    def load_input(self, context: dg.InputContext) -> Any:
        return self._shared.load_from(self._project, context)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self._shared.handle_output(context, obj)


def _projects_of(step: dg.OpExecutionContext) -> list[Loaded]:
    resources = step.job_def.resource_defs
    return [each.project for _, each in sorted(resources.items()) if isinstance(each, _OfProject)]


def _manager(context: dg.InitResourceContext) -> Any:
    with closing(PzIOManager(_projects_of)) as manager:
        yield manager


# One object for all projects: Dagster merges two resources of one key only if they are the same.
_SHARED = dg.IOManagerDefinition(
    _manager, description="Passes tables between Python assets and pz projects, through the store."
)
