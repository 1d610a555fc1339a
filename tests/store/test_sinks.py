"""A selected sink is written, unless its destination provably holds this very result."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from deltalake import DeltaTable

import pz_core
from support.increments import ALL_CONNECTIONS, EVENTS, NEW_EVENTS, appending, merging
from support.projects import CONNECTIONS, READ_ORDERS, into
from support.stores import ran

ROWS = [(1, "ann", 10), (2, "bob", 20), (3, "ann", 30)]
TAMPERING = {
    "removed": lambda file: file.unlink(),
    "folder removed": lambda file: shutil.rmtree(file.parent),
    "edited": lambda file: file.write_bytes(file.read_bytes().replace(b"10", b"99")),
    "joined by a part": lambda file: shutil.copy(file, file.with_name(f"t-{'0' * 32}.csv")),
}


@pytest.mark.parametrize("options", [{}, {"partition_by": "customer"}], ids=["one file", "hive"])
@pytest.mark.parametrize("tamper", TAMPERING.values(), ids=list(TAMPERING))
def test_files_that_someone_has_touched_are_written_again(storing, tamper, options):
    storing.write(a=into("t", READ_ORDERS, **options)).run()
    assert ran(storing.run()) == set()
    tamper(storing.root / storing.files()[0])
    assert "not as it was left" in storing.plan()["lake.t"][1]
    assert ran(storing.run()) == {"lake.t"}
    assert storing.output("t/**/*.csv", "id, customer, amount") == ROWS


def test_other_options_another_place_or_a_full_refresh_write_again(storing):
    storing.write(a=into("t", READ_ORDERS)).run()
    assert ran(storing.write(a=into("t", READ_ORDERS, delimiter=";")).run()) == {"lake.t"}
    assert ran(storing.run(full_refresh=True)) == {"lake.t"}
    storing.write({"connections.yml": CONNECTIONS.replace("out", "out/new")})
    assert (ran(storing.run()), storing.output("new/t/*.csv")) == ({"lake.t"}, ROWS)


def test_a_write_while_the_store_was_off_is_seen(storing):
    storing.write(a=into("t", READ_ORDERS)).run()
    storing.configure("off").write(a=into("t", "select 1")).run()
    storing.configure().write(a=into("t", READ_ORDERS)).run()
    assert storing.output("t/*.csv") == ROWS


def test_an_append_always_appends_and_a_database_is_always_written(storing):
    storing.write(
        {"connections.yml": ALL_CONNECTIONS},
        a=appending("log", READ_ORDERS),
        b=into("t", READ_ORDERS, "lite", strategy="replace"),
    ).run()
    assert ran(storing.run()) == {"lake.log", "lite.t"}
    assert storing.output("log/*.csv") == sorted(ROWS * 2)


@pytest.mark.parametrize("options", [{"strategy": "replace"}, {"strategy": "merge", "keys": "id"}])
def test_a_delta_table_is_proved_by_its_version_as_a_sink_and_as_a_source(storing, options):
    storing.write(
        {"connections.yml": CONNECTIONS + "delta: {connector: deltalake, root: out}"},
        a=into("t", READ_ORDERS, "delta", **options),
        b="select count(*) from {{ source('delta', 't') }}",
    ).run()
    assert ran(storing.run()) == set()
    DeltaTable(storing.root / "out/t").delete("id = 1")
    storing.run("+b")
    assert storing.query("from b") == [(2,)]
    assert "delta.t" in ran(storing.run())
    assert storing.query("from b") == [(3,)]


@pytest.mark.parametrize("options", [{}, {"partition_by": "customer"}], ids=["whole", "in parts"])
def test_a_delta_table_that_has_lost_a_data_file_is_written_again(storing, options):
    rows = f"select * replace (customer || ' & %/' as customer) from ({READ_ORDERS})"
    storing.write(
        {"connections.yml": CONNECTIONS + "delta: {connector: deltalake, root: out}"},
        a=into("t", rows, "delta", strategy="replace", **options),
    ).run()
    assert ran(storing.run()) == set()
    next((storing.root / "out/t").rglob("part*.parquet")).unlink()
    assert ran(storing.run()) == {"delta.t"}
    assert all(map(os.path.exists, DeltaTable(storing.root / "out/t").file_uris()))


@pytest.mark.parametrize(("later_rows", "is_overtaken"), [("1", False), ("1\n2", True)])
def test_a_sink_is_behind_if_a_newer_version_was_read_before_it_was_written(
    storing, later_rows, is_overtaken
):
    """Also where another pipeline reads the same source in increments."""
    storing.write(
        {"data/events.csv": "id\n1\n"},
        a=appending("log", NEW_EVENTS),
        b=merging("t", f"select count(*) as id from {EVENTS}", "lite"),
    ).write({"connections.yml": ALL_CONNECTIONS}).run()
    with closing(sqlite3.connect(storing.root / "out/s.db", isolation_level=None)) as db:
        db.execute("begin exclusive")
        for event in pz_core.run(storing.compile(), "b"):
            if isinstance(event, pz_core.NodeFinished) and event.name == "b":
                storing.write({"data/events.csv": f"id\n{later_rows}\n"}).run("a")
                db.execute("commit")
    [sink] = [node for node in event.nodes if node.name == "lite.t"]
    assert (sink.status, sink.behind) == ("success", is_overtaken)
    assert [warning.code for warning in sink.warnings] == ["PZ0543"] * is_overtaken
