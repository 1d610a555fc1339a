"""What Postgres, MySQL and MariaDB all do."""

import socket
from contextlib import closing
from functools import partial

import pytest

import pz_core
from support.dagster_runs import Daemon
from support.increments import appending
from support.places import Trial
from support.processes import wait_until
from support.projects import Outcome, settings

pytestmark = pytest.mark.server
THREE = "select range as id, 'old' as note from range(3)"


@pytest.fixture(
    params=[
        pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in ("postgres", "mysql", "mariadb")
    ]
)
def trial(request, tmp_path):
    return Trial(tmp_path / "project", request.getfixturevalue(f"{request.param}_place"))


def is_postgres(trial):
    return trial.place.connection["connector"] == "postgres"


def test_a_wrong_host_password_database_and_table_each_say_so(trial, closed_port):
    trial.write(r=f"from {trial.source('gone')}")
    mistakes = {
        "PZ0310": {"port": closed_port},
        "PZ0311": {"password": "hunter22"},
        "PZ0301": {"database": "nope"},
        "PZ0312": {},
    }
    for code, change in mistakes.items():
        result = trial.connect(**change).pz("validate", "--connect")
        assert (result.exit_code, f"error {code}" in result.output) == (2, True), result.output
        assert "hunter22" not in result.output


def test_tls_that_is_required_is_never_done_without(trial):
    trial.connect(ssl_mode="VerifyFull").write(r=f"from {trial.source()}")
    assert "SSL" in trial.attempt().error.message


def test_an_existing_table_keeps_its_rows_constraints_and_views(trial):
    trial.place.sql(
        "create table t (id int primary key, note varchar(5) not null, kept int default 7)",
        "create view v as select id, kept from t",
    )
    trial.put(THREE, "replace")
    assert "note" in trial.refused("select 1 as id, null as note", "replace").message
    assert trial.refused("select 1 as id, 'short   ' as note", "replace").code == "PZ0332"
    trial.place.sql("update t set kept = 8")
    trial.put("select range as id, 'new' as note from range(2, 4)", "merge", keys="id")
    assert trial.place.sql("select * from v order by id") == [(0, 8), (1, 8), (2, 8), (3, 7)]


def test_a_finer_time_than_its_column_is_refused(trial):
    trial.place.sql("create table t (ts timestamp(0) null)")
    assert trial.refused("select timestamp '2024-01-01 00:00:00.6' as ts").code == "PZ0332"


def test_a_commit_whose_answer_is_lost_adds_its_rows_once(trial):
    trial.put(THREE)
    trial.place.proxy.cut(on=b"COMMIT\0" if is_postgres(trial) else b"\x03COMMIT")
    trial.put(THREE)
    assert (trial.place.proxy.cuts, trial.get("count(*)")) == (1, [(6,)])


def test_only_declared_columns_and_new_rows_cross_the_network(trial):
    trial.put("select range as id, repeat('x', 100) as wide, range as n from range(20000)")
    sync = {"mode": "incremental", "cursor": "id"}
    trial.write(r=appending("copy", f"from {trial.source(sync=sync, columns={'id': 'int'})}"))
    for budget, rows in (600_000, 20000), (20_000, 0):
        trial.place.proxy.cut(after_bytes=budget, times=9)
        assert trial.run("r")["lake.copy"].rows == rows


def test_a_query_is_read_like_a_table(trial):
    trial.put(THREE)
    query = "select id * 2 as twice from t where note like 'o%';"
    assert trial.get(entity="q", query=query) == [(0,), (2,), (4,)]


def endless_query(trial):
    return f"select {'pg_sleep(600)::text' if is_postgres(trial) else 'sleep(600)'} as nap"


def is_sleeping(trial):
    listing = "info from information_schema.processlist"
    if is_postgres(trial):
        listing = "query from pg_stat_activity where state = 'active'"
    return any(text and "600" in text for (text,) in trial.place.sql(f"select {listing}"))


def test_a_sensors_slow_query_is_cancelled_at_its_deadline(trial, monkeypatch):
    monkeypatch.setattr("pz_core.operations.fingerprints._DEADLINE_SECONDS", 3)
    trial.place.sql(f"create view t as {endless_query(trial)}")
    trial.write(settings(sensors=[{"name": "watch"}]), r=f"from {trial.source()}")
    listing = "pg_stat_activity where datname = current_database() and state = 'active'"
    if not is_postgres(trial):
        listing = "information_schema.processlist where db = database() and info is not null"
    with Daemon(trial) as daemon:
        assert daemon.tick() is None
    assert "no answer within 3 seconds" in daemon.said
    wait_until(lambda: trial.place.sql(f"select count(*) from {listing}") == [(1,)], seconds=30)


def test_a_silent_server_is_given_up_on_and_a_cancel_ends_its_query(trial):
    sleep, sleeping = endless_query(trial), partial(is_sleeping, trial)
    trial.connect(timeout="300ms").write(r=f"from {trial.source(query=sleep)}")
    assert "did not answer" in trial.attempt().error.message
    wait_until(lambda: not sleeping())
    trial.connect(command_timeout_seconds=0).write(settings(engine={"node_timeout": "300ms"}))
    assert trial.attempt().error.code == "PZ0525"
    wait_until(lambda: not sleeping())
    with pz_core.run(trial.write(settings(engine={})).compile()) as run:
        events = iter(run)
        next(events)
        wait_until(sleeping)
    wait_until(lambda: not sleeping())


class TestAServerThatHangsAndSoTakesNoCancel:
    @pytest.fixture(autouse=True)
    def hanging(self, trial):
        trial.place.proxy.hang_on = b"hang_here"
        trial.write(r=f"from {trial.source(query='select 1 as hang_here')}")

    def test_is_given_up_on(self, trial):
        trial.connect(timeout="300ms", retry={"max_attempts": 1})
        assert "did not answer" in trial.attempt().error.message

    def test_does_not_keep_a_cancelled_run_from_ending(self, trial):
        with pz_core.run(trial.compile()) as run:
            events = iter(run)
            next(events)
            wait_until(lambda: trial.place.proxy.hangs)
            run.cancel()
            assert Outcome(events).status == "cancelled"


def test_a_host_that_accepts_and_never_speaks_times_out(trial):
    is_postgres = trial.place.connection["connector"] == "postgres"
    limit = {"connect_timeout_seconds": 1} if is_postgres else {"connect_timeout": "1s"}
    with closing(socket.create_server(("127.0.0.1", 0))) as mute:
        trial.connect(port=mute.getsockname()[1], retry={"max_attempts": 1}, **limit)
        assert trial.write(r=f"from {trial.source()}").attempt().error.code == "PZ0310"
