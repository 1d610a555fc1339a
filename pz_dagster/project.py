"""A project, compiled for Dagster."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from pz_core import Problem, ProjectError, SinkNode, SourceNode
from pz_core.errors import Code, bad_argument, suggest
from pz_core.operations import compile_with_cache, entity_address
from pz_dagster.io.resources import io_managers
from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.specs.translator import PzTranslator
from pz_dagster.triggers.automation import build_automation_sensor
from pz_dagster.triggers.schedules import build_schedules
from pz_dagster.triggers.sensors import build_sensors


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
        preview_rows: int | None = None,
    ) -> None:
        graph = compile_with_cache(Path(project_dir), vars or {}, target=target)
        for warning in graph.warnings:
            dg.get_dagster_logger("pz").warning(warning.render("warning"))
        if preview_rows is None:
            preview_rows = graph.project.settings.preview_rows
        if preview_rows < 0:
            raise bad_argument("preview_rows is negative", "pass 0 to turn previews off")
        self._preview_rows = preview_rows
        self._mapping = AssetMapping(
            graph, translator or PzTranslator(), _prefix_parts(key_prefix), select, exclude
        )

    def asset_key(self, node: str) -> dg.AssetKey:
        """The key of a source, pipeline or sink, such as `"lake.orders"`."""
        keys = self._mapping.keys
        sources = {each.full_name: keys[each.name] for each in self._mapping.graph.all(SourceNode)}
        known = sources | keys
        _require(node, known, "asset")
        return known[node]

    def address(self, sink: str) -> str:
        """Where the rows of a sink or a source are: a file, a glob of files, or a table's URL.

        Name it as in `"raw.orders"`. Where both have that name, it is the sink's.
        """
        graph = self._mapping.graph
        entities: dict[str, SourceNode | SinkNode] = {}
        for source in graph.all(SourceNode):
            entities |= {source.name: source, source.full_name: source}
        entities |= {node.name: node for node in graph.all(SinkNode)}
        _require(sink, entities, "source or sink")
        return entity_address(graph, entities[sink])

    def io_managers(self) -> dict[str, dg.IOManagerDefinition]:
        """The resources that pass tables between the project and your own assets."""
        return io_managers(self._mapping, self._preview_rows)

    def schedules(self) -> list[dg.ScheduleDefinition]:
        """Those of project.yml."""
        return list(build_schedules(self._mapping))

    def sensors(self) -> list[dg.SensorDefinition]:
        """Those of project.yml, and the one that evaluates `automation`."""
        return [*build_sensors(self._mapping), *build_automation_sensor(self._mapping)]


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
