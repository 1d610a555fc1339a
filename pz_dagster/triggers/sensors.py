"""The sensors of project.yml: watch sources, and run what is downstream of a change."""

from collections.abc import Iterator

import dagster as dg
from pydantic import ValidationError

from pz_core import ProjectError, SourceNode, markdown
from pz_core.errors import Code
from pz_core.graph import watched_sources
from pz_core.project.triggers import Sensor
from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.triggers.reach import Reach, Reached
from pz_dagster.triggers.sensor_cursor import Cursor
from pz_dagster.triggers.sensor_tick import Tick


def build_sensors(mapping: AssetMapping) -> Iterator[dg.SensorDefinition]:
    # Which sources reach the readers of a Python asset is known only once it is merged in.
    reads_python = mapping.asset_keys(mapping.graph.descendants(mapping.python_assets))
    for sensor in mapping.graph.project.settings.sensors:
        sources = _watched(sensor, Reach(mapping, None))
        if sources or reads_python:
            yield _definition(mapping, sensor, sources)


def _watched(sensor: Sensor, reach: Reach) -> list[SourceNode]:
    graph = reach.mapping.graph
    sources = [*watched_sources(graph, sensor), *watched_sources(reach.for_selectors, sensor)]
    names = graph.ordered({source.name for source in sources})
    loaded = (name for name in names if reach.mapping.asset_keys(reach.downstream([name])))
    return list(graph.all(SourceNode, loaded))


def _definition(
    mapping: AssetMapping, sensor: Sensor, sources: list[SourceNode]
) -> dg.SensorDefinition:
    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        repository = context.repository_def
        reach = Reach(mapping, repository.asset_graph if repository else None)
        return Tick(reach, _watched(sensor, reach), context, _read_cursor(context, sensor)).result()

    def all_it_may_run(reach: Reach) -> set[str]:
        return reach.downstream(source.name for source in _watched(sensor, reach))

    status = dg.DefaultSensorStatus
    names = ", ".join(mapping.label(source.name) for source in sources) or "its sources"
    try:
        return dg.SensorDefinition(
            name=mapping.qualified(sensor.name),
            evaluation_fn=evaluate,
            description=markdown.plain(f"Runs what is downstream of a change in {names}."),
            asset_selection=Reached(mapping, all_it_may_run),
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
