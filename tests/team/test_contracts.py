"""Column types, the checks that span tables or stand on sources, and `pz validate`."""

import dagster as dg
import pytest
import yaml

from pz_dagster import load_definitions
from support.dagster_runs import materialize
from support.projects import CONNECTIONS, READ_ORDERS, into, place, ref, settings, sidecar


def with_entities(**entities):
    connections = yaml.safe_load(CONNECTIONS)
    connections["raw"]["entities"] = entities
    return {"connections.yml": yaml.safe_dump(connections)}


def typed(pipeline, **types):
    return sidecar(pipeline, columns=[{"name": name, "type": t} for name, t in types.items()])


def test_a_broken_contract_fails_validate_and_holds_back_the_sinks_of_a_stored_result(make):
    query = f"select id, amount::decimal(7,1) as amount from ({READ_ORDERS})"
    notes = [{"name": "ID", "type": "int8"}, {"name": "amount", "type": "decimal"}]
    notes.append({"name": "amuont", "description": "Misspelt."})
    project = make(
        settings(store="on") | sidecar("a", columns=notes), a=query, b=into("t", ref("a"))
    )
    [warning] = project.run(["a"])["a"].warnings
    assert (place(warning), warning.hint) == (
        ("PZ0405", "pipelines/configs/a.yml", 7),
        "did you mean 'amount'?",
    )
    assert "warning PZ0405" in project.pz("validate").stderr
    outcome = project.write(typed("a", id="integer", lacking="date")).attempt()
    assert place(outcome.error) == ("PZ0404", "pipelines/configs/a.yml", 4)
    assert outcome.error.message.splitlines() == [
        "'id' is BIGINT in a, but must be integer",
        "a has no column 'lacking', which its contract promises",
    ]
    assert (outcome.having("skipped"), project.files()) == ({"b", "lake.t"}, [])
    validated = project.pz("validate")
    assert (validated.exit_code, validated.stderr.count("error PZ0404")) == (2, 2)


def test_a_load_with_no_rows_breaks_a_contract_only_where_its_types_would_be_written(make):
    files = {"data/orders.csv": "id\n"} | typed("a", id="bigint") | typed("b", id="bigint")
    project = make(files, a=into("t", READ_ORDERS, strategy="append"), b=into("u", READ_ORDERS))
    outcome = project.attempt()
    assert (outcome.having("failed"), outcome.error.hint[-21:]) == ({"b"}, "declare its `columns`")


def test_relationships_and_expressions_count_their_violations(make):
    checks = [
        {"relationships": {"column": "customer", "to": "ref('people')", "field": "name"}},
        {"relationships": {"column": ["id", "customer"], "to": "source('raw', 'orders')"}},
        {"relationships": {"column": "boss {{", "to": "ref('a')", "field": "id"}},
        {"relationships": {"column": "code", "to": "ref('a')", "field": "id"}},
        {"expression": "id < {{ var('n') }} or customer = 'bob' -- but not 3"},
        {"expression": {"name": "known", "sql": "customer <> ''"}},
    ]
    rows = "(1, 'ann', 2, '1'), (2, 'ann', 9, '1.4'), (3, 'cyd', null, 'x'), (4, null, 9, '01')"
    project = make(
        settings(vars={"n": 3})
        | sidecar("a", checks=checks)
        | sidecar("people", materialization="ephemeral"),
        a=f'{{% raw %}}from (values {rows}) t(id, customer, "boss {{{{", code){{% endraw %}}',
        people="from (values ('ann'), ('ann'), (null)) t(name)",
    )
    outcome = project.attempt()
    assert {name: node.rows for name, node in outcome.items() if node.kind == "Check"} == {
        "check_a_relationships_customer": 1,
        "check_a_relationships_id_customer": 2,
        "check_a_relationships_boss___": 2,
        "check_a_expression_id_var_n_or_customer_bob_but_not_3": 1,
        "check_a_relationships_code": 3,
        "check_a_known": 0,
    }


def test_an_expression_that_reads_the_clock_is_never_reused(make):
    checks = [{"expression": "now() > date '2020-01-01'"}, {"expression": "n > 0"}]
    project = make(settings(store="on") | sidecar("a", checks=checks), a="select 1 as n")
    project.run()
    reused = {name: node.reused for name, node in project.run().items() if node.kind == "Check"}
    assert reused == {
        "check_a_expression_now_date_2020_01_01": False,
        "check_a_expression_n_0": True,
    }


