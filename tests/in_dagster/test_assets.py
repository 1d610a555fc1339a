import json

import dagster as dg
import pytest

import pz_core
from pz_dagster import PzProject, PzResource, load_definitions, pz_assets
from support.dagster_runs import checks, failure, key, materialize, materialized, observed, parents
from support.projects import READ_ORDERS, into, ref, sidecar


@pytest.fixture
def project(make):
    return make(
        sidecar("thin", materialization="ephemeral")
        | sidecar("orders", checks=[{"unique": ["id"], "blocking": True}, {"not_null": ["id"]}]),
        thin=READ_ORDERS,
        orders=into("orders", ref("thin")),
        totals=into("totals", ref("orders")),
    )


def test_sources_pipelines_and_sinks_are_assets(project):
    project.write(again="from {{ source('lake', 'totals') }}")
    assert parents(load_definitions(project.root)) == {
        "raw/orders": set(),
        "orders": {"raw/orders"},
        "lake/orders": {"orders"},
        "totals": {"orders"},
        "lake/totals": {"totals"},
        "lake/totals/loaded": {"lake/totals"},
        "again": {"lake/totals/loaded"},
    }


def test_everything_materializes_in_one_step_with_checks_linked(project):
    result = materialize(load_definitions(project.root))
    assert result.success
    assert {rows["dagster/row_count"] for rows in materialized(result).values()} == {3}
    assert len(materialized(result)) == 5
    assert {name: check.passed for name, check in checks(result).items()} == {
        "unique_id": True,
        "not_null_id": True,
    }
    assert checks(result)["unique_id"].target_materialization_data is not None
    results = project.text(f".pz/runs/{result.run_id}/pz_test-1/run_results.json")
    assert json.loads(results)["runId"] == result.run_id


@pytest.mark.parametrize(
    ("selected", "rebuilt", "files"),
    [
        ("totals", {"raw/orders", "orders"}, []),
        ("lake/totals", {"raw/orders", "orders", "totals"}, ["out/totals/totals.csv"]),
        ("raw/orders", set(), []),
    ],
)
def test_a_subset_observes_what_it_rebuilds(project, selected, rebuilt, files):
    result = materialize(load_definitions(project.root), [selected])
    assert result.success
    assert (list(materialized(result)), observed(result)) == ([selected], rebuilt)
    assert project.files() == files
    assert list(checks(result)) == (["unique_id"] if "orders" in rebuilt else [])  # It is blocking.


def test_checks_alone(project):
    result = materialize(load_definitions(project.root), dg.AssetSelection.all_asset_checks())
    assert (result.success, materialized(result), project.files()) == (True, {}, [])
    assert set(checks(result)) == {"unique_id", "not_null_id"}


def test_a_failure_names_the_culprit_and_what_it_held_back(project):
    project.write(totals=into("totals", "select nope from {{ ref('orders') }}"))
    result = materialize(load_definitions(project.root))
    assert set(materialized(result)) == {"raw/orders", "orders", "lake/orders"}
    assert "totals failed.\nerror PZ0501" in failure(result)
    assert "(pipelines/totals.sql:2)" in failure(result)
    assert "It held back: lake/totals." in failure(result)


def test_a_failed_check_is_red_and_fails_no_run(project):
    project.write({"data/orders.csv": "id,customer\n,ann\n2,bob\n"})
    result = materialize(load_definitions(project.root))
    check = checks(result)["not_null_id"]
    assert (result.success, check.passed, check.severity.value) == (True, False, "ERROR")
    assert check.metadata["violations"].value == 1
    assert "| *NULL* | ` ann ` |" in check.metadata["samples"].value


@pytest.mark.parametrize("selection", [None, ["lake/totals"]])
def test_a_blocking_check_fails_the_run_selected_or_not(project, selection):
    project.write({"data/orders.csv": "id\n1\n1\n"})
    result = materialize(load_definitions(project.root), selection)
    assert "check orders:unique_id failed" in failure(result)
    assert "lake/totals" in failure(result)
    assert project.files() == []


def test_a_warning_is_a_failed_check_of_that_severity(make):
    project = make(
        sidecar("a", checks=[{"unique": ["customer"], "severity": "warn"}]), a=READ_ORDERS
    )
    check = checks(materialize(load_definitions(project.root)))["unique_customer"]
    assert (check.passed, check.severity.value) == (False, "WARN")


def test_every_legal_name_is_an_asset_under_that_key(make):
    names = [
        "config",
        "class",
        "context",
        "output",
        "raw__orders",
        "orders",
        "orders_valid",
        "out_0",
    ]
    valid = {"custom_sql": {"name": "valid", "sql": "from {{ this }} limit 0"}}
    project = make(
        sidecar("orders", checks=[valid]),
        **dict.fromkeys(names, READ_ORDERS),
        dotted=into("a.b", ref("config")),
        dashed=into("a-b", ref("class")),
        accented=into("año$", ref("output")),
    )
    result = materialize(load_definitions(project.root))
    assert result.success
    assert set(materialized(result)) > {*names, "raw/orders", "lake/a.b", "lake/a-b", "lake/a_o_"}


def test_keys_that_collide_name_both_files(make):
    project = make(a=into("x$", "select 1"), b=into("x%", "select 1"))
    with pytest.raises(pz_core.ProjectError, match=r"PZ0240.*pipelines/a.sql.*pipelines/b.sql"):
        load_definitions(project.root)


def test_templates_see_dagsters_run_id(make):
    project = make(a=into("t", "select '{{ run_id }}' as id"))
    result = materialize(load_definitions(project.root))
    assert project.output("t/t.csv") == [(result.run_id,)]


def test_a_missing_credential_fails_the_step_before_any_node(make):
    project = make(
        {"connections.yml": "raw: {connector: localfiles, root: '${NOPE}'}"}, a=READ_ORDERS
    )
    result = materialize(load_definitions(project.root))
    assert "PZ0103" in failure(result)
    assert materialized(result) == {}


def test_assets_built_by_hand_with_ones_own_resource(project):
    shop = PzProject(project.root)

    @pz_assets(shop, name="shop", op_tags={"team": "data"})
    def assets(context: dg.AssetExecutionContext, pz: PzResource):
        for result in pz.run(shop, context):
            yield (
                result._replace(metadata={"mine": 1})
                if result.asset_key == key("totals")
                else result
            )

    result = materialize(dg.Definitions([assets], resources={"pz": PzResource()}))
    assert materialized(result)["totals"] == {"mine": 1}
    assert assets.op.tags["team"] == "data"
