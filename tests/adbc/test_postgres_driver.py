"""The Postgres driver on a real server, beyond what the contract asks."""

import socket
from contextlib import closing

import pytest

import pz_core
from support.adbc import Disguise, get_each, put_each
from support.increments import appending
from support.manual import files_in
from support.mirrors import fetched, loaded_in_full, mirror_of
from support.places import Trial
from support.processes import wait_until
from support.projects import REPO, Project
from support.servers.databases import PASSWORD

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("adbc")]

# Each as the server takes it, and as DuckDB then prints it.
AWKWARD = {
    "98765432109876543.21::numeric(22,2)": "98765432109876543.21",
    "1.5::numeric": "1.500000000",
    "'infinity'::date": "infinity",
    "'-infinity'::timestamptz": "-infinity",
    "12.34::money": "12.34",
    "4000000000::oid": "4000000000",
    "'1.2.3.4'::inet": "1.2.3.4",
    "'ok'::mood": "ok",
    "'ab'::char(3)": "ab ",
    "'3000000 hours'::interval": "3000000:00:00",
    "array[1.5, null]::numeric(3,1)[]": "[1.5, NULL]",
    "'\\x00ff'::bytea": "\\x00\\xFF",
    "'{\"a\": 1}'::jsonb": '{"a": 1}',
}


@pytest.fixture
def trial(adbc_place, tmp_path):
    return Trial(tmp_path / "project", adbc_place)


def test_what_the_driver_would_garble_is_read_and_written_exactly(trial):
    listed = ", ".join(f"{value} as v{number}" for number, value in enumerate(AWKWARD))
    trial.place.sql(
        "create type mood as enum ('ok')",
        f"create table t as select {listed}",
        "create table copy (like t)",
    )
    found = get_each(
        trial,
        table=f"from {trial.source()}",
        query=f"from {trial.source('q', query='select * from t')}",
        cases=f"""from {trial.source("c", query='select 1 as a, 2 as "A"')}""",
        square=f"from {trial.source('s', query='select array[[1, 2], [3, 4]] as v')}",
    )
    assert found["table"] == found["query"] == [tuple(AWKWARD.values())]
    assert (found["cases"], found["square"].code) == ([("1", "2")], "PZ0332")
    trial.put(f"from {trial.source()}", entity="copy")
    assert trial.place.sql("select row(copy.*) = row(t.*) from copy, t") == [(True,)]


def test_a_value_fits_its_column_or_is_refused_and_a_replace_keeps_to_its_table(trial):
    columns = {
        "wide": ("bigint", "7::int", None),
        "whole": ("int", "1.5::float", "PZ0332"),
        "zoned": ("timestamptz", "timestamp '2026-01-01 10:00:00'", None),
        "coarse": ("timestamp(0)", "timestamp '2026-01-01 10:00:00.5'", "PZ0332"),
        "scaled": ("numeric(6,2)", "1.239", "PZ0332"),
        "short": ("varchar(3)", "'abc '", "PZ0332"),
        "nul": ("text", "'a' || chr(0)", "PZ0332"),
        "parent": ("int primary key", "2", "PZ0313"),
    }
    trial.place.sql(
        *(f"create table {name} (v {type_})" for name, (type_, _, _) in columns.items()),
        "create table child (v int references parent on delete cascade)",
        "insert into parent values (1); insert into child values (1)",
        "create view seen as select wide.v, zoned.v::text as time, child.v as child "
        "from wide, zoned, child",
    )
    queries = {name: f"select {value} as v" for name, (_, value, _) in columns.items()}
    errors = [each.error for each in put_each(trial, "replace", **queries).values()]
    assert [error and error.code for error in errors] == [code for _, _, code in columns.values()]
    assert trial.place.sql("select * from seen") == [(7, "2026-01-01 10:00:00+00", 1)]


def test_an_append_whose_answer_is_lost_arrives_once(trial):
    trial.place.proxy.cut(on=b"COMMIT\0")
    trial.put("select 1 as id")
    assert (trial.place.proxy.cuts, trial.place.sql("select id from t")) == (1, [(1,)])


