"""The names that pz uses though Dagster does not list them as public, since no public one serves.

If a new Dagster drops one, its test fails here, and not in somebody's retry.
"""

import warnings
from pkgutil import resolve_name

import dagster as dg
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import materialize
from support.projects import READ_ORDERS, into, ref, settings, sidecar

STEP_CONTEXT = "dagster._core.execution.context.system:StepExecutionContext"
STARTS = {"day": "2026-01-15", "month": "2026-01-01"}


@pytest.mark.parametrize(
    "name",
    [
        "dagster:DagsterInstance.get_backfill",
        "dagster:DagsterInstance.get_execution_plan_snapshot",
        "dagster:DagsterInstance.get_records_for_run",
        "dagster:DagsterInstance.get_latest_storage_id_by_partition",
        "dagster:JobDefinition.nodes",
        "dagster:OpExecutionContext.op_handle",
        "dagster:JobDefinition.asset_layer",
        "dagster._core.definitions.assets.job.asset_layer:AssetLayer.executable_asset_keys",
        "dagster._core.definitions.assets.graph.asset_graph:AssetGraph.asset_check_keys",
        "dagster._core.definitions.assets.graph.asset_graph:AssetNode.child_entity_keys",
        "dagster:RepositoryDefinition.asset_graph",
        "dagster:AssetSelection.resolve_inner",
        "dagster:AssetSelection.resolve_checks_inner",
        "dagster:OutputContext.step_context",
        f"{STEP_CONTEXT}.add_asset_metadata",
        "dagster:TimeWindowPartitionsDefinition.get_partition_keys_in_time_window",
        "dagster:AssetCheckSpec.get_python_identifier",
        "dagster:ConfigurableResource.get_resource_definition",
        "dagster:TimeWindowPartitionsDefinition.get_partition_key_for_timestamp",
        "dagster.components.utils.translation:TranslationFnResolver",
        "dagster._core.snap.execution_plan_snapshot:ExecutionPlanSnapshot.initial_known_state",
        "dagster._core.execution.plan.state:KnownExecutionState.parent_state",
    ],
)
def test_dagster_still_has(name):
    assert resolve_name(name) is not None


def test_a_step_does_not_work_out_its_asset_keys_for_each_result(make, monkeypatch):
    """pz passes over this one in silence if it has gone, and a large step is then far slower."""
    step_context, calls = resolve_name(STEP_CONTEXT), []
    get_output_asset_keys = step_context.get_output_asset_keys

    def counting(self):
        calls.append(self)
        return get_output_asset_keys(self)

    monkeypatch.setattr(step_context, "get_output_asset_keys", counting)
    project = make(a=READ_ORDERS, b=ref("a"), c=into("c", ref("b")))
    assert materialize(load_definitions(project.root)).success
    assert 1 <= len(calls) <= 2  # One before pz runs, and not one for each of the five assets.


def test_loading_a_project_warns_of_no_beta(make):
    days, months = ({"every": every, "start": start} for every, start in STARTS.items())
    project = make(
        settings(automation="eager")
        | sidecar("a", partitions=days, checks=[{"unique": "day"}], freshness={"max_age": "1d"})
        | sidecar("b", partitions=months),
        a=into("a", "select {{ partition_start }} as day", window_column="day"),
        b="from {{ source('lake', 'a', window_column: 'day') }}",
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", dg.BetaWarning)
        warnings.simplefilter("error", dg.PreviewWarning)
        assert load_definitions(project.root).assets
