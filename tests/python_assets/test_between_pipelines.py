"""The user's own asset between two pipelines, by way of `pz_io` and `connector: dagster`."""

import dagster as dg
import duckdb
import pyarrow as pa
import pytest

import pz_core
from pz_dagster import PzConfig, PzProject, PzResource, load_definitions, pz_assets
from support.dagster_runs import (
    failure,
    logged,
    materialize,
    materialized,
    parents,
)
from support.increments import appending
from support.projects import READ_ORDERS, into, place, ref, settings, sidecar
from support.python_assets import SCORES, WithPython, returning, scores, taking
from support.stores import ran, warned

TWO = pa.table({"score": [2]})


def test_one_run_goes_from_sql_through_python_to_sql(project):
    defs = project.definitions(scores)
    assert (parents(defs)["scores"], parents(defs)["mart"]) == ({"features"}, {"scores"})
    found = materialized(materialize(defs))
    assert list(found) == ["raw/orders", "features", "scores", "mart", "lake/mart"]
    assert (project.total(), found["scores"]["dagster/row_count"]) == (120, 3)
    assert "stored inputs" not in found["mart"]
    assert materialized(materialize(defs))["mart"]["reused"]
    project.orders(1)
    assert materialize(defs).success
    assert project.total() == 2


def test_the_command_line_reads_its_latest_result_or_says_what_to_materialize(project):
    assert "materialize scores in Dagster" in project.plan("--all")["src_py__scores"][1]
    assert "materialize scores" in project.pz("validate").output
    assert "materialize scores" in project.pz("query", "from src_py__scores").output
    error = project.attempt().error
    assert (place(error), error.message) == (
        ("PZ0542", "pipelines/mart.sql", 2),
        "scores has no stored result",
    )
    assert project.materialize(scores, selection=["scores"]).success
    assert (warned(project.run()), project.total()) == ([], 120)
    assert (ran(project.run()), project.query("select max(score) from src_py__scores")) == (
        set(),
        [(60,)],
    )
    assert "not checked" not in project.pz("validate").output

    [warning] = project.orders(1).run().events[-1].warnings
    assert (warning.code, warning.message) == (
        "PZ0545",
        "scores was made from an older version of features",
    )


def test_it_is_also_out_of_date_when_only_the_source_of_its_input_is_newer(project):
    project.materialize(scores)
    project.orders(1).run("source:raw.orders")
    [warning] = project.run("mart").events[-1].warnings
    assert warning.message == "scores was made from an older version of src_raw__orders"


def test_new_rows_that_meet_it_get_a_warning_since_it_is_older_than_they(project, instance):
    joined = f"select n, score from {{{{ source('raw', 'visits') }}}} left join {SCORES} using (id)"
    project.write(
        {"data/visits.csv": "n,id\n1,1\n"},
        mart=appending("mart", joined + " where n > {{ watermark('raw', 'visits') }}"),
    )
    words = "PZ0226: the new rows met scores, which was made before they were read"
    assert words in logged(instance, project.materialize(scores, instance=instance))
    assert words not in logged(instance, project.materialize(scores, instance=instance))


def test_an_input_with_no_stored_result_gets_a_clear_error(project):
    said = failure(project.materialize(scores, selection=["scores"]))
    assert "PZ0542: features has no stored result\n  hint: materialize features in Dagster" in said
    project.run("+features")
    for file in project.stored("data"):
        file.write_bytes(b"cut")
    assert "gone or damaged" in failure(project.materialize(scores, selection=["scores"]))


@pytest.mark.parametrize(
    ("files", "name", "words"),
    [
        (settings(store="off"), "features", "write `store: on`"),
        ({}, "lake/copy", "take copy as the input"),
        (
            {
                "pipelines/features.sql": READ_ORDERS
                + " where id > {{ watermark('raw', 'orders') }}"
            },
            "features",
            "only the new rows",
        ),
    ],
)
def test_what_has_no_whole_stored_result_is_refused(project, files, name, words):
    project.write(files, mart="select 1", copy=into("copy", "select 1"))
    taker, given = taking(name=name)
    assert words in failure(project.materialize(taker))
    assert given == []


