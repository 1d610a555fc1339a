"""One entity under several names."""

from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import duckdb
import pytest

import pz_core
from pz_dagster import load_definitions
from support.dagster_runs import materialize, parents
from support.increments import ALL_CONNECTIONS
from support.projects import READ_ORDERS, into, place, settings, sidecar

SERVER = "host: 127.0.0.1, database: erp, password: '${NOT_SET}'"
CONNECTIONS = ALL_CONNECTIONS + (
    "duck2: {connector: duckdb, path: ./data/../out/d.duckdb}\n"
    "here: {connector: localfiles, root: .}\n"
    "linked: {connector: localfiles, root: link}\n"
    "delta: {connector: deltalake, root: out}\n"
    f"pg: {{connector: postgres, user: ann, {SERVER}}}\n"
    f"pg2: {{connector: postgres, user: ann, {SERVER.replace('127.0.0.1', 'localhost')}}}\n"
    f"bobs: {{connector: postgres, user: bob, {SERVER}}}\n"
    f"my: {{connector: mysql, {SERVER}}}\n"
    "s3: {connector: s3, root: bucket/a}\n"
    "s3top: {connector: s3, root: bucket}\n"
)
SLOW_ORDERS = f"{READ_ORDERS} where (select count(*) from range(20000000) t(i) where i % 7 = 9) = 0"


@pytest.fixture
def project(make):
    project = make({"connections.yml": CONNECTIONS})
    (project.root / "out").mkdir()
    (project.root / "link").symlink_to("out")
    return project


def writing(connection, entity, query=READ_ORDERS, **options):
    return into(entity, query, connection, **{"strategy": "replace"} | options)


@pytest.mark.parametrize(
    ("sink", "source"),
    [
        (("duck", "orders"), "'duck', 'main.orders'"),
        (("duck", "main.Orders"), "'duck2', 'orders'"),
        (("lite", "orders"), "'lite', 'main.ORDERS'"),
        (("lake", "t"), "'here', 'x', path: 'out/**/*.csv'"),
        (("lake", "t"), "'linked', 'x', path: 't/t.csv'"),
        (("delta", "t"), "'delta', 'x', path: './t'"),
    ],
)
def test_a_read_under_another_name_waits_for_the_write(project, sink, source):
    project.write(z=writing(*sink, SLOW_ORDERS), a=f"from {{{{ source({source}) }}}}")
    assert project.pz("validate").exit_code == 0
    assert project.run()["a"].rows == 3
    assert project.write({"data/orders.csv": "id,customer,amount\n9,x,1\n"}).run()["a"].rows == 1


@pytest.mark.parametrize(
    ("path", "is_ordered"),
    [
        ("t/customer=ann/*.csv", True),
        ("t/*/t.csv", True),
        ("t/*.csv", False),
        ("t/*/*.parquet", False),
        ("t2/**/*.csv", False),
    ],
)
def test_a_glob_waits_only_for_files_that_it_can_match(project, path, is_ordered):
    project.write(
        z=into("t", "select nope", partition_by="customer"),
        a=f"from {{{{ source('lake', 'x', path: '{path}') }}}}",
    )
    assert (project.attempt()["src_lake__x"].held_by == "z") == is_ordered


def test_a_pipeline_that_reads_its_destination_by_another_name_sees_the_old_rows(project):
    project.write(a=writing("duck", "t", "select 1 as n")).run()
    project.write(a=writing("duck", "t", "select n + 1 as n from {{ source('duck', 'main.t') }}"))
    project.run()
    assert project.rows("a") == [(3,)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (writing("duck", "orders"), writing("duck", "main.orders")),
        (writing("duck", "orders"), writing("duck2", "ORDERS", strategy="append")),
        (writing("lite", "orders"), writing("lite", "main.orders")),
        (writing("pg", "orders"), writing("pg2", "public.orders")),
        (writing("my", "orders"), writing("my", "erp.orders")),
        (writing("delta", "t"), writing("delta", "u", path="t")),
        (writing("lake", "t"), writing("linked", "t", format="csv", partition_by="id")),
        (writing("s3", "t"), writing("s3top", "t", path="a")),
        (
            writing("pg", "é" * 31 + "é1", strategy="append"),
            writing("pg", "é" * 31 + "é2", strategy="append"),
        ),
    ],
)
def test_two_sinks_that_would_lose_a_write_are_refused(project, first, second):
    problem = project.write(a=first, b=second).problem()
    assert place(problem) == ("PZ0206", "pipelines/b.sql", 1)
    assert "pipelines/a.sql:1" in problem.message


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (writing("pg", "orders"), writing("pg", "Orders")),
        (writing("pg", "orders"), writing("pg", "old.orders")),
        (writing("lake", "t"), writing("linked", "t", format="json")),
    ],
)
def test_entities_that_differ_are_left_apart(project, first, second):
    assert project.write(a=first, b=second).compile().warnings == ()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (writing("pg", "orders"), writing("bobs", "orders")),
        (writing("my", "orders"), writing("my", "Orders")),
    ],
)
def test_entities_that_only_the_server_can_tell_apart_are_warned_of(project, first, second):
    [warning] = project.write(a=first, b=second).compile().warnings
    assert (warning.code, "may be one" in warning.message) == ("PZ0206", True)


