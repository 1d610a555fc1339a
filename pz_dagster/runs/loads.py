"""The projects that a job has."""

from pathlib import Path
from typing import NamedTuple

import dagster as dg

from pz_core.operations import all_redacted
from pz_dagster.specs.mapping import AssetMapping


class Load(NamedTuple):
    """One load of a project."""

    mapping: AssetMapping
    preview_rows: int

    @property
    def target(self) -> str:
        return self.mapping.graph.project.target_name

    @property
    def store(self) -> tuple[Path, str]:
        """The same for all the loads that share one."""
        return self.mapping.graph.project.root, self.target


class LoadResource(dg.IOManagerDefinition):
    """Each load adds one to the definitions, and a job has all the resources of those."""

    load: Load


def loads_of(job: dg.JobDefinition) -> list[Load]:
    resources = sorted(job.resource_defs.items())
    return [each.load for _, each in resources if isinstance(each, LoadResource)]


def redacted_by(loads: list[Load]) -> frozenset[str]:
    """Python code may give its rows the columns of any of them."""
    return frozenset().union(*(all_redacted(load.mapping.graph) for load in loads))