def test_a_run_keeps_to_its_own_versions_whatever_others_store_meanwhile(project):
    @dg.asset(deps=["features"])
    def meddler():
        project.orders(1).run("+features")

    @dg.asset(io_manager_key="pz_io", deps=[meddler])
    def scores(features: pa.Table) -> pa.Table:
        return features.rename_columns({"amount": "score"})

    @dg.asset(deps=[scores])
    def second_meddler():
        assert project.materialize(returning(TWO), selection=["scores"]).success

    late = "late: {connector: localfiles, root: data, entities: {orders: {deps: second_meddler}}}"
    project.write(
        {"connections.yml": project.text("connections.yml") + late},
        mart=into("mart", f"select sum(score) from {SCORES}, {{{{ source('late', 'orders') }}}}"),
    )
    assert project.materialize(meddler, scores, second_meddler).success
    assert project.total() == 60


def test_rows_that_dagster_has_since_sent_elsewhere_are_not_read(project, instance):
    assert project.materialize(returning(TWO), instance=instance).success

    @dg.asset
    def scores():
        return pa.table({"score": [3]})

    said = failure(project.materialize(scores, instance=instance))
    assert "scores has been materialized since its rows were stored here" in said
    assert 'io_manager_key="pz_io"' in said


def test_a_result_that_another_machine_has_replaced_is_not_loaded(project, instance, monkeypatch):
    assert project.materialize(scores, instance=instance).success
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("PZ_WORK_DIR", str(project.root / "other"))
        project.orders(1).materialize(selection=["raw/orders", "features"], instance=instance)
    said = failure(project.materialize(scores, selection=["scores"], instance=instance))
    assert "features has been materialized since" in said


def test_two_loads_with_other_vars_each_give_their_own_rows(project, instance):
    project.configure(vars={"least": 0})
    project.write(features=READ_ORDERS + " where amount >= {{ var('least') }}", mart="select 1")
    few = load_definitions(project.root, key_prefix="few", vars={"least": 30})
    taker, given = taking(name="few/features")
    defs = dg.Definitions.merge(few, project.definitions(taker, key_prefix="all"))
    for selection in (["few/features"], ["all/features"], ["taker"]):
        assert materialize(defs, selection, instance=instance).success
    assert given[0]["amount"].to_pylist() == [30]


@pytest.mark.parametrize("step", ["pz_test", "pz_test_2"])
def test_the_launchpad_sets_both_parts_of_a_split_step(project, step):
    both = "select count(*), {{ var('least') }} from {{ ref('features') }} join "
    project.configure(vars={"least": 0}).write(
        features="select *, random() r from {{ source('raw', 'orders') }} "
        "where amount >= {{ var('least') }}",
        mart=into("mart", f"{both}{SCORES} using (r)"),
    )

    @dg.asset(io_manager_key="pz_io")
    def scores(features: pa.Table) -> pa.Table:
        return features

    config = {"ops": {step: {"config": {"vars": {"least": 20}, "fresh": True}}}}
    assert project.materialize(scores, run_config=config).success
    assert project.output("mart/*.csv") == [(2, 20)]


def test_declared_columns_convert_it_exactly(project):
    read = "{{ source('py', 'scores', columns: {'score': 'tinyint'}) }}"
    project.write(mart=into("mart", f"select typeof(score), * from {read}"))
    assert project.materialize(returning(pa.table({"x": [0], "score": [2.0]}))).success
    assert project.output("mart/*.csv") == [("TINYINT", 2)]
    assert "PZ0332" in failure(project.materialize(returning(pa.table({"score": [2.5]}))))


def test_a_redacted_column_stays_masked_beyond_it(project):
    @dg.asset(io_manager_key="pz_io")
    def scores(features: pa.Table) -> pa.Table:
        return features

    project.write(sidecar("features", columns=[{"name": "customer", "redact": True}]))
    project.write(mart=into("mart", f"from {SCORES}"))
    assert not any(
        "ann" in each["preview"] for each in materialized(project.materialize(scores)).values()
    )
    assert project.output("mart/*.csv", "min(customer)") == [("ann",)]


def test_it_stays_masked_in_another_project(project, tmp_path):
    @dg.asset(io_manager_key="pz_io")
    def scores(features: pa.Table) -> pa.Table:
        return features

    project.write(sidecar("features", columns=[{"name": "customer", "redact": True}]))
    project.write(mart="select 1")
    other = WithPython(tmp_path / "other").write(features="select 1", mart=f"from {SCORES}")
    both = dg.Definitions.merge(project.definitions(scores), other.definitions(key_prefix="b"))
    preview = materialized(materialize(both))["b/mart"]["preview"]
    assert ("customer" in preview, "ann" in preview) == (True, False)


