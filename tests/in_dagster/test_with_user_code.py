"""Users' assets, translators and several projects around ours."""

from pathlib import Path

import dagster as dg
import pytest

import pz_core
from pz_dagster import PzProject, PzTranslator, load_definitions
from support.dagster_runs import checks, failure, key, materialize, materialized, parents, specs
from support.projects import CONNECTIONS, READ_ORDERS, Project, into, ref, settings, sidecar

UNIQUE = sidecar("orders", checks=[{"unique": ["id"]}], tags=["core"])


def with_deps(**deps):
    entities = ", ".join(f"{entity}: {{deps: [{dep}]}}" for entity, dep in deps.items())
    return {"connections.yml": CONNECTIONS.replace("data}", f"data, entities: {{{entities}}}}}")}


def test_sink_then_python_asset_then_source_in_one_run(make):
    project = make(
        with_deps(scores="ml/scores"),
        orders=into("orders", READ_ORDERS),
        final=into(
            "final", "from {{ source('raw', 'scores') }} join {{ ref('orders') }} using (id)"
        ),
    )
    shop = PzProject(project.root)

    @dg.asset(key=key("ml/scores"), deps=[shop.asset_key("lake.orders")])
    def scores(context):
        event = context.instance.get_latest_materialization_event(key("lake/orders"))
        assert event.asset_materialization.metadata["dagster/uri"].value == shop.address(
            "lake.orders"
        )
        lines = Path(shop.address("lake.orders")).read_text().splitlines()
        project.write({"data/scores.csv": f"id,score\n2,{len(lines)}\n"})

    result = materialize(
        dg.Definitions.merge(load_definitions(project.root), dg.Definitions([scores]))
    )
    assert result.success
    order = list(materialized(result))
    assert order.index("lake/orders") < order.index("ml/scores") < order.index("raw/scores")
    assert project.output("final/*.csv", "id, score") == [(2, 4)]


def test_a_pipeline_and_an_entity_of_one_name_and_shared_deps_load(make):
    project = make(
        with_deps(orders="up/stream", other="up/stream", third="up__stream"),
        orders="from {{ source('raw', 'orders') }}, {{ source('raw', 'other') }}",
        more="from {{ source('raw', 'third') }}",
    )
    found = parents(load_definitions(project.root))
    assert found["raw/orders"] == found["raw/other"] == {"up/stream"}
    assert (found["raw/third"], found["orders"]) == ({"up__stream"}, {"raw/orders", "raw/other"})


def test_deps_on_the_projects_own_sink_order_the_step(make):
    project = make(
        with_deps(copy="lake/t"),
        z=into("t", READ_ORDERS + " where '{{ run_id }}' > ''"),
        a=f"from {{{{ source('raw', 'copy', path: '{make().root}/out/t/t.csv') }}}}",
    )
    assert materialized(materialize(load_definitions(project.root)))["a"]["dagster/row_count"] == 3


def test_deps_on_ones_own_key_are_refused(make):
    with pytest.raises(pz_core.ProjectError, match="PZ0240"):
        load_definitions(make(with_deps(orders="raw/orders"), a=READ_ORDERS).root)


def test_two_projects_load_side_by_side(tmp_path):
    files = settings(sensors=[{"name": "watch"}], schedules=[{"name": "daily", "cron": "@daily"}])
    loads = [
        load_definitions(
            Project(tmp_path / name).write(files | UNIQUE, orders=into("t", READ_ORDERS)).root,
            key_prefix=name,
        )
        for name in ("eu", "us")
    ]
    defs = dg.Definitions.merge(*loads)
    dg.Definitions.validate_loadable(defs)
    assert [sensor.name for sensor in defs.sensors] == ["eu_watch", "us_watch"]
    assert parents(defs)["us/orders"] == {"us/raw/orders"}
    assert len(materialized(materialize(defs))) == 6