def test_each_mistake_in_the_new_keys_is_reported_at_its_line(make):
    several = """\
        pipelines:
          - name: a
            columns: [{name: id, type: bigintt}]
          - name: b
            checks:
              - relationships: {column: id, to: "ref('nope')"}
              - relationships: {column: id, to: a}
              - relationships: {column: [x, y], to: "ref('a')", field: z}
              - expression: id >
          - pipeline: b
          - name: missing
          - {name: e, materialization: ephemeral, columns: [{name: id, type: int}]}
          - {name: a, columns: [{name: x, type: int not null}, {name: y, type: varchar(3)}]}
    """
    files = {"pipelines/configs/all.yml": several, "pipelines/configs/z.yml": "pipelines:\ntags: x"}
    problems = make(files, a="select 1", b="select 1", e="select 1").problems()
    assert [(each.code, each.line) for each in problems] == [
        ("PZ0101", 3),
        ("PZ0201", 6),
        ("PZ0113", 7),
        ("PZ0113", 8),
        ("PZ0401", 9),
        ("PZ0112", 10),
        ("PZ0111", 11),
        ("PZ0205", 12),
        ("PZ0101", 13),
        ("PZ0101", 13),
        ("PZ0101", 2),
    ]


def test_a_sources_checks_are_asset_checks_and_can_block_its_readers(make):
    checks = [
        {"unique": {"columns": ["customer"], "blocking": True}},
        {"relationships": {"column": "id", "to": "source('raw', 'days')"}},
    ]
    fresh = [{"freshness": {"column": "day", "max_age": "1d", "severity": "warn"}}]
    entities = with_entities(
        orders={"checks": checks}, days={"checks": fresh}, typo={"checks": fresh}
    )
    project = make(
        entities | {"data/days.csv": "id,day\n1,2020-01-01\n2,\n3,\n"}, a=into("t", READ_ORDERS)
    )
    [warning] = project.compile().warnings
    assert warning.message == "these checks never run, since nothing reads raw.typo"
    result = materialize(load_definitions(project.root))
    found = {(e.asset_key, e.check_name): e.passed for e in result.get_asset_check_evaluations()}
    assert found == {
        (dg.AssetKey(["raw", "orders"]), "unique_customer"): False,
        (dg.AssetKey(["raw", "orders"]), "relationships_id"): True,
        (dg.AssetKey(["raw", "days"]), "freshness_day"): False,
    }
    assert (result.success, project.files()) == (False, [])


def test_a_check_on_an_incremental_source_sees_every_row_or_says_that_it_does_not(make):
    fresh = {"freshness": {"column": "day", "max_age": "36500d"}}
    synced = {"path": "log.csv", "sync": {"mode": "incremental", "cursor": "day"}}
    entities = {
        "log": {"checks": [fresh]},
        "whole": {"read": {"path": "log.csv"}, "checks": [{"not_null": ["day"]}]},
        "synced": {"read": synced, "checks": [{"not_null": ["day"]}]},
    }
    query = "from {{ source('raw', 'NAME') }} where day > {{ watermark('raw', 'NAME') }}"
    appends = {"strategy": "append", "duplicates": "accept"}
    project = make(
        with_entities(**entities)
        | {"data/log.csv": "id,day\n1,2026-01-01\n"}
        | sidecar("d", checks=[{"relationships": {"column": "id", "to": "ref('a')"}}]),
        a=into("a", query.replace("NAME", "log"), **appends),
        b=into("b", query.replace("NAME", "whole"), **appends),
        c=into("c", "from {{ source('raw', 'synced') }}", **appends),
        d=into("d", "select 1 as id"),
    )
    assert sorted(each.message.partition(", so")[0] for each in project.compile().warnings) == [
        "not_null_day on src_raw__synced sees only the rows of one load",
        "relationships_id on d sees only the rows of one load of a",
    ]
    project.run()
    again = project.write({"data/log.csv": "id,day\n1,2026-01-01\n2,\n"}).attempt()
    assert again.having("failed") == {
        "check_src_raw__whole_not_null_day",
        "check_d_relationships_id",
    }
    assert (again["src_raw__log"].rows, again["lake.b"].rows) == (0, 0)


