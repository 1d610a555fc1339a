"""State of format 1 takes a further step, on both backends, and holds all that it held."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from pz_core.state import migrations
from pz_core.state.migrations import Migration
from support.projects import Project

HERE = Path(__file__).parent
NEXT = Migration(
    new_tables={"addresses": "project TEXT, sink TEXT, address TEXT, PRIMARY KEY (project, sink)"},
    statements=[
        "ALTER TABLE positions ADD COLUMN address TEXT",
        "ALTER TABLE history ADD COLUMN address TEXT",
        "ALTER TABLE intents ADD COLUMN address TEXT",
        "INSERT INTO addresses SELECT DISTINCT project, sink, 'unknown' FROM positions",
    ],
)
FAILING = Migration(new_tables=NEXT.new_tables, statements=[*NEXT.statements, "SELECT no_such()"])
RELEASED = list(migrations.MIGRATIONS)
ON_POSTGRES = [pytest.mark.server, pytest.mark.xdist_group("postgres")]


class Stored(Project):
    """The project of format 1. With a place, its stored state is copied there as it stands."""

    def __init__(self, root, place):
        super().__init__(shutil.copytree(HERE / "format_1", root))
        (self.root / "stored").rename(self.root / ".pz")
        self.place = None
        if place:
            self.keep_in(place)

    def keep_in(self, place):
        with closing(sqlite3.connect(self.root / ".pz/state/state.db")) as db:
            dump = [line for line in db.iterdump() if line.startswith(("CREATE", "INSERT"))]
        place.sql(*dump)
        shutil.rmtree(self.root / ".pz/state")
        state = {"state": {"backend": "postgres", "connection": "pg", "schema": "public"}}
        for file, more in (("project.yml", state), ("connections.yml", {"pg": place.connection})):
            self.write({file: self.text(file) + yaml.safe_dump(more)})
        self.place = place

    def ask(self, query):
        if self.place:
            return self.place.sql(query)
        with closing(sqlite3.connect(self.root / ".pz/state/state.db")) as db:
            return db.execute(query).fetchall()

    @property
    def version(self):
        return int(self.ask("select value from meta")[0][0])

    def load_one_more(self):
        """The ids in the file sink and in the table, whose intent was left open."""
        self.write({"data/events.csv": self.text("data/events.csv") + "3,c\n"}).run()
        files = (self.root / "written/log").glob("*.csv")
        in_files = sorted(int(line[0]) for f in files for line in f.read_text().split()[1:])
        with closing(sqlite3.connect(self.root / "written/mart.db")) as db:
            return in_files, [number for (number,) in db.execute("select id from log order by 1")]


@pytest.fixture(params=["local", pytest.param("postgres", marks=ON_POSTGRES)])
def stored(request, tmp_path):
    place = request.getfixturevalue("postgres_place") if request.param == "postgres" else None
    return Stored(tmp_path / "project", place)


@pytest.fixture
def upgrade(monkeypatch):
    return lambda *steps: monkeypatch.setattr(migrations, "MIGRATIONS", [*RELEASED, *steps])


def test_it_reaches_the_current_version(stored):
    assert stored.load_one_more() == ([1, 2, 3], [1, 2, 3])
    assert stored.version == len(RELEASED)


def test_a_step_keeps_positions_history_shapes_and_the_open_intent(stored, upgrade):
    before = stored.pz("state", "show", "--history").output
    upgrade(NEXT)
    assert stored.pz("state", "show", "--history").output == before
    assert stored.version == len(RELEASED) + 1
    assert stored.ask("select sink from addresses order by 1") == [("lake.log",), ("mart.log",)]
    assert stored.load_one_more() == ([1, 2, 3], [1, 2, 3])
    assert stored.write({"data/events.csv": "id\n4\n"}).attempt().error.code == "PZ0331"


def test_runs_that_start_together_take_the_step_once(stored, upgrade):
    upgrade(NEXT)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: stored.run(), range(4)))
    assert stored.load_one_more() == ([1, 2, 3], [1, 2, 3])


def test_a_step_that_fails_leaves_the_state_as_it_was(stored, upgrade):
    upgrade(FAILING)
    assert "PZ0530" in stored.pz("state", "show").output
    assert stored.version == 1
    upgrade(NEXT)
    assert stored.load_one_more() == ([1, 2, 3], [1, 2, 3])


def test_the_release_before_refuses_what_has_been_migrated(stored, upgrade):
    upgrade(NEXT)
    stored.run()
    upgrade()
    assert "upgrade pz-dagster" in stored.pz("run").output


@pytest.mark.server
@pytest.mark.xdist_group("postgres")
def test_a_step_never_takes_a_users_table(postgres_place, tmp_path, upgrade):
    stored = Stored(tmp_path / "project", postgres_place)
    postgres_place.sql("create table addresses (street text)")
    upgrade(NEXT)
    assert "has another table named addresses" in stored.pz("state", "show").output
    assert (stored.version, stored.ask("select * from addresses")) == (1, [])