@pytest.mark.parametrize("vendor", ["PostgreSQL", "Unheard"])
def test_bounds_reach_the_server_and_lose_no_row(trial, vendor, monkeypatch):
    """The server's own zone is five and a half hours from UTC."""
    trial.place.sql(
        "create table prices (v numeric(22,2))",
        "insert into prices values (98765432109876543.21), (98765432109876543.22)",
        "create table times (v timestamptz)",
        "insert into times values ('2026-01-01 10:00:00'), ('2026-01-01 10:00:00.000001')",
    )
    driver = Disguise(monkeypatch, vendor)
    for name, initial in ("prices", "98765432109876543.21"), ("times", "2026-01-01 10:00:00"):
        sync = {"mode": "incremental", "cursor": "v", "initial": initial}
        declared = {"columns": {"v": "timestamp"}} if name == "times" else {}
        source = trial.source(name, sync=sync, **declared)
        trial.write(**{f"r_{name}": appending(name, f"select * from {source}")})
    outcome = trial.run()
    assert [outcome[f"lake.{name}"].rows for name in ("prices", "times")] == [1, 1]
    assert any('FROM "times" WHERE ("v" >' in text for text in driver.statements)


def test_a_mirror_fetches_its_changes_and_notices_another_database(trial):
    trial.place.sql(
        "create table t (code char(3) primary key, changed int)",
        "insert into t values ('a', 1), ('b', 1), ('c', 1)",
    )
    it = mirror_of(trial).read_with({"mode": "mirror", "cursor": "changed"})
    it.rows()
    trial.place.sql("update t set changed = 2 where code = 'b'; delete from t where code = 'c'")
    assert (it.rows(), fetched(it.last)) == ([("a  ", 1), ("b  ", 2)], (1, 0, 1, 1))
    trial.connect(also={"twin": trial.place.connection}, uri=trial.place.uri(host="localhost"))
    it.rows()
    assert loaded_in_full(it.last)


def test_a_wrong_host_key_and_setting_are_told_apart_and_show_no_secret(trial, closed_port):
    uri, port = trial.place.uri, trial.place.proxy.port
    with closing(socket.create_server(("127.0.0.1", 0))) as mute:
        cases = {
            "host": ("PZ0310", {"uri": uri(port=closed_port)}),
            "mute": (
                "PZ0310",
                {"uri": uri(port=mute.getsockname()[1]), "connect_timeout": "200ms"},
            ),
            "key": ("PZ0311", {"uri": uri(password="hunter")}),
            "database": ("PZ0301", {"uri": uri(database="gone")}),
            "escape": ("PZ0301", {"uri": uri(password="hun%zzter")}),
            "scheme": ("PZ0301", {"uri": f"pz:hunter@127.0.0.1:{port}/d"}),
            "space": ("PZ0301", {"uri": f"host=127.0.0.1 port={port} password=the hunter"}),
            "option": ("PZ0301", {"options": {"password": "hunter"}}),
        }
        once = trial.place.connection | {"retry": {"max_attempts": 1}}
        trial.connect(also={name: once | changes for name, (_, changes) in cases.items()})
        trial.write(**{f"r_{name}": f"from {{{{ source('{name}', 't') }}}}" for name in cases})
        outcome = trial.attempt()
    errors = {name: outcome[f"src_{name}__t"].error for name in cases}
    assert {name: error.code for name, error in errors.items()} == {
        name: code for name, (code, _) in cases.items()
    }
    shown = trial.artifacts() + "".join(error.render() for error in errors.values()).encode()
    for secret in ("hunter", "zzter", PASSWORD, trial.place.secret):
        assert secret.encode() not in shown


def test_a_silent_server_is_given_up_on_and_a_cancel_ends_its_query(trial):
    def is_sleeping():
        asleep = "datname = current_database() and wait_event = 'PgSleep'"
        return trial.place.sql(f"select 1 from pg_stat_activity where {asleep}")

    source = trial.source(query="select pg_sleep(600)::text as n")
    trial.connect(timeout="500ms").write(r=f"from {source}")
    assert "did not answer" in trial.attempt().error.message
    wait_until(lambda: not is_sleeping())
    with pz_core.run(trial.connect().compile()) as run:
        events = iter(run)
        next(events)
        wait_until(is_sleeping)
    wait_until(lambda: not is_sleeping())


def test_the_manuals_example_runs(adbc_place, tmp_path):
    adbc_place.sql(
        "create table orders (id bigint, amount numeric(12,2))",
        "insert into orders values (1, 10.50), (2, 250.25)",
    )
    files = dict(files_in(REPO / "docs/reference/connectors/adbc.md")) | {
        ".env": f"ERP_URI={adbc_place.uri()}\n"
    }
    project = Project(tmp_path / "project").write(files)
    for command in (["validate", "--connect"], ["run", "--all"], ["run", "--all"]):
        result = project.pz(*command)
        assert result.exit_code == 0, result.output
    assert adbc_place.sql("select id, amount::text from mart.large_orders") == [(2, "250.25")]
