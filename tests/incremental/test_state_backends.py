"""What the state must do, wherever it is kept."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
import yaml

from pz_core.state.location import open_state
from support.increments import ALL_CONNECTIONS, NEW_EVENTS, appending
from support.killing import run_killed
from support.processes import wait_until
from support.projects import settings

ON_POSTGRES = [pytest.mark.server, pytest.mark.xdist_group("postgres")]
STATE = {"backend": "postgres", "connection": "pg", "schema": "My State"}


def connected(feed, place):
    return feed.write(
        {"connections.yml": ALL_CONNECTIONS + yaml.safe_dump({"pg": place.connection})}
    )


@pytest.fixture(params=["local", pytest.param("postgres", marks=ON_POSTGRES)])
def kept(request, feed):
    keys = {"engine": {"threads": 1}, "on_source_drift": "fail"}
    if request.param == "postgres":
        connected(feed, request.getfixturevalue("postgres_place"))
        keys["state"] = STATE
    return feed.write(settings(**keys), a=appending("t", NEW_EVENTS))


def test_positions_history_and_shapes_are_kept(kept):
    assert "none" in kept.pz("state", "show").output
    for row in (1, 2):
        kept.add(row).run()
    assert "id = 1" in kept.pz("state", "rollback", "raw.events").output
    assert kept.pz("state", "show", "--history").output.count("undone") == 1
    assert kept.run()["lake.t"].rows == 1
    assert kept.write({"data/events.csv": "id\n3\n"}).attempt().error.code == "PZ0331"


def test_projects_of_other_names_share_nothing(kept):
    kept.add(1).run()
    kept.write({"project.yml": kept.text("project.yml").replace("name: test", "name: other")}).run()
    assert kept.delivered("lake.t") == [1, 1]


def test_first_runs_that_overlap_take_turns(kept):
    kept.add(1, 2)
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda _: kept.run()["lake.t"].rows, range(4))) == 2


def test_a_lock_is_not_given_twice_even_to_its_holder(kept):
    with closing(open_state(kept.compile().project)) as state:
        assert [state.backend.try_lock("t"), state.backend.try_lock("t")] == [True, False]
        state.backend.unlock("t")
        with closing(open_state(kept.compile().project)) as other:
            assert other.backend.try_lock("t")


@pytest.mark.server
def test_a_dead_process_frees_its_lock_and_leaves_its_intent(kept):
    kept.add(0).run()
    for step in count(1):
        if not run_killed(kept.add(step), step):
            break
        kept.run()
    assert kept.delivered("lake.t") == list(range(step + 1))
    assert step - 1 == {"local": 27, "postgres": 28}[kept.compile().project.settings.state.backend]


@pytest.mark.server
@pytest.mark.xdist_group("postgres")
class TestPostgres:
    def test_local_state_must_be_moved_and_then_holds(self, feed, postgres_place):
        connected(feed, postgres_place).write(a=appending("t", NEW_EVENTS)).add(1).run()
        assert "pz state migrate" in feed.write(settings(state=STATE)).add(2).pz("run").output
        assert feed.pz("state", "migrate").output == "moved 1 position\n"
        feed.run()
        assert feed.delivered("lake.t") == [1, 2]
        assert "already has state" in feed.pz("state", "migrate").output

    @pytest.mark.parametrize(
        "damage",
        [
            "update %s.meta set value = '9'",
            "drop table %s.meta",
            "drop table %s.positions",
            "alter table %s.positions drop column body",
        ],
    )
    def test_damage_is_an_error(self, feed, postgres_place, damage):
        connected(feed, postgres_place).write(settings(state=STATE), a=appending("t", NEW_EVENTS))
        feed.add(1).run()
        postgres_place.sql(damage % '"My State"')
        assert ("PZ0530" in feed.pz("run").output, feed.delivered("lake.t")) == (True, [1])

    @pytest.mark.parametrize("strategy", ["append", "merge"])
    def test_a_run_that_lost_its_lock_cannot_commit(self, feed, postgres_place, strategy):
        sink = appending("t", NEW_EVENTS, "pg").replace(
            "'append'", "'merge', keys: 'id'" if strategy == "merge" else "'append'"
        )
        connected(feed, postgres_place).write(settings(state=STATE), a=sink).add(1).run()
        waiting = "select count(*) from pg_locks where not granted"
        with ThreadPoolExecutor() as pool, closing(postgres_place.open()) as blocker:
            blocker.execute("begin; lock table t")
            stale = pool.submit(feed.add("2,stale").attempt)
            wait_until(lambda: postgres_place.sql(waiting) == [(1,)])
            # A lock with one key is the state's; the sink's own has two.
            postgres_place.sql("select pg_terminate_backend(pid) from pg_locks where objsubid = 1")
            successor = pool.submit(feed.write({"data/events.csv": "id,note\n2,fresh\n"}).run)
            wait_until(lambda: postgres_place.sql(waiting) == [(2,)])
            blocker.execute("rollback")
            assert (stale.result().error.code, successor.result().status) == ("PZ0530", "success")
        assert postgres_place.sql("select * from t order by id") == [(1, "x"), (2, "fresh")]


def test_state_needs_a_postgres_connection(feed):
    assert feed.write(settings(state=STATE | {"connection": "lake"})).problem().code == "PZ0203"
    assert feed.write(settings(state={"backend": "postgres"})).problem().code == "PZ0101"


def test_local_state_on_a_short_lived_host_is_warned_of(feed, monkeypatch):
    feed.write(a=appending("t", NEW_EVENTS)).add(1)
    monkeypatch.setenv("CLOUD_RUN_JOB", "load")
    assert [warning.code for warning in feed.run()["lake.t"].warnings] == ["PZ0531"]
    assert not feed.write(settings(state={"durable": True})).run()["lake.t"].warnings


def test_with_a_work_folder_elsewhere_the_project_is_only_read(feed, tmp_path, monkeypatch):
    monkeypatch.setenv("PZ_WORK_DIR", str(tmp_path / "work"))
    feed.write(a=appending("t", NEW_EVENTS, path=str(tmp_path / "t"))).add(1)
    before = sorted(feed.root.rglob("*"))
    for command in ("validate", "compile", "run", "run", "retry", "clean"):
        assert feed.pz(command).exit_code == 0
    assert (sorted(feed.root.rglob("*")), len(list((tmp_path / "t").iterdir()))) == (before, 1)
