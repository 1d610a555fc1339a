"""The sensors of project.yml: watch sources, and run what is downstream of a change."""

from collections.abc import Iterator

import dagster as dg
from pydantic import ValidationError

from pz_core import ProjectError, SourceNode, markdown
from pz_core.errors import Code
from pz_core.graph import downstream_of, watched_sources
from pz_core.project.triggers import Sensor
from pz_dagster.mapping import AssetMapping
from pz_dagster.sensor_cursor import Cursor
from pz_dagster.sensor_tick import Tick


def build_sensors(mapping: AssetMapping) -> Iterator[dg.SensorDefinition]:
    graph = mapping.graph
    for sensor in graph.project.settings.sensors:
        sources = [
            source
            for source in watched_sources(graph, sensor)
            if mapping.asset_keys(downstream_of(graph, [source.name]))
        ]
        if sources:
            yield _definition(mapping, sensor, sources)


def _definition(
    mapping: AssetMapping, sensor: Sensor, sources: list[SourceNode]
) -> dg.SensorDefinition:
    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return Tick(mapping, sources, context, _read_cursor(context, sensor)).result()

    status = dg.DefaultSensorStatus
    names = ", ".join(f"{source.connection}.{source.entity}" for source in sources)
    try:
        return dg.SensorDefinition(
            name=mapping.qualified(sensor.name),
            evaluation_fn=evaluate,
            description=markdown.escaped(f"Runs what is downstream of a change in {names}."),
            asset_selection=mapping.selection(
                downstream_of(mapping.graph, (s.name for s in sources))
            ),
            minimum_interval_seconds=max(round(sensor.every.total_seconds()), 1),
            default_status=status.STOPPED if sensor.paused else status.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError as error:
        message = f"Dagster refuses this sensor: {error}"
        raise ProjectError(sensor.at().problem(Code.BAD_CONFIG, message, "rename it")) from None


def _read_cursor(context: dg.SensorEvaluationContext, sensor: Sensor) -> Cursor:
    try:
        return Cursor.model_validate_json(context.cursor) if context.cursor else Cursor()
    except ValidationError:
        message = "this sensor's cursor is damaged, or from a newer pz"
        hint = "clear the cursor on the sensor's page in Dagster"
        raise ProjectError(sensor.at().problem(Code.BAD_SENSOR, message, hint)) from None
