"""The sensor that evaluates `automation: eager`. Dagster's own would start switched off."""

from collections.abc import Iterator

import dagster as dg

from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.triggers.reach import Reach, Reached
from pz_dagster.triggers.schedules import SAFE_RETRIES


def build_automation_sensor(mapping: AssetMapping) -> Iterator[dg.SensorDefinition]:
    nodes = mapping.graph.nodes
    eager = {
        n for n, spec in mapping.specs.items() if nodes[n].is_eager and spec.automation_condition
    }
    if not eager:
        return

    def with_assets_between(reach: Reach) -> set[str]:
        """Only the assets of one sensor are requested together, and so run in order."""
        return eager | reach.others_among(reach.with_assets_between(set(mapping.specs)))

    yield dg.AutomationConditionSensorDefinition(
        mapping.qualified(f"{mapping.name}_automation"),
        target=Reached(mapping, with_assets_between),
        description="Runs each eager asset when a parent has run.",
        default_status=dg.DefaultSensorStatus.RUNNING,
        run_tags=SAFE_RETRIES,
    )
