"""Where a mirror is kept: beside other runs, other machines and an outage."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from support.mirrors import MIRROR, fetched
from support.places import QUICK_RETRIES
from support.projects import CONNECTIONS, Project, into, settings

KEEPING = MIRROR | {"deletes": "ignore"}
SOURCE = "src_landing__t"
MART = {"connector": "sqlite", "path": "mart.db"}


def landing_project(root, folder, sync, store, **connections):
    connections |= {"landing": {"connector": "localfiles", "root": str(folder)}, "mart": MART}
    rows = f"select * from {{{{ source('landing', 't', path: '*.csv', sync: {sync!r}) }}}}"
    return Project(root).write(
        {"connections.yml": CONNECTIONS + yaml.safe_dump(connections)} | settings(store=store),
        copy=into("t", rows, "mart", strategy="merge", keys="id", on_delete="delete"),
    )


def land(folder, number):
    unfinished = folder / f".{number}"
    unfinished.write_text(f"id\n{number}\n")
    unfinished.rename(folder / f"{number:02}.csv")


def delivered(project):
    with closing(sqlite3.connect(project.root / "mart.db")) as db:
        return [number for (number,) in db.execute("select id from t order by 1")]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "landing").mkdir()
    land(tmp_path / "landing", 0)
    return tmp_path / "landing"


@pytest.mark.parametrize(("sync", "store"), [(MIRROR, "on"), (KEEPING, "off")], ids=str)
def test_runs_that_overlap_take_each_file_once_and_leave_the_newest_rows(
    tmp_path, folder, sync, store
):
    project = landing_project(tmp_path / "project", folder, sync, store)

    def land_and_run(number):
        land(folder, number)
        return project.run()[SOURCE].changes.inserted

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(land_and_run, range(1, 7))) == 7
    assert delivered(project) == list(range(7))


@pytest.mark.server
@pytest.mark.xdist_group("s3")
class TestInABucket:
    @pytest.fixture
    def machine(self, tmp_path, folder, bucket):
        def build(name, sync, **changes):
            s3 = bucket.s3_connection() | {"retry": QUICK_RETRIES} | changes
            return landing_project(tmp_path / name, folder, sync, {"connection": "s3"}, s3=s3)

        return build

    def test_another_machine_goes_on_from_it(self, machine, folder):
        machine("first", KEEPING).run()
        (folder / "00.csv").unlink()
        land(folder, 1)
        second = machine("second", KEEPING)
        assert (fetched(second.run()[SOURCE]), delivered(second)) == ((1, 1, 0, 0), [0, 1])

    def test_in_an_outage_the_source_is_read_in_full(self, machine, folder, closed_port):
        machine("first", MIRROR).run()
        land(folder, 1)
        down = machine("down", MIRROR, endpoint=f"127.0.0.1:{closed_port}")
        assert (down.run()[SOURCE].warnings[0].code, delivered(down)) == ("PZ0540", [0, 1])

    def test_in_an_outage_one_that_is_data_fails_the_run(self, machine, closed_port):
        machine("first", KEEPING).run()
        down = machine("down", KEEPING, endpoint=f"127.0.0.1:{closed_port}")
        assert down.attempt().error.code == "PZ0544"
