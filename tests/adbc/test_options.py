"""How a driver is found, and what is said of settings that are wrong."""

import adbc_driver_sqlite
import pytest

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