def test_two_inputs_can_be_joined_and_one_asset_can_read_another(project):
    @dg.asset(io_manager_key="pz_io", key_prefix="ml")
    def joined(features: duckdb.DuckDBPyRelation, scores: duckdb.DuckDBPyRelation):
        return features.join(scores, "id").project("amount + score as score")

    project.write(mart=into("mart", "select sum(score) from {{ source('py', 'ml/joined') }}"))
    assert project.materialize(scores, joined).success
    assert project.total() == 180


def test_it_is_kept_for_each_project_that_reads_it_and_for_no_other(project, tmp_path):
    other, bystander = WithPython(tmp_path / "other"), WithPython(tmp_path / "bystander")
    unmerged = bystander.definitions(scores)
    both = dg.Definitions.merge(project.definitions(scores), other.definitions(key_prefix="b"))
    assert materialize(both).success
    assert (project.total(), other.total()) == (120, 120)
    assert "PZ0542" in failure(materialize(unmerged, ["mart"]))


def test_a_target_borrows_it_until_it_has_its_own(project, instance):
    project.configure(
        targets={"dev": {"connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}}
    )
    project.materialize(scores, instance=instance)
    project.run_with("mart", target="dev")
    assert project.output("dev/mart/*.csv") == [(120,)]
    assert materialize(project.definitions(returning(TWO), target="dev"), instance=instance).success
    assert project.materialize(scores, selection=["lake/mart"], instance=instance).success
    assert (project.output("dev/mart/*.csv"), project.total()) == ([(2,)], 120)


def test_a_sweep_leaves_its_latest_result(project):
    project.configure(store={"max_size": "1KB"})
    for score in range(3):
        project.materialize(returning(pa.table({"score": [score]})), selection=["scores"])
    project.run()
    assert (project.total(), len(project.stored("data"))) == (2, 4)


def test_a_store_that_cannot_be_written_fails_it(project):
    project.write({".pz/store": "in the way"})
    assert "PZ0540" in failure(project.materialize(returning(TWO), selection=["scores"]))


def test_a_gap_in_the_selection_gets_a_warning(project, instance):
    project.write(a_report=into("report", ref("mart")))
    project.materialize(returning(TWO))
    slow = returning(TWO, op_tags={"dagster/priority": "-1"})
    result = project.materialize(slow, selection=["scores", "a_report"], instance=instance)
    assert "does not wait for scores" in logged(instance, result)


def test_definitions_built_from_their_parts_have_it_too(project):
    shop = PzProject(project.root)

    @pz_assets(shop, io_manager_key="pz_io")
    def assets(context: dg.AssetExecutionContext, pz: PzResource, config: PzConfig):
        yield from pz.run(shop, context, config)

    resources = {"pz": PzResource(), **shop.io_managers()}
    assert materialize(dg.Definitions(assets=[assets, scores], resources=resources)).success
    assert project.total() == 120


def test_a_notebook_can_load_a_pipeline(project):
    project.run("+features")
    defs = load_definitions(project.root)
    assert defs.load_asset_value("features").num_rows == 3
    rows = defs.load_asset_value("features", python_type=duckdb.DuckDBPyRelation)
    assert rows.sum("amount").fetchall() == [(60,)]


def test_a_source_has_an_address_too(project):
    project.write(again="from {{ source('lake', 'mart') }}")
    shop = PzProject(project.root)
    assert shop.address("raw.orders") == str(project.root / "data/orders.csv")
    assert shop.address("src_lake__mart") == str(project.root / "out/mart/mart.csv")
    with pytest.raises(pz_core.ProjectError, match="take scores as an input"):
        shop.address("py.scores")


BROKEN = {
    "no store": (settings(store="off"), SCORES, "PZ0546"),
    "no key": ({}, "{{ source('py', 'a$b') }}", "PZ0301"),
    "window": ({}, "{{ source('py', 'a', window_column: 'day') }}", "PZ0301"),
    "mirror": ({}, "{{ source('py', 'a', sync: {'mode': 'mirror'}) }}", "PZ0301"),
    "watermark": ({}, SCORES + " where id > {{ watermark('py', 'scores') }}", "PZ0224"),
}


@pytest.mark.parametrize(("files", "read", "code"), BROKEN.values(), ids=list(BROKEN))
def test_a_wrong_source_is_refused_at_its_line(project, files, read, code):
    project.write(files, mart=f"select *\nfrom {read}")
    assert place(project.problem()) == (code, "pipelines/mart.sql", 2)