def test_parts_of_a_project_load_alone_and_together(make):
    files = UNIQUE | settings(sensors=[{"name": "watch"}])
    project = make(files, orders=into("o", READ_ORDERS), totals=into("t", ref("orders")))
    rest = load_definitions(project.root, exclude="+tag:core")
    assert set(materialized(materialize(rest))) == {"totals", "lake/t"}
    assert project.files() == ["out/t/t.csv"]
    both = dg.Definitions.merge(load_definitions(project.root, select="+tag:core"), rest)
    result = materialize(both)
    assert (len(materialized(result)), set(checks(result))) == (5, {"unique_id"})


def test_edges_and_checks_follow_a_translated_key(make):
    class Renaming(PzTranslator):
        def get_asset_spec(self, node):
            spec = super().get_asset_spec(node)
            if node.name == "orders":
                return spec.replace_attributes(key=key("mart/sales"), group_name="mart")
            return spec

    project = make(UNIQUE, orders=into("t", READ_ORDERS))
    defs = load_definitions(project.root, translator=Renaming())
    assert parents(defs) == {
        "raw/orders": set(),
        "mart/sales": {"raw/orders"},
        "lake/t": {"mart/sales"},
    }
    assert [specs(defs)[name].group_name for name in ("mart/sales", "lake/t")] == ["mart", "test"]
    assert checks(materialize(defs))["unique_id"].asset_key == key("mart/sales")


def test_eager_automation_follows_a_source_and_comes_to_rest(make):
    class Eager(PzTranslator):
        def get_asset_spec(self, node):
            condition = dg.AutomationCondition.eager() if node.upstream else None
            return super().get_asset_spec(node).replace_attributes(automation_condition=condition)

    project = make(up=READ_ORDERS, x=into("x", ref("up")), y=into("y", ref("up")))
    defs = load_definitions(project.root, translator=Eager())
    with dg.DagsterInstance.ephemeral() as instance:
        cursor = None

        def requested():
            nonlocal cursor
            result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
            cursor = result.cursor
            return sorted(name for name in specs(defs) if result.get_num_requested(key(name)))

        assert requested() == []
        materialize(defs, ["raw/orders"], instance=instance)
        assert requested() == ["lake/x", "lake/y", "up", "x", "y"]
        materialize(defs, ["lake/x", "lake/y", "up", "x", "y"], instance=instance)
        assert requested() == []
        materialize(defs, ["x"], instance=instance)
        assert requested() == ["lake/x"]
        materialize(defs, ["lake/x"], instance=instance)
        assert requested() == []


def test_launchpad_vars_change_sql_but_not_the_graph(make):
    sql = (
        "select {{ var('n', 1) }} as n {% if var('join', false) %} from {{ ref('b') }} {% endif %}"
    )
    project = make(a=into("t", sql), b="select 1")

    def launch(**variables):
        config = {"ops": {"pz_test": {"config": {"vars": variables}}}}
        return materialize(load_definitions(project.root), run_config=config)

    assert launch(n=7).success
    assert "PZ0241: these vars would change what a reads" in failure(launch(n=8, join=True))
    assert project.output("t/t.csv") == [(7,)]


def test_a_sink_depends_on_what_its_blocking_check_refs(make):
    check = {"custom_sql": {"name": "known", "sql": ref("other") + " limit 0", "blocking": True}}
    project = make(sidecar("a", checks=[check]), a=into("t", "select 1"), other="select 1")
    assert parents(load_definitions(project.root))["lake/t"] == {"a", "other"}


def test_a_partial_load_keeps_its_names_as_the_project_grows(make):
    project = make(settings(sensors=[{"name": "watch"}]), stg_a=READ_ORDERS, b="select 1")
    [before] = load_definitions(project.root, select="+stg_*").sensors
    [after] = load_definitions(project.write(stg_b=READ_ORDERS).root, select="+stg_*").sensors
    assert before.name == after.name != "watch"


@pytest.mark.parametrize("arguments", [{"key_prefix": "my shop"}, {"preview_rows": -1}])
def test_bad_arguments_are_refused_at_load(make, arguments):
    with pytest.raises(pz_core.ProjectError, match="PZ0107"):
        load_definitions(make(a="select 1").root, **arguments)