def test_steps_that_dagster_cannot_be_told_to_order_are_warned_of(project):
    @dg.asset
    def fetch():
        pass

    above = "raw: {connector: localfiles, root: data, entities: {orders: {deps: [fetch]}}}"
    project.write(
        {"connections.yml": CONNECTIONS.replace("raw: {connector: localfiles, root: data}", above)},
        z=writing("duck", "orders"),
        a="from {{ source('duck', 'main.orders') }}",
    ).run()
    defs = dg.Definitions.merge(
        load_definitions(project.root, steps="flow"), dg.Definitions([fetch])
    )
    with dg.DagsterInstance.ephemeral() as instance:
        logs = instance.all_logs(materialize(defs, instance=instance).run_id)
    assert any("deps: [duck/orders]" in each.user_message for each in logs)


def test_two_merges_into_one_table_take_turns_by_name(project):
    slow = f"select id, 'first' as note from ({SLOW_ORDERS})"
    project.write(
        a=writing("duck", "t", "select 1 as id, 'second' as note", strategy="merge", keys="id"),
        b=writing("duck", "main.t", slow, strategy="merge", keys="id"),
        c="from {{ source('duck2', 't') }} order by id",
    ).run()
    assert project.rows("c") == [(1, "second"), (2, "first"), (3, "first")]


def test_a_run_waits_for_one_that_writes_its_entity_under_another_name(project):
    project.write(
        a=writing("duck", "t", strategy="append"), b=writing("duck2", "main.t", strategy="append")
    )
    graph = project.compile()
    # While this holds the file, whichever run comes first stays in its write.
    with duckdb.connect(project.root / "out/d.duckdb") as holder, ThreadPoolExecutor() as pool:

        def finish(name):
            for event in pz_core.run(graph, name):
                if isinstance(event, pz_core.NodeWaiting):
                    holder.close()
                    waited.append(event.name)
            return event.status

        waited = []
        assert list(pool.map(finish, "ab")) == ["success", "success"]
    assert len(waited) == 1
    assert project.write(c="from {{ source('duck', 't') }}").run("+c")["c"].rows == 6


def test_dagster_orders_the_steps_and_keeps_keys_and_step_names(project):
    project.write(z=writing("duck", "orders"), a="from {{ source('duck', 'main.orders') }}")
    defs = load_definitions(project.root, steps="flow")
    assert parents(defs)["duck/main.orders"] == {"duck/orders"}
    assert {each.op.name for each in defs.assets} == {"pz_test__a", "pz_test__z"}
    assert materialize(defs).success


def test_a_monthly_flow_may_read_a_daily_one_under_another_name(project):
    monthly = "from {{ source('lake', 'days', path: 'd/*.csv', window_column: 'day') }}"
    project.write(
        sidecar("d", partitions={"every": "day", "start": "2026-01-01"})
        | sidecar("m", partitions={"every": "month", "start": "2026-01-01"})
        | settings(sensors=[{"name": "s", "select": "source:raw.*"}]),
        d=into(
            "d",
            f"select {{{{ partition_start.date }}}} as day from ({READ_ORDERS})",
            window_column="day",
        ),
        m=monthly,
    )
    assert project.run(partition="2026-01")["m"].rows == 31 * 3
    assert len(load_definitions(project.root).sensors) == 1