@pytest.mark.parametrize("store", ["off", "on"])
def test_a_check_on_a_windowed_source_blocks_only_its_own_window(make, store):
    days = {"read": {"window_column": "day"}, "checks": [{"expression": "n > 0", "blocking": True}]}
    project = make(
        settings(store=store)
        | with_entities(days=days)
        | {"data/days.csv": "day,n\n2026-01-01,1\n2026-01-02,-1\n"}
        | sidecar("a", partitions={"every": "day", "start": "2026-01-01"}),
        a=into("t", "from {{ source('raw', 'days') }}", window_column="day"),
    )
    assert project.attempt(partition="2026-01-01..2026-01-02").error.code == "PZ0510"
    assert project.output("t/**/*.csv", "n") == [(1,)]
    days["checks"] = [{"row_count": {"min": 1}}]
    outcome = project.write(with_entities(days=days)).attempt(partition="2026-01-01..2026-01-03")
    assert outcome["check_src_raw__days_row_count"].rows == 1


def test_validate_binds_a_read_back_as_the_next_write_will_leave_it(make):
    project = make(
        {"connections.yml": CONNECTIONS + "db: {connector: duckdb, path: x.duckdb}"}
        | typed("from_csv", id="bigint"),
        history=into("h", "select 1 as id", "db", strategy="scd2", keys=["id"]),
        current="select id from {{ source('db', 'h') }} where valid_to is null",
        csv=into("t", "select 1::int as id, 2 as old"),
        from_csv="select id, old from {{ source('lake', 't') }}",
    )
    unsure = project.pz("validate")
    assert (unsure.exit_code, "warning PZ0404" in unsure.stderr) == (0, True)
    project.run()
    assert project.pz("validate", "--strict").stderr.count("PZ04") == 0
    assert '"old" not found' in project.write(csv=into("t", "select 1 as id")).pz("validate").stderr


def test_a_broken_connection_of_an_incremental_source_is_reported(make):
    query = "from {{ source('raw', 'log') }} where id > {{ watermark('raw', 'log') }}"
    project = make(with_entities(log={"checks": ["nope"]}), a=into("t", query, strategy="append"))
    assert project.problem().code == "PZ0113"


@pytest.mark.parametrize(
    ("keys", "origin"), [({"store": "on"}, "stored"), ({"on_source_drift": "warn"}, "accepted")]
)
def test_validate_binds_against_a_known_shape_and_counts_what_it_cannot(
    make, monkeypatch, keys, origin
):
    project = make(
        settings(**keys) | {"connections.yml": CONNECTIONS.replace("data", '"${DATA}"')},
        a=into("t", "select amount from {{ source('raw', 'orders') }}"),
        b=into("u", "select 1"),
    )
    assert project.pz("validate").stdout.splitlines()[-1] == "3 nodes could not be bound"
    strict = project.pz("validate", "--strict")
    assert (strict.exit_code, "error PZ0403: 3 nodes" in strict.stderr) == (2, True)
    assert "error PZ0103" in project.pz("validate", "--connect").stderr
    with monkeypatch.context() as patch:
        patch.setenv("DATA", "data")
        project.run()
    strict = project.pz("validate", "--strict")
    assert strict.stdout.splitlines()[-1] == "0 nodes could not be bound"
    assert f"its {origin} shape served" in strict.stderr
    assert (
        "PZ0402"
        in project.write(a="select nope from {{ source('raw', 'orders') }}").pz("validate").stderr
    )


def test_validate_finds_what_a_file_sink_would_refuse_and_writes_nothing(make):
    project = make(
        {"out/blocked": "a file"},
        blocked=into("blocked", "select 1 as id"),
        parted=into("parted", "select 1 as id", partition_by=["day"]),
        fine=into("fine", "select [1] as list, 1 as id", format="xlsx"),
    )
    assert project.pz("validate").exit_code == 0
    errors = project.pz("validate", "--connect").stderr
    assert ("is no folder" in errors, "names 'day'" in errors, "2 errors" in errors) == (True,) * 3
    assert project.files() == ["out/blocked"]
