"""How a driver is found, and what is said of settings that are wrong."""

import adbc_driver_sqlite
import pytest

from pz_core.graph import SourceNode
from support.adbc import OnFile
from support.projects import CONNECTIONS, into, place


def test_a_driver_is_a_package_a_manifest_or_a_library(tmp_path, monkeypatch):
    trial = OnFile(tmp_path, "sqlite")
    trial.sql("create table t as select 7 as n")
    library = adbc_driver_sqlite._driver_path()
    (trial.root / "libsqlite.so").symlink_to(library)
    trial.write({"manifests/our_sqlite.toml": f"[Driver]\nshared = '{library}'\n"})
    monkeypatch.setenv("ADBC_DRIVER_PATH", str(trial.root / "manifests"))
    entry = {"entrypoint": "AdbcDriverSqliteInit"}
    drivers = ["adbc_driver_sqlite", "our_sqlite", "./libsqlite.so", "snowflak", "gone/x.so"]
    connections = {
        f"c{number}": trial.place.connection | {"driver": driver, "options": entry}
        for number, driver in enumerate(drivers)
    }
    connections["c1"]["uri"] = "file:tables.db?mode=ro"
    connections["c5"] = trial.place.connection | {"uri": "gone.db"}
    trial.connect(also=connections)
    outcome = trial.write(
        **{f"r_{name}": f"from {{{{ source('{name}', 't') }}}}" for name in connections}
    ).attempt()
    *found, unknown, gone, no_file = (outcome[f"src_{name}__t"] for name in connections)
    assert [node.rows for node in found] == [1, 1, 1]
    assert (unknown.error.code, gone.error.code) == ("PZ0306", "PZ0306")
    assert "pip install adbc-driver-NAME" in unknown.error.hint
    assert no_file.error.code == "PZ0312"
    assert not (trial.root / "gone.db").exists()


MISTAKES = {
    "no file": ("driver: sqlite", "in memory"),
    "memory": ("driver: duckdb, uri: ':memory:'", "in memory"),
    "a shared memory": ("driver: sqlite, uri: 'file:x?mode=memory'", "in memory"),
    "a uri among the options": ("driver: flightsql, options: {uri: x}", "does not belong"),
}


@pytest.mark.parametrize(("settings", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_found_before_anything_runs(make, settings, words):
    connections = f"{CONNECTIONS}it: {{connector: adbc, {settings}}}\n"
    problem = make({"connections.yml": connections}, w=into("t", "select 1", "it")).problem()
    assert place(problem) == ("PZ0301", "connections.yml", 3)
    assert words in problem.message


def test_two_connections_are_one_place_whatever_their_passwords(make):
    def connections(other):
        uris = {"a": "postgresql://u:one@127.0.0.1/d?sslmode=require", "b": other}
        listed = (f"{n}: {{connector: adbc, driver: postgresql, uri: '{uris[n]}'}}\n" for n in uris)
        return {"connections.yml": CONNECTIONS + "".join(listed)}

    project = make(
        connections("postgresql://localhost/d?user=u&password=t@o&sslmode=require"),
        one=into("t", "select 1", "a", strategy="replace"),
        two=into("t", "select 2", "b", strategy="replace"),
    )
    assert project.problem().code == "PZ0206"
    project.write(connections("postgresql://u:one@127.0.0.1/other?sslmode=require")).compile()


PG = "{connector: adbc, driver: postgresql, uri: '%s'}"
DUCK = "{connector: adbc, driver: duckdb, uri: shop.duckdb}"
WRITER = PG % "postgresql://u:pw@db/d"
NAMES = {
    "a schema": (WRITER, WRITER, "public.t", True),
    "a port": (WRITER, PG % "postgres://v@DB:5432/d?application_name=x&sslmode=require", "t", True),
    "keywords": (WRITER, PG % "host=db dbname=d user=u connect_timeout=5", "t", True),
    "another port": (WRITER, PG % "postgresql://u@db:5433/d", "t", False),
    "another path": (WRITER, PG % "postgresql://u@db/d?options=-csearch_path%3Ddev", "t", False),
    "a timeout": (WRITER, PG % "postgresql://u@db/d?options=-c%20lock_timeout%3D9", "t", True),
    "an address": (WRITER, PG % "postgresql://u@db/d?hostaddr=127.0.0.1", "t", True),
    "a needless path": (WRITER, PG % "host=db dbname=d options=-csearch_path=x", "public.t", True),
    "a proxy's route": (WRITER, PG % "postgresql://u@db/d?options=endpoint%3Dx", "t", False),
    "another case": (WRITER, WRITER, "T", False),
    "unset": (PG % "${PZ_UNSET_A}", PG % "${PZ_UNSET_B}", "t", False),
    "a catalog": (DUCK, DUCK, "shop.main.t", True),
    "only a catalog": (DUCK, DUCK, "Shop.t", True),
    "another schema": (DUCK, DUCK, "shop.mart.t", False),
}


@pytest.mark.parametrize(("writer", "reader", "entity", "waits"), NAMES.values(), ids=list(NAMES))
def test_a_source_waits_for_its_table_under_another_name(make, writer, reader, entity, waits):
    graph = make(
        {"connections.yml": f"{CONNECTIONS}a: {writer}\nb: {reader}\n"},
        w=into("t", "select 1", "a", strategy="replace"),
        r=f"from {{{{ source('b', '{entity}') }}}}",
    ).compile()
    [source] = graph.all(SourceNode)
    assert source.also_written_by == (("a.t",) if waits else ())


def test_a_setting_that_no_retry_could_mend_is_no_broken_connection(tmp_path):
    trial = OnFile(tmp_path, "duckdb")
    trial.sql("create table t as select 7 as n")
    trial.write({"notes.txt": "no database"})
    wrong = {
        "option": {"options": {"unheard": "of"}},
        "file": {"uri": "notes.txt"},
        "folder": {"driver": "sqlite", "uri": "pipelines"},
        "tls": {"driver": "postgresql", "uri": "postgresql://127.0.0.1:1/d?sslmode=always"},
    }
    trial.connect(also={name: trial.place.connection | each for name, each in wrong.items()})
    outcome = trial.write(
        **{f"r_{name}": f"from {{{{ source('{name}', 't') }}}}" for name in wrong}
    ).attempt()
    assert {outcome[f"src_{name}__t"].error.code for name in wrong} == {"PZ0301"}
