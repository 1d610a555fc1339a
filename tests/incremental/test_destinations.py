"""A position belongs to the place that its rows went to."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from support.increments import ALL_CONNECTIONS, EVENTS, NEW_EVENTS, Feed, appending, merging
from support.killing import run_killed
from support.projects import Project, into, settings
from support.tables import on

EMBEDDED = pytest.mark.parametrize("kind", ["duck", "lite"])


class Moving(Feed):
    """Its connections lead to the folder `out`, which a test can point at other folders."""

    def at(self, place):
        (self.root / place).mkdir(exist_ok=True)
        (self.root / "out").unlink(missing_ok=True)
        (self.root / "out").symlink_to(self.root / place)
        return self.write({"connections.yml": ALL_CONNECTIONS.replace("out", place)})

    def copy(self, place, to):
        shutil.copytree(self.root / place, self.root / to, dirs_exist_ok=True)
        return self


@pytest.fixture
def moving(tmp_path):
    return Moving(tmp_path / "project").at("prod")


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize("kind", ["lake", "duck", "lite"])
def test_a_run_against_another_place_takes_no_rows_from_the_first(moving, kind):
    moving.write(a=appending("t", NEW_EVENTS, kind)).add(1).run()
    moving.at("dev").add(2).run()
    assert moving.delivered(f"{kind}.t") == ([2] if kind == "lake" else [1, 2])
    moving.at("prod").add(3).run()
    assert moving.delivered(f"{kind}.t") == [1, 2, 3]
    moving.at("dev").run()
    assert moving.delivered(f"{kind}.t") == ([2, 3] if kind == "lake" else [1, 2, 3])
    assert f"keeps id = 3 for {moving.root}/prod" in moving.pz("state", "show").output


@pytest.mark.parametrize("kind", ["lake", "duck", "lite"])
def test_a_moved_destination_goes_on_even_back_at_its_old_address(moving, kind):
    moving.write(a=appending("t", NEW_EVENTS, kind)).add(1).run()
    moving.run()  # A delivery of no rows.
    moved = moving.copy("prod", "new").at("new").add(2).run()[f"{kind}.t"]
    assert (moved.rows, codes(moved)) == (1, [])
    moving.copy("new", "prod").at("prod").add(3).run()
    assert moving.delivered(f"{kind}.t") == [1, 2, 3]


@EMBEDDED
def test_a_copy_that_fell_behind_goes_on_from_where_it_stands(moving, kind):
    moving.write(a=appending("t", NEW_EVENTS, kind)).add(1).run()
    moving.copy("prod", "dev").at("dev").run()
    moving.at("prod").add(2).run()
    moving.at("dev").add(3).run()
    assert moving.delivered(f"{kind}.t") == [1, 2, 3]
    moving.at("prod").run()
    assert moving.delivered(f"{kind}.t") == [1, 2, 3]


@EMBEDDED
def test_a_table_that_is_gone_loads_from_the_start_and_says_so(moving, kind):
    moving.write(a=appending("t", NEW_EVENTS, kind)).add(1).run()
    moving.sql(kind, "drop table t")
    sink = moving.add(2).run()[f"{kind}.t"]
    assert "loads from the start" in sink.notices[0]
    assert (moving.add(3).run()[f"{kind}.t"].rows, codes(sink)) == (1, [])
    assert moving.delivered(f"{kind}.t") == [1, 2, 3]


def test_a_table_that_was_only_away_keeps_its_position(moving):
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(1).run()
    moving.sql("lite", "alter table t rename to aside")
    moving.write(a=appending("t", f"select nope from ({NEW_EVENTS})", "lite")).attempt()
    moving.sql("lite", "alter table aside rename to t")
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(2).run()
    assert moving.delivered("lite.t") == [1, 2]


def test_a_table_made_by_a_write_that_failed_still_loads_from_the_start(moving):
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(1).run()
    moving.sql("lite", "drop table t")
    moving.write(a=appending("t", f"select nope from ({NEW_EVENTS})", "lite")).attempt()
    moving.sql("lite", "create table t (id integer, note text)")  # As MySQL would leave it.
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(2).run()
    assert moving.delivered("lite.t") == [1, 2]


@EMBEDDED
def test_an_empty_table_loads_from_the_start_only_at_a_new_address(moving, kind):
    moving.write(a=appending("t", NEW_EVENTS, kind)).add(1).run()
    moving.sql(kind, "delete from t")
    moving.add(2).run()
    assert moving.delivered(f"{kind}.t") == [2]
    moving.copy("prod", "new").at("new").sql(kind, "delete from t")
    assert "is empty" in moving.run()[f"{kind}.t"].notices[0]
    assert moving.delivered(f"{kind}.t") == [1, 2]


@pytest.mark.parametrize(
    ("mend", "ids"),
    [(["run", "--full-refresh"], [1, 2, 3]), (["state", "set", "raw.events", "2"], [2, 3])],
)
def test_someone_elses_rows_are_an_error_that_names_its_mends(moving, mend, ids):
    moving.write(a=merging("t", NEW_EVENTS, "lite")).add(1).run()
    moving.at("other").add(2).sql(
        "lite",
        "create table t (id integer primary key, note text)",
        "insert into t values (2, 'x')",
    )
    for _ in range(2):
        error = moving.attempt().error
        assert error.code == "PZ0532"
        assert "--full-refresh" in error.hint
        assert "pz state set raw.events VALUE" in error.hint
    assert moving.pz(*mend).exit_code == 0
    moving.add(3).run()
    assert moving.delivered("lite.t") == ids
    moving.at("prod").run()
    assert moving.delivered("lite.t") == [1, 2, 3]


def test_a_new_or_lost_folder_goes_on_with_a_warning_and_collected_files_get_none(moving):
    moving.write(a=appending("t", NEW_EVENTS)).add(1).run()
    for file in (moving.root / "prod/t").iterdir():
        file.unlink()
    assert codes(moving.add(2).run()["lake.t"]) == []
    shutil.rmtree(moving.root / "prod/t")
    for number, place in ((3, "prod"), (4, "new")):
        [warning] = moving.at(place).add(number).run()["lake.t"].warnings
        assert warning.code == "PZ0226"
        assert "--full-refresh" in warning.hint
        assert "targets" in warning.hint
        assert moving.delivered("lake.t") == [number]
    assert codes(moving.add(5).run()["lake.t"]) == []


def test_a_position_that_was_set_by_hand_holds_for_a_table_yet_to_be_made(moving):
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(1, 2, 3)
    moving.pz("state", "set", "raw.events", "2")
    moving.run()
    assert moving.delivered("lite.t") == [3]


def test_a_folder_for_each_run_is_one_destination(moving):
    sink = "sink('lake', 't', path: 't/' ~ run_id, format: 'csv', duplicates: 'accept')"
    moving.write(a=f"INSERT INTO {{{{ {sink} }}}} {NEW_EVENTS}").add(1).run()
    assert codes(moving.add(2).run()["lake.t"]) == []
    assert moving.delivered("lake.t") == [1, 2]


def test_a_full_write_elsewhere_leaves_the_position_alone(moving):
    incremental = appending("t", NEW_EVENTS, "duck")
    moving.write(a=incremental).add(1).run()
    moving.at("dev").write(a=into("t", f"from {EVENTS}", "duck", strategy="replace")).add(2).run()
    moving.at("prod").write(a=incremental).run()
    assert moving.delivered("duck.t") == [1, 2]


def test_a_copy_from_before_a_full_write_does_not_pass_for_the_last_delivery(moving):
    incremental = appending("t", NEW_EVENTS, "duck")
    moving.write(a=incremental).add(1).run()
    moving.write(a=into("t", f"from {EVENTS}", "duck", strategy="replace")).add(2).run()
    moving.copy("prod", "stale").add(3).run()
    assert moving.at("stale").write(a=incremental).attempt().error.code == "PZ0532"


def test_a_rollback_never_brings_in_the_position_of_another_address(moving):
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(1).run()
    moving.at("dev").add(2).run()
    for place in ("new", "prod"):
        assert "no change to undo" in moving.at(place).pz("state", "rollback", "raw.events").output
    for place in ("prod", "new"):
        moving.at(place).run()
        assert moving.delivered("lite.t") == [1, 2]


def test_at_a_new_address_each_source_must_be_given_its_position(moving):
    def others(*ids):
        return moving.write({"data/others.csv": "id,note\n" + "".join(f"{n},x\n" for n in ids)})

    both = f"{NEW_EVENTS} union all {NEW_EVENTS.replace('events', 'others')}"
    others(11).write(a=appending("t", both, "lite")).add(1).run()
    moving.copy("prod", "older")
    others(11, 12).add(2).run()
    assert "pz state set raw.others VALUE" in moving.at("older").attempt().error.hint
    moving.pz("state", "set", "raw.events", "1")
    assert "raw.others" in moving.attempt().error.message
    moving.pz("state", "set", "raw.others", "11")
    moving.run()
    assert moving.delivered("lite.t") == [1, 2, 11, 12]


def test_a_run_that_fails_uses_up_neither_the_warning_nor_the_position(moving):
    def sinks(query):
        return moving.write(a=appending("t", query), b=appending("t", query, "lite"))

    sinks(NEW_EVENTS).add(1).run()
    (moving.root / "new").mkdir()
    shutil.copy(moving.root / "prod/s.db", moving.root / "new")
    sinks(f"select nope from ({NEW_EVENTS})").at("new").attempt(["lake.t"])
    moving.attempt(["lite.t"], full_refresh=True)
    assert codes(sinks(NEW_EVENTS).add(2).run()["lake.t"]) == ["PZ0226"]
    assert moving.delivered("lite.t") == [1, 2]


def test_a_position_that_was_set_by_hand_ends_with_a_table_that_a_run_has_seen(moving):
    moving.write(a=appending("t", NEW_EVENTS, "lite")).add(1).run()
    moving.add(2).pz("state", "set", "raw.events", "2")
    moving.run()
    moving.sql("lite", "drop table t")
    moving.run()
    assert moving.delivered("lite.t") == [1, 2]


class TestASinkWhoseSharedTableAnotherMadeAnew:
    @pytest.fixture
    def shared(self, moving):
        self.point_both_at(moving, "prod")
        moving.write(a=appending("t", NEW_EVENTS, "lite"), b=appending("t", NEW_EVENTS, "twin"))
        moving.add(1).run()
        moving.sql("lite", "drop table t")
        return moving

    def point_both_at(self, moving, place):
        twin = f"twin: {{connector: sqlite, path: {place}/s.db}}\n"
        return moving.at(place).write({"connections.yml": moving.text("connections.yml") + twin})

    def test_loads_from_the_start_if_they_run_together(self, shared):
        shared.run()
        shared.add(2).run()
        assert shared.delivered("lite.t") == [1, 1, 2, 2]

    @pytest.mark.parametrize("full_refresh", [False, True])
    def test_is_refused_if_it_was_left_out(self, shared, full_refresh):
        shared.run(["lite.t"], full_refresh=full_refresh)
        assert shared.attempt(["twin.t"]).error.code == "PZ0352"

    def test_is_refused_if_it_failed(self, shared):
        shared.write(b=appending("t", f"select nope from ({NEW_EVENTS})", "twin")).attempt()
        assert shared.write(b=appending("t", NEW_EVENTS, "twin")).attempt().error.code == "PZ0352"

    def test_is_refused_if_the_other_is_not_incremental(self, shared):
        shared.write(a=appending("t", "select 7 as id, 'x' as note", "lite")).run(["lite.t"])
        assert shared.attempt(["twin.t"]).error.code == "PZ0352"

    def test_is_refused_if_it_was_at_another_address(self, shared):
        self.point_both_at(shared, "dev").run()
        self.point_both_at(shared, "prod").run(["lite.t"])
        assert shared.attempt(["twin.t"]).error.code == "PZ0352"

    def test_is_refused_if_its_connection_pointed_elsewhere_meanwhile(self, shared):
        connections = shared.text("connections.yml")
        twin = "twin: {connector: sqlite, path: "
        elsewhere = connections.replace(twin + "prod", twin + "dev")
        shared.write({"connections.yml": elsewhere}).run(["lite.t"])
        shared.write({"connections.yml": connections})
        assert shared.attempt(["twin.t"]).error.code == "PZ0352"


@pytest.mark.server
def test_an_apis_query_is_part_of_its_address_and_its_path_is_never_stored(feed, http_api):
    def send(database):
        hook = f"sesame123?db={database}"
        api = f"api: {{connector: http, base_url: '{http_api.url}'}}"
        feed.write({"connections.yml": ALL_CONNECTIONS + api})
        return feed.write(a=appending("t", NEW_EVENTS, "api", path=hook)).run()["api.t"]

    feed.add(1)
    send("prod")
    feed.add(2)
    assert (codes(send("dev")), send("prod").rows) == (["PZ0226"], 1)
    assert b"sesame123" not in (feed.root / ".pz/state/state.db").read_bytes()


@pytest.mark.server
@pytest.mark.parametrize("kind", ["lake", "lite"])
def test_a_killed_write_is_settled_at_its_own_address(tmp_path, kind):
    for step in count(1):
        moving = Moving(tmp_path / str(step)).at("prod")
        moving.write(settings(engine={"threads": 1}), a=appending("t", NEW_EVENTS, kind))
        moving.add(1).run()
        if not run_killed(moving.add(2), step):
            break
        moving.copy("prod", "moved")
        for place in ("dev", "moved", "prod"):
            moving.at(place).run()
        for place in ("moved", "prod"):
            assert moving.at(place).delivered(f"{kind}.t") == [1, 2], (step, place)
    assert step > 10


@on("postgres", "mysql", "mariadb")
def test_on_a_server(tables):
    def load(*ids, **connection):
        tables.write({"data/events.csv": "id,note\n" + "".join(f"{n},x\n" for n in ids)})
        return tables.connect(**connection).write(w=appending("t", NEW_EVENTS, "it")).attempt()

    def ids():
        return [number for (number,) in tables.sql("select id from t order by 1")]

    load(1)
    assert load(1, 2, port=tables.place.port)["it.t"].rows == 1  # The same server, moved.
    tables.sql("drop table t")
    assert "loads from the start" in load(1, 2, 3, port=tables.place.port)["it.t"].notices[0]
    assert load(1, 2, 3, 4)["it.t"].rows == 1
    assert ids() == [1, 2, 3, 4]


@on("delta")
def test_in_delta_lake(tables):
    def load(root, *ids):
        tables.write({"data/events.csv": "id,note\n" + "".join(f"{n},x\n" for n in ids)})
        tables.connect(root=str(tables.folder / root))
        return tables.write(w=appending("t", NEW_EVENTS, "it")).attempt()["it.t"]

    load("prod", 1)
    shutil.copytree(tables.folder / "prod", tables.folder / "moved")
    assert load("moved", 1, 2).rows == 1
    assert load("new", 1, 2, 3).rows == 3
    assert load("prod", 1, 2, 3).rows == 2
    shutil.rmtree(tables.folder / "prod")
    assert load("prod", 1, 2, 3).rows == 3


def test_a_released_position_takes_the_address_that_it_first_meets(tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "releases/format_1", tmp_path / "project")
    (root / "stored").rename(root / ".pz")
    project = Project(root)
    project.run()
    released = project.text("connections.yml")
    project.write({"data/events.csv": project.text("data/events.csv") + "3,c\n"})
    elsewhere = project.write({"connections.yml": released.replace("written", "dev")}).run()
    assert (elsewhere["mart.log"].rows, elsewhere["lake.log"].rows) == (3, 1)
    back = project.write({"connections.yml": released}).run()
    assert (back["mart.log"].rows, back["lake.log"].rows) == (1, 1)
