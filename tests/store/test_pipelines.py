"""A pipeline or a check is run again when anything that it depends on has changed."""

import json

import pytest

import pz_core
from support.increments import NEW_EVENTS, appending
from support.projects import READ_ORDERS, Outcome, into, ref, sidecar
from support.stores import LARGE, ORDERS, SOURCE, ran

TOTAL = "select sum(amount) as total from {{ ref('a') }}"


def test_with_the_store_off_nothing_is_kept(make):
    project = make(a=into("t", READ_ORDERS))
    project.run()
    assert ran(project.run()) == {SOURCE, "a", "lake.t"}
    assert not (project.root / ".pz/store").exists()


def test_a_second_run_reuses_everything_and_says_so_everywhere(storing):
    storing.write(sidecar("a", checks=[{"unique": "id"}]), a=READ_ORDERS, b=into("t", TOTAL))
    first, second = storing.run(), storing.run()
    assert (ran(first), ran(second)) == (set(first), set())
    for name, node in first.items():
        kept = ("rows", "columns", "destination", "data_version")
        assert [getattr(second[name], key) for key in kept] == [getattr(node, key) for key in kept]
    results = json.loads(storing.text(f".pz/runs/{second.run_id}/run_results.json"))
    assert {(node["status"], node["reused"]) for node in results["nodes"]} == {("success", True)}
    assert "ok a 3 rows reused" in storing.pz("run").output
    events = map(json.loads, storing.pz("run", "--log-format", "json").stdout.splitlines())
    assert {event["reused"] for event in events if event["event"] == "node_finished"} == {True}
    assert ran(storing.run(fresh=True)) == set(first)
    assert ran(storing.run()) == set()


