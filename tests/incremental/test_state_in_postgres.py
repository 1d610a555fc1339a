"""State on a Postgres server that others use too: its schemas, settings and poolers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from pz_core.state.location import open_state
from support.increments import NEW_EVENTS, appending
from support.places import Trial
from support.processes import wait_until
from support.projects import REPO, settings
from support.servers.databases import new_database
from support.servers.postgres import left_in_the_pool, pgbouncer

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

ADVISORY_LOCKS = "select count(*) from pg_locks where locktype = 'advisory'"


class Loader(Trial):
    """Appends new events to a file, with its state in the connection `it`."""

    def __init__(self, root, place, schema="pz"):
        super().__init__(root, place)
        state = {"backend": "postgres", "connection": "it", "schema": schema}
        self.write(settings(state=state), a=appending("t", NEW_EVENTS))

    def with_events(self, last):
        rows = "".join(f"{n},x\n" for n in range(1, last + 1))
        return self.write({"data/events.csv": f"id,note\n{rows}"})

    def load(self, last):
        """Lets the source grow to the id `last`, and returns how many rows a run appends."""
        return self.with_events(last).run()["lake.t"].rows


def tables_in(place, schema):
    listed = place.sql(f"select tablename from pg_tables where schemaname = '{schema}'")
    return {name for (name,) in listed}


USERS_TABLES = {
    "deliveries": ("id int, parcel text", (1, "books")),
    "history": ("project text, note text", ("test", "began")),
    "meta": ("key text primary key, value text not null", ("version", "7")),
    "marks": ("project text, name text", ("test", "A")),
}


@pytest.mark.parametrize("schema", ["public", "shop"])
def test_state_lives_beside_a_users_tables_and_never_touches_them(postgres_place, tmp_path, schema):
    postgres_place.sql(f"create schema if not exists {schema}")
    for name, (columns, row) in USERS_TABLES.items():
        table = f"{schema}.{name}"
        postgres_place.sql(f"create table {table} ({columns})", f"insert into {table} values {row}")
    loader = Loader(tmp_path, postgres_place, schema)
    with closing(postgres_place.open()) as owner:
        # Even a read of these tables would now fail.
        owner.execute(f"alter database {owner.info.dbname} set lock_timeout = '1s'")
        owner.execute(f"begin; set local search_path = {schema}; lock {', '.join(USERS_TABLES)}")
        assert [loader.load(2), loader.load(3)] == [2, 1]
    for name, (_, row) in USERS_TABLES.items():
        assert postgres_place.sql(f"select * from {schema}.{name}") == [row]


def test_state_in_public_leaves_the_common_names_free(postgres_place, tmp_path):
    loader = Loader(tmp_path, postgres_place, "public")
    loader.load(1)
    loader.put("select 7 as id", "replace", "positions")
    assert (loader.load(2), postgres_place.sql("select * from positions")) == (1, [(7,)])


def test_a_users_table_with_a_prefixed_name_is_not_called_damage(postgres_place, tmp_path):
    postgres_place.sql("create table pz_state_history (id int)")
    output = Loader(tmp_path, postgres_place, "public").with_events(1).pz("run").output
    assert "PZ0530" in output
    assert "has another table named pz_state_history" in output
    assert tables_in(postgres_place, "public") == {"pz_state_history"}


def test_state_that_the_first_release_kept_in_public_still_holds(postgres_place, tmp_path):
    stored = REPO / "tests/releases/postgres_state_1.sql"
    postgres_place.sql(stored.read_text(), "create table orders (id int)")
    before = tables_in(postgres_place, "public")
    assert Loader(tmp_path, postgres_place, "public").load(3) == 1
    assert tables_in(postgres_place, "public") == before | {"sink_addresses"}


@pytest.mark.parametrize("schema", ['100% "sure"?', "history"])
def test_any_name_will_do_for_the_schema(postgres_place, tmp_path, schema):
    loader = Loader(tmp_path, postgres_place, schema)
    assert [loader.load(2), loader.load(3)] == [2, 1]
    assert "positions" in tables_in(postgres_place, schema)


@pytest.mark.parametrize(
    ("setting", "opening"),
    [("idle_session_timeout", "select 1"), ("idle_in_transaction_session_timeout", "begin")],
)
def test_the_servers_idle_limits_do_not_end_the_session(postgres_place, tmp_path, setting, opening):
    database = postgres_place.connection["database"]
    project = Loader(tmp_path, postgres_place).compile().project
    postgres_place.sql(f"alter database {database} set {setting} = '1s'")

    def wait_for_the_server_to_end_a_session():
        with closing(postgres_place.open()) as idle:
            idle.execute(opening)
            alive = f"select 1 from pg_stat_activity where pid = {idle.info.backend_pid}"
            wait_until(lambda: not postgres_place.sql(alive))

    with closing(open_state(project)) as state, ExitStack() as inside:
        assert state.backend.try_lock("t")
        if opening == "begin":
            inside.enter_context(state.backend.transaction(writes=True))
        wait_for_the_server_to_end_a_session()
        inside.close()
        state.backend.confirm_locks()
        assert postgres_place.sql(ADVISORY_LOCKS) == [(1,)]


def test_state_is_durable_on_a_server_that_commits_lazily(postgres_place, tmp_path):
    database = postgres_place.connection["database"]
    postgres_place.sql(f"alter database {database} set synchronous_commit = off")
    project = Loader(tmp_path, postgres_place).compile().project
    with closing(open_state(project)) as state, state.backend.transaction(writes=True) as execute:
        assert execute("show synchronous_commit") == [("on",)]


@pytest.mark.parametrize("rotates", [0, 1])
@pytest.mark.parametrize("sessions", [1, 2, 3])
def test_a_pooler_in_transaction_mode_is_refused(postgres_port, tmp_path, sessions, rotates):
    pool = [f"default_pool_size = {sessions}", f"server_round_robin = {rotates}"]
    with (
        pgbouncer(postgres_port, "transaction", *pool) as port,
        new_database("postgres", postgres_port, through=port) as place,
    ):
        database = place.connection["database"]
        assert left_in_the_pool(port, database, sessions) == set()
        loader = Loader(tmp_path, place).with_events(1)
        output = loader.pz("run").output
        assert "PZ0530" in output
        assert "a pooler in transaction mode" in output
        assert (loader.files(), place.sql(ADVISORY_LOCKS)) == ([], [(0,)])
        assert left_in_the_pool(port, database, sessions) == set()


@pytest.mark.parametrize("sessions", [1, 20])
def test_a_pooler_in_session_mode_holds_the_state(postgres_port, tmp_path, sessions):
    with (
        pgbouncer(postgres_port, "session", f"default_pool_size = {sessions}") as port,
        new_database("postgres", postgres_port, through=port) as place,
    ):
        loader = Loader(tmp_path, place).with_events(2)
        with ThreadPoolExecutor() as pool:
            assert sum(pool.map(lambda _: loader.run()["lake.t"].rows, range(2))) == 2
        assert left_in_the_pool(port, place.connection["database"], 1) == set()


def test_state_and_a_tracked_sink_can_both_be_new_in_public(postgres_place, tmp_path):
    trial = Trial(tmp_path / "project", postgres_place).connect(timeout="20s")
    trial.write(settings(state={"backend": "postgres", "connection": "it", "schema": "public"}))
    trial.write({"data/events.csv": "id,note\n1,x\n"}).put(NEW_EVENTS, "merge", keys="id")
    assert postgres_place.sql("select id from t") == [(1,)]
