"""The resources that `load_definitions` provides: `pz_io`, and one for the assets of each load."""

from contextlib import closing
from typing import Any

import dagster as dg

from pz_dagster.io.manager import PzIOManager
from pz_dagster.runs.loads import Load, LoadResource
from pz_dagster.specs.mapping import AssetMapping

PZ_IO = "pz_io"


def io_manager_key_of(mapping: AssetMapping) -> str:
    return mapping.qualified(f"{PZ_IO}_{mapping.graph.name}")


def io_managers(mapping: AssetMapping, preview_rows: int) -> dict[str, dg.IOManagerDefinition]:
    load = Load(mapping, preview_rows)
    own = LoadResource(
        lambda context: _ProjectIOManager(load, context.resources.pz_io),
        required_resource_keys={PZ_IO},
        description="Loads this project's sources and pipelines from its store.",
    )
    own.load = load
    return {PZ_IO: _SHARED, io_manager_key_of(mapping): own}


class _ProjectIOManager(dg.IOManager):
    def __init__(self, project: Load, shared: PzIOManager) -> None:
        self._project = project
        self._shared = shared

    def load_input(self, context: dg.InputContext) -> Any:
        return self._shared.load_from(self._project, context)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self._shared.handle_output(context, obj)


def _manager(context: dg.InitResourceContext) -> Any:
    with closing(PzIOManager()) as manager:
        yield manager


# One object for all projects: Dagster merges two resources of one key only if they are the same.
_SHARED = dg.IOManagerDefinition(
    _manager, description="Passes tables between Python assets and pz projects, through the store."
)