CHANGES = {
    "sql": {"pipelines/a.sql": f"select amount * 2 as amount from {ORDERS}"},
    "macro": {"macros/m.sql": "{% macro factor() %}2{% endmacro %}"},
    "ephemeral": {"pipelines/e.sql": "select 2 as n"},
    "var": {"project.yml": "name: test\nversion: 1\nstore: on\nenv: [N]\nvars: {v: 2}"},
    "env": {".env": "N=2"},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_change_runs_its_node_and_what_follows_and_nothing_else(storing, change):
    factors = "{{ factor() }} * {{ var('v') }} * {{ env('N') }} * (from {{ ref('e') }})"
    storing.configure(vars={"v": 1}, env=["N"]).write(
        {"macros/m.sql": "{% macro factor() %}1{% endmacro %}", ".env": "N=1"}
        | sidecar("e", materialization="ephemeral"),
        e="select 1 as n",
        a=f"select amount * {factors} as amount from {ORDERS}",
        b=into("t", TOTAL),
        other=into("u", READ_ORDERS),
    )
    before = {name: storing.text(name) for name in change}
    storing.run()
    plan = storing.write(change).plan()
    assert "SQL changed" in plan["a"][1]
    assert {name for name, (action, _) in plan.items() if action != "reuse"} == {"a", "b", "lake.t"}
    assert (ran(storing.run()), storing.output("t/*.csv")) == ({"a", "b", "lake.t"}, [(120,)])
    assert (ran(storing.write(before).run()), storing.output("t/*.csv")) == ({"lake.t"}, [(60,)])
    assert storing.query("from b") == [(60,)]


def test_only_a_setting_that_can_change_a_result_runs_it_again(storing):
    storing.write(a=READ_ORDERS).run()
    harmless = {"threads": 2, "duckdb": {"memory_limit": "1GB"}}
    assert ran(storing.configure(engine=harmless).write(sidecar("a", tags=["x"])).run()) == set()
    assert ran(storing.configure(engine={"duckdb": {"threads": 1}}).run()) == {"a"}


UNSTEADY = [
    "select now()",
    "select random()",
    "select uuid()",
    "select current_date",
    "select localtimestamp",
    "select current_timestamp.strftime('%f')",
    "select current_date.year().abs()",
    "select timetz '12:00:00+00' at time zone 'America/New_York'",
    "select d at time zone 'America/New_York' from {{ ref('noon') }}",
    "select list_aggregate([1, 2], 'reservoir_quantile', 0.5)",
    "from (with duckdb_views as (select 1) from duckdb_views), (select count(*) from duckdb_views)",
    'select "NOW"()',
    "select ago(interval 1 day)",
    "select age(timestamp '2020-01-01')",
    "select (timestamp '2020-01-01').age()",
    "select [random() for x in [1]]",
    "select current_setting('threads')",
    "select getvariable('x')",
    "select '{{ run_id }}'",
    "select '{{ run_started_at }}' || random()",
    "select 1 where exists (select today())",
    "from read_csv('data/orders.csv')",
    "from 'data/orders.csv'",
    'from "data/orders.csv"',
    "from glob('data/*')",
    "from query('select random()')",
    "from range((select (random() * 2)::int))",
    "select count(*) from duckdb_tables",
    "select count(*) from information_schema.tables",
    f"from {ORDERS} using sample 2",
    f"from {ORDERS} tablesample 50%",
    f"pivot {ORDERS} on customer using sum(amount)",
]
STEADY = [
    "select 'now()' as \"random()\" -- uuid()",
    f"select year(d), date_trunc('month', d) + interval 1 day, age(d, d), strftime(d, '%Y') "
    f"from {ORDERS}, (select timestamptz '2020-01-01' as d)",
    f"with recursive t as (select 1 as n union all select n + 1 from t where n < 3) "
    f"from t, {ORDERS}",
    f"select split_part(customer, 'n', 1), nullif(id, 1), row_number() over (order by id) "
    f"from {ORDERS}",
    "with pg_users as (select timestamptz '2020-01-01' at time zone 'Asia/Tokyo') from pg_users",
    "select unnest([1, 2]), if(range > 9, error('no'), 1) from range(3)",
    f"pivot {ORDERS} on customer in ('ann') using sum(amount)",
]


def test_sql_that_is_not_provably_steady_runs_each_time_with_its_descendants(storing):
    storing.write(**{f"u{number}": sql for number, sql in enumerate(UNSTEADY)})
    storing.write(noon="select timetz '12:00:00+00' as d")
    storing.write(**{f"s{number}": sql for number, sql in enumerate(STEADY)}, child=ref("u0")).run()
    assert ran(storing.run()) == {f"u{number}" for number in range(len(UNSTEADY))} | {"child"}
    assert "it calls now()" in storing.plan()["u0"][1]


@pytest.mark.parametrize("materialization", ["table", "view"])
@pytest.mark.parametrize("value", ["uuid()", "'{{ run_id }}'"])
def test_an_unsteady_pipeline_stands_in_while_it_is_not_selected(storing, value, materialization):
    storing.write(
        sidecar("a", materialization=materialization),
        a=f"select {value} as v, sum(amount) as total from {ORDERS}",
        b=into("b", ref("a")),
        c=into("c", ref("a")),
    ).run(["a", "lake.b"])
    outcome = storing.run(["lake.c"])
    assert (ran(outcome), storing.output("c/*.csv")) == ({"c", "lake.c"}, storing.output("b/*.csv"))
    assert "ago" in outcome["a"].notices[0]
    assert ran(storing.orders(1).run([SOURCE, "lake.c"])) == {SOURCE, "a", "c", "lake.c"}


def test_what_follows_an_incremental_read_is_never_reused(storing):
    storing.write({"data/events.csv": "id\n1\n"} | sidecar("new", checks=[{"unique": "id"}]))
    storing.write(new=NEW_EVENTS, log=appending("log", ref("new"))).run()
    for select in (None, ["lake.log"]):
        outcome = storing.run(select)
        assert (ran(outcome), outcome["lake.log"].rows) == (set(outcome), 0)
    storing.write({"data/events.csv": "id\n1\n2\n"}).run(["lake.log"])
    assert storing.output("log/*.csv") == [(1,), (2,)]
    result = storing.pz("query", "from new")
    assert (result.stdout.split(), "last incremental load" in result.stderr) == (["id", "2"], True)


def test_a_staged_name_with_no_ref_is_refused_since_it_would_work_only_while_it_is_built(storing):
    by_alias = "select staging.a from (select id as a from {{ ref('b') }}) as staging"
    storing.write(a=READ_ORDERS, b=ref("a"), c=by_alias).run()
    storing.write(c="from {{ ref('b') }}\njoin staging.A using (id)")
    with pytest.raises(pz_core.ProjectError) as caught:
        storing.compile()
    assert [(each.code, each.line) for each in caught.value.problems] == [("PZ0201", 2)]
    assert storing.configure("off").run()["c"].rows == 3


def test_a_secret_in_the_name_of_a_field_is_not_in_the_records(storing, monkeypatch):
    monkeypatch.setenv("SALT", "first-secret")
    fields = f"select id, customer = '{{{{ env('SALT') }}}}' from {ORDERS}"
    storing.configure(env=["SALT"]).write(a=f"select t from ({fields}) as t", b=ref("a")).run()
    assert not any(b"first-secret" in file.read_bytes() for file in storing.stored("index"))
    assert storing.query("select count(*) from b") == [(3,)]


class TestChecks:
    def test_a_failed_one_fails_again_shows_its_rows_and_holds_its_readers_back(self, storing):
        gate = {"unique": "customer", "blocking": True}
        storing.write(sidecar("a", checks=[gate]), a=READ_ORDERS, b=into("t", ref("a")))
        first, second = storing.attempt(), storing.attempt(["lake.t"])
        check = second["check_a_unique_customer"]
        assert (check.status, check.reused, second.error) == ("failed", True, first.error)
        assert check.sample.rows == (("ann", "2"),)
        assert (second.having("skipped"), storing.files()) == ({"b", "lake.t"}, [])

    def test_a_gate_that_is_new_holds_back_a_stored_result(self, storing):
        storing.write(a=READ_ORDERS, b=into("t", ref("a"))).run()
        storing.write(sidecar("a", checks=[{"unique": "customer", "blocking": True}]))
        assert storing.attempt(["lake.t"]).having("skipped") == {"b", "lake.t"}

    def test_its_severity_is_that_of_now(self, storing):
        storing.write(sidecar("a", checks=[{"unique": "customer"}]), a=READ_ORDERS).attempt()
        storing.write(sidecar("a", checks=[{"unique": "customer", "severity": "warn"}]))
        assert [each.code for each in storing.run()["check_a_unique_customer"].warnings] == [
            "PZ0510"
        ]

    def test_those_that_look_at_the_clock_always_run(self, storing):
        checks = [
            {"freshness": {"column": "d", "max_age": "99999d"}, "blocking": True},
            {"custom_sql": {"name": "late", "sql": "from {{ this }} where d > now()"}},
            {"custom_sql": {"name": "sane", "sql": "from {{ this }}, {{ ref('b') }} where n < 0"}},
        ]
        storing.write(sidecar("a", checks=checks), a="select date '2020-01-01' as d")
        storing.write(b="select 1 as n", c=ref("a")).run()
        assert ran(storing.run()) == {"check_a_freshness_d", "check_a_late"}
        assert ran(storing.run(["c"])) == {"check_a_freshness_d"}
        assert storing.write(b="select -1 as n").attempt().having("failed") == {"check_a_sane"}


def test_a_view_stays_a_view_of_the_rows_that_it_was_made_over(storing):
    views = sidecar("v", materialization="view") | sidecar("w", materialization="view")
    storing.write(views, a=READ_ORDERS, v=f"{ref('a')} where amount > 10", w=ref("v")).run()
    assert len(storing.stored("data")) == 2
    assert ran(storing.write(b=into("t", ref("w"))).run()) == {"b", "lake.t"}
    assert storing.output("t/*.csv", "id") == [(2,), (3,)]
    storing.orders(99).run([SOURCE, "a"])
    assert storing.query("select (select count(*) from w), count(*) from a") == [(2, 1)]


@pytest.mark.parametrize("rows", [LARGE, f"{LARGE} limit 5"], ids=["large", "small"])
def test_a_stored_result_has_its_row_ids(storing, rows):
    storing.write(a=f"from ({rows}) order by id desc").run()
    storing.write(b="select max(id + rowid), min(id + rowid) from {{ ref('a') }}").run()
    [(most, least)] = storing.query("from b")
    assert most == least


def test_a_large_result_is_written_once(storing):
    outcome = storing.write(a=LARGE, b=f"{ref('a')} where id > 0").run()
    staging = storing.root / ".pz/runs" / outcome.run_id / "staging.duckdb"
    sizes = [file.stat().st_size for file in storing.stored("data")]
    assert (len(sizes), min(sizes) > 10 * staging.stat().st_size) == (2, True)


def test_results_are_stored_whole_while_a_duckdb_sink_has_its_transaction_open(storing):
    connections = storing.text("connections.yml") + "duck: {connector: duckdb, path: d.duckdb}"
    lists = {
        f"p{n}": into(f"t{n}", f"select [{n}] as v", "duck", strategy="replace") for n in range(24)
    }
    storing.write({"connections.yml": connections}, **lists).run()
    again = storing.run()
    assert not any(node.warnings for node in again.values())
    assert ran(again) == {f"duck.t{n}" for n in range(24)}


def test_a_preview_of_a_reused_pipeline_masks_what_is_redacted_by_now(storing):
    storing.write(a=READ_ORDERS).run()
    storing.write(sidecar("a", columns=[{"name": "customer", "redact": True}]))
    outcome = Outcome(pz_core.run(storing.compile(), ["a"], preview_rows=1))
    assert (ran(outcome), outcome["a"].sample.rows) == (set(), (("1", "***", "10"),))


def test_no_secret_is_in_the_store_and_a_new_one_makes_a_new_result(storing, monkeypatch):
    monkeypatch.setenv("SALT", "first-secret")
    storing.configure(env=["SALT"]).write(a="select md5('{{ env('SALT') }}') as h").run()
    assert (ran(storing.run()), b"first-secret" in storing.artifacts()) == (set(), False)
    monkeypatch.setenv("SALT", "other-secret")
    assert ran(storing.run()) == {"a"}
