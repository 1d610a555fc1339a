"""A project, compiled for Dagster."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from pz_core import Problem, ProjectError, SinkNode, compile_project
from pz_core.errors import Code, bad_argument, suggest
from pz_core.operations import sink_address
from pz_dagster.mapping import AssetMapping
from pz_dagster.schedules import build_schedules
from pz_dagster.sensors import build_sensors
from pz_dagster.translator import PzTranslator


class PzProject:
    """The parts of `load_definitions`, whose arguments it takes, for use with your own code."""

    def __init__(
        self,
        project_dir: str | os.PathLike[str],
        *,
        vars: Mapping[str, Any] | None = None,
        target: str | None = None,
        select: str | None = None,
        exclude: str | None = None,
        key_prefix: str | Sequence[str] = (),
        translator: PzTranslator | None = None,
        preview_rows: int = 5,
    ) -> None:
        graph = compile_project(project_dir, vars, target=target)
        for warning in graph.warnings:
            dg.get_dagster_logger("pz").warning(warning.render("warning"))
        if preview_rows < 0:
            raise bad_argument("preview_rows is negative", "pass 0 to turn previews off")
        self._preview_rows = preview_rows
        self._mapping = AssetMapping(
            graph, translator or PzTranslator(), _prefix_parts(key_prefix), select, exclude
        )

    def asset_key(self, node: str) -> dg.AssetKey:
        """The key of a source, pipeline or sink, such as `"lake.orders"`."""
        _require(node, self._mapping.keys, "asset")
        return self._mapping.keys[node]

    def address(self, sink: str) -> str:
        """Where a sink's rows are: a file, a glob of files, or a table's URL."""
        graph = self._mapping.graph
        sinks = {node.name: node for node in graph.all(SinkNode)}
        _require(sink, sinks, "sink")
        return sink_address(graph, sinks[sink])

    def schedules(self) -> list[dg.ScheduleDefinition]:
        """Those of project.yml."""
        return list(build_schedules(self._mapping))

    def sensors(self) -> list[dg.SensorDefinition]:
        """Those of project.yml."""
        return list(build_sensors(self._mapping))


def _prefix_parts(key_prefix: str | Sequence[str]) -> list[str]:
    parts = list(filter(None, key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix))
    for part in parts:
        if not re.fullmatch("[A-Za-z0-9_.-]+", part):
            raise bad_argument(f"'{part}' cannot be a key_prefix", "use letters, digits, _ . -")
    return parts


def _require(name: str, known: Mapping[str, object], noun: str) -> None:
    if name not in known:
        message, hint = f"there is no {noun} '{name}'", suggest(name, known, "see `pz ls`")
        raise ProjectError(Problem(code=Code.EMPTY_SELECTION, message=message, hint=hint))
