"""A source is read when it is selected and may have changed, or when nothing can stand in."""

import os
import shutil
from datetime import UTC, datetime

import pytest
import yaml

from pz_core import disk
from support.increments import ALL_CONNECTIONS, EVENTS, NEW_EVENTS, appending
from support.projects import CONNECTIONS, DB, READ_ORDERS, into, ref, sidecar
from support.stores import LARGE, ORDERS, SOURCE, ran, warned

TOTAL = into("t", f"select sum(amount) as total from {ORDERS}")
API_ORDERS = "{{ source('api', 'orders') }}"
EVERY_FILE = into("t", "select sum(n) from {{ source('raw', 'parts', path: 'parts/*.csv') }}")


def test_a_file_that_is_rewritten_with_its_old_size_and_time_is_read_again(storing):
    storing.orders(1).write(a=TOTAL).run()
    file = storing.root / "data/orders.csv"
    before = file.stat()
    storing.orders(2)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    storing.run()
    assert storing.output("t/*.csv") == [(2,)]


def test_a_file_within_its_clocks_grain_is_read_again(storing, monkeypatch):
    """As on a disk that keeps whole seconds, where a second write can leave the same stamp."""
    frozen = disk.stamp(storing.orders(1).root / "data/orders.csv")
    frozen = frozen._replace(changed_ns=(frozen.changed_ns // 10**9 + 3600) * 10**9)
    real = disk.stamp
    monkeypatch.setattr(disk, "stamp", lambda p: frozen if p.name == "orders.csv" else real(p))
    storing.write(a=TOTAL).run()
    os.utime(storing.orders(2).root / "data/orders.csv", ns=(0, frozen.modified_ns))
    storing.run()
    assert storing.output("t/*.csv") == [(2,)]


def test_the_same_rows_are_the_same_version_and_are_not_stored_twice(storing):
    storing.orders(1, 2).write(a=TOTAL).run()
    files = storing.stored("data")
    assert (ran(storing.orders(1, 2).run()), storing.stored("data")) == ({SOURCE}, files)
    assert ran(storing.run()) == set()


def test_the_plan_says_what_became_of_the_files(storing):
    storing.write({"data/parts/1.csv": "n\n1\n", "data/parts/2.csv": "n\n2\n"}, a=EVERY_FILE).run()
    storing.write({"data/parts/3.csv": "n\n4\n"})
    assert {rest.split("(")[-1] for _, rest in storing.plan().values()} == {
        "raw.parts has a new file)"
    }
    storing.run()
    (storing.root / "data/parts/1.csv").unlink()
    assert "raw.parts has lost a file" in storing.plan()["a"][1]
    storing.run()
    assert storing.output("t/*.csv") == [(6,)]


def test_one_that_is_not_selected_is_not_read_and_its_age_is_given(storing):
    storing.write(a=TOTAL).run()
    shutil.rmtree(storing.root / "data")
    outcome = storing.write(a=TOTAL + " where id > 1").run("a")
    assert (ran(outcome), storing.output("t/*.csv")) == ({"a", "lake.t"}, [(50,)])
    assert "seconds ago" in outcome[SOURCE].notices[0].replace("second ago", "seconds ago")
    assert storing.attempt("a", fresh=True).error.code == "PZ0312"
    assert storing.attempt().error.code == "PZ0312"


def test_it_is_read_once_its_options_or_its_connection_lead_elsewhere(storing):
    storing.write({"data/two.csv": "amount\n2\n", "other/two.csv": "amount\n3\n"}, a=TOTAL).run()
    storing.write(a=TOTAL.replace("'orders'", "'orders', path: 'two.csv'"))
    assert "read options of raw.orders changed" in storing.plan("-s", "a")[SOURCE][1]
    storing.run("a")
    assert storing.output("t/*.csv") == [(2,)]
    storing.write({"connections.yml": CONNECTIONS.replace("data", "other")}).run("a")
    assert storing.output("t/*.csv") == [(3,)]
    tuned = CONNECTIONS.replace("data", "other, max_concurrency: 1")
    assert ran(storing.write({"connections.yml": tuned, "other/two.csv": "x"}).run("a")) == set()


def test_a_large_csv_is_stored_with_the_columns_that_later_sql_asks_for(storing):
    DB.execute(f"copy ({LARGE}) to '{storing.root}/data/orders.csv'")
    storing.write(a=f"select max(id) from {ORDERS}").run()
    (storing.root / "data/orders.csv").unlink()
    storing.write(a=f"select count(note) from {ORDERS}").run("a")
    assert storing.query("from a") == [(150000,)]


class TestParquetInPlace:
    @pytest.fixture
    def project(self, storing):
        DB.execute(f"copy ({LARGE}) to '{storing.root}/data/big.parquet'")
        return storing.write(a="select * from {{ source('raw', 'big', format: 'parquet') }}")

    def test_is_never_copied(self, project):
        project.run()
        assert (project.stored("data"), ran(project.run())) == ([], set())
        assert ran(project.write(b=f"select count(*) from ({ref('a')})").run("b")) == {"b"}
        assert project.query("select count(*) from a, b") == [(150000,)]

    def test_has_no_stored_result_once_it_has_changed(self, project):
        project.run()
        DB.execute(f"copy ({LARGE} where id > 0) to '{project.root}/data/big.parquet'")
        assert "PZ0542" in project.pz("query", "from a").output
        outcome = project.run("a")
        assert (outcome["a"].rows, warned(outcome)) == (149999, [])


def test_what_a_read_warned_of_is_said_again(storing):
    storing.write({"data/orders.csv": "id,amount,note\n1,1,café\n".encode("cp1252")}, a=TOTAL)
    assert warned(storing.run()) == warned(storing.run()) == warned(storing.run("a")) == ["PZ0333"]


def test_a_shape_that_has_drifted_fails_also_where_the_file_is_unchanged(storing):
    storing.configure(on_source_drift="warn").write(a=TOTAL).run()
    storing.write({"data/orders.csv": "amount\n1\n"}).run()
    assert storing.configure(on_source_drift="fail").attempt().error.code == "PZ0331"
    storing.pz("schema", "accept")
    assert (warned(storing.run()), storing.output("t/*.csv")) == ([], [(1,)])


@pytest.mark.parametrize(
    ("selection", "exit_code"),
    [(["--all"], 1), (["-s", "source:raw.orders+"], 1), (["-s", "a"], 0)],
)
def test_a_test_reads_the_sources_that_it_selects(storing, selection, exit_code):
    storing.orders(1).write(sidecar("a", checks=[{"unique": "amount"}]), a=READ_ORDERS).run()
    assert storing.orders(1, 1).pz("test", *selection).exit_code == exit_code


@pytest.mark.parametrize("target", ["default", "dev"])
def test_an_increment_never_stands_in_for_the_whole_source(storing, target):
    dev = {"connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}
    storing.configure(targets={"dev": dev}).write(a=appending("t", NEW_EVENTS))
    for rows in ("id\n1\n", "id\n1\n2\n"):
        storing.write({"data/events.csv": rows}).run()
    storing.write(a=into("whole", f"from {EVENTS}"))
    assert storing.run_with("a+", target)["lake.whole"].rows == 2


@pytest.mark.parametrize("trial", [["preview", "a"], ["preview", SOURCE], ["test"]])
def test_a_preview_or_a_test_never_replaces_a_latest_result(storing, trial):
    storing.orders(1).write(sidecar("a", checks=[{"not_null": "total"}]), a=TOTAL).run()
    storing.orders(2)
    for flags in ([], ["--fresh"]):
        assert storing.pz(*trial, *flags).exit_code == 0
    assert ran(storing.run("a")) == set()
    assert storing.query(f"select total, amount from a, {SOURCE}") == [(1, 1)]


class TestAnEntityThatTheProjectWrites:
    def test_is_read_again_once_it_has_been_written(self, storing):
        storing.write({"connections.yml": ALL_CONNECTIONS}).orders(1).write(
            a=into("t", READ_ORDERS, "duck", strategy="replace"),
            b=into("sum", "select sum(amount) from {{ source('duck', 't') }}"),
        ).run()
        assert ran(storing.run("b")) == set()
        storing.orders(2).run("+a b")
        assert storing.output("sum/*.csv") == [(2,)]
        storing.orders(3).run("+a")
        storing.run("b")
        assert storing.output("sum/*.csv") == [(3,)]

    def test_is_seen_as_it_is_by_the_sql_that_adds_to_it(self, storing):
        loaded = "{{ source('lake', 'log', columns: {'id': 'bigint'}) }}"
        new = f"select id from {ORDERS} where id not in (from {loaded})"
        storing.write(a=appending("log", new)).orders(1).run()
        storing.orders(1, 2).run([SOURCE])
        for _ in range(2):
            storing.run(["lake.log"])
        assert storing.output("log/*.csv") == [(1,), (2,)]


def test_a_full_write_renews_a_position_from_a_stored_source(storing):
    storing.write({"data/events.csv": "id\n1\n"}, a=appending("t", NEW_EVENTS)).run()
    storing.write({"data/events.csv": "id\n1\n2\n"}, a=into("t", f"from {EVENTS}")).run(["a"])
    storing.run()
    storing.write({"data/events.csv": "id\n1\n2\n3\n"}, a=appending("t", NEW_EVENTS)).run()
    assert storing.output("t/*.csv") == [(1,), (2,), (3,)]


class TestWindows:
    @pytest.fixture
    def project(self, storing):
        day = "select {{ partition_start.date }} as day, sum(n) as total"
        visits = "{{ source('raw', 'visits', window_column: 'day') }}"
        return storing.write(
            sidecar("a", partitions={"every": "day", "start": "2026-01-01"})
            | {"data/visits.csv": "day,n\n2026-01-01,1\n2026-01-02,2\n2026-01-03,3\n"},
            a=into("t", f"{day} from {visits}", window_column="day"),
        )

    def test_one_of_a_stored_range_stands_in(self, project):
        project.run(["src_raw__visits"], partition="2026-01-01..2026-01-03")
        (project.root / "data/visits.csv").unlink()
        assert ran(project.run("a", partition="2026-01-02")) == {"a", "lake.t"}
        assert project.output("t/*.csv", "total") == [(2,)]
        assert project.attempt("a", partition="2026-01-03..2026-01-04").error.code == "PZ0312"

    def test_one_that_was_read_before_its_end_does_not(self, project):
        day = f"{datetime.now(UTC):%Y-%m-%d}"
        for rows in (f"{day},1\n", f"{day},1\n{day},2\n"):
            project.write({"data/visits.csv": f"day,n\n{rows}"}).run("a", partition=day)
        assert project.output("t/*.csv", "total") == [(3,)]

    def test_needs_no_trigger_of_its_own(self, project):
        project.configure(schedules=[{"name": "s", "cron": "@daily", "select": "a"}])
        assert project.compile().warnings == ()

    def test_only_those_whose_rows_have_changed_are_written(self, project):
        project.run(partition="2026-01-01..2026-01-03")
        stamps = {file: disk.stamp(project.root / file) for file in project.files()}
        project.write({"data/visits.csv": project.text("data/visits.csv") + "2026-01-02,10\n"})
        project.run(partition="2026-01-01..2026-01-03")
        changed = [f for f, stamp in stamps.items() if disk.stamp(project.root / f) != stamp]
        assert changed == ["out/t/t-2026-01-02.csv"]
        assert project.query("select total from a") == [(1,), (12,), (3,)]


class TestAnApi:
    @pytest.fixture
    def project(self, storing, http_api, monkeypatch):
        monkeypatch.setenv("URL", http_api.url)
        monkeypatch.setenv("TOKEN", "the-first-token")
        http_api.add("orders", {"id": 1}, {"id": 2})
        auth = {"type": "bearer", "token": "${TOKEN}"}
        api = {"connector": "http", "base_url": "${URL}", "auth": auth, "headers": {"X-Shop": "a"}}
        connections = CONNECTIONS + yaml.safe_dump({"api": api})
        rank = f"select payload.id::int as id, row_number() over () as rank from {API_ORDERS}"
        return storing.write({"connections.yml": connections}, a=into("t", rank))

    def test_is_read_and_what_follows_is_reused_if_its_rows_are_the_same(self, project, http_api):
        project.run()
        assert "only if api.orders has changed" in project.plan()["a"][1]
        assert ran(project.run()) == {"src_api__orders"}
        http_api.collections.clear()
        http_api.add("orders", {"id": 2}, {"id": 1})
        project.run()
        assert project.output("t/*.csv") == [(1, 2), (2, 1)]

    @pytest.mark.parametrize("columns", ["max(pz_fetched_at)", "*"])
    def test_is_a_new_version_each_time_if_sql_can_see_the_time_of_the_read(self, project, columns):
        project.write(b=f"select {columns} from {API_ORDERS}").run()
        assert "b" in ran(project.run())

    def test_stands_in_with_other_credentials_or_none(self, project, monkeypatch):
        project.run()
        monkeypatch.setenv("TOKEN", "another-token")
        assert ran(project.run("a")) == set()
        monkeypatch.delenv("TOKEN")
        monkeypatch.delenv("URL")
        assert ran(project.run("a")) == set()
        assert project.pz("run").exit_code == 2
        assert project.attempt("a", fresh=True).error.code == "PZ0103"
        assert b"the-first-token" not in project.artifacts()

    def test_is_read_when_a_header_has_changed(self, project):
        project.run()
        project.write(
            {"connections.yml": project.text("connections.yml").replace(": a\n", ": b\n")}
        )
        assert ran(project.run("a")) == {"src_api__orders"}

    def test_previews_of_other_options_share_one_read(self, project, http_api):
        project.run()
        project.write(a="from {{ source('api', 'orders', columns: {'id': 'varchar'}) }}")
        for _ in range(3):
            assert project.pz("preview", "a").exit_code == 0
        assert (len(http_api.calls), project.query("select payload.id from src_api__orders")) == (
            2,
            [(1,), (2,)],
        )


class TestARetry:
    @pytest.fixture
    def project(self, storing):
        storing.write({"out/u": "in the way"}, a=TOTAL, b=TOTAL.replace("'t'", "'u'")).orders(1)
        assert storing.pz("run").exit_code == 1
        (storing.root / "out/u").unlink()
        storing.orders(2).run([SOURCE], step="an orchestrator's")
        return storing

    def test_sees_the_version_that_its_run_saw(self, project):
        retry = project.pz("retry")
        assert (retry.exit_code, "PZ0543" in retry.output) == (0, True)
        assert project.output("t/*.csv") == project.output("u/*.csv") == [(1,)]
        assert project.query(f"select amount from {SOURCE}") == [(2,)]

    def test_warns_if_it_writes_a_window_from_an_overtaken_source(self, storing):
        days = "{{ source('raw', 'days', window_column: 'day') }}"
        storing.write(
            sidecar("a", partitions={"every": "day", "start": "2026-01-01"})
            | {"data/days.csv": "day\n2026-01-01\n", "out/t": "in the way"},
            a=into("t", f"select day, amount from {days}, {ORDERS}", window_column="day"),
        )
        assert storing.pz("run", "--partition", "2026-01-01").exit_code == 1
        (storing.root / "out/t").unlink()
        storing.orders(2).run([SOURCE], step="an orchestrator's")
        assert "PZ0543" in storing.pz("retry").output

    def test_reads_anew_with_fresh(self, project):
        assert project.orders(3).pz("retry", "--fresh").exit_code == 0
        assert project.output("u/*.csv") == [(3,)]

    def test_warns_if_that_version_is_gone(self, project):
        for file in project.stored("data"):
            file.unlink()
        assert "that this run first saw is gone" in project.pz("retry").output
        assert project.output("u/*.csv") == [(2,)]


class TestBorrowing:
    @pytest.fixture
    def project(self, storing):
        dev = {"connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}
        storing.configure(targets={"dev": dev}).orders(1).write(a=TOTAL).run()
        return storing.orders(2)

    def test_takes_the_newest_result_and_changes_nothing_of_the_lenders(self, project):
        before = [(file, file.read_bytes()) for file in project.stored()]
        assert "by the target default" in project.run_with("a", "dev")[SOURCE].notices[0]
        assert project.output("dev/t/*.csv") == [(1,)]
        project.run_with(target="dev")
        project.run_with("a", "dev")
        assert project.output("dev/t/*.csv") == [(2,)]
        project.pz("clean", "--store", "--target", "dev")
        assert [(file, file.read_bytes()) for file in project.stored()] == before
        project.orders(3).run()
        project.run_with("a", "dev")
        assert project.output("dev/t/*.csv") == [(3,)]

    def test_never_takes_the_rows_of_another_place(self, project):
        places = {"lake": {"root": "out/dev"}, "raw": {"root": "few"}}
        project.configure(targets={"dev": {"connections": places, "sources_from": "default"}})
        project.write({"few/orders.csv": "amount\n7\n"}).run_with("a", "dev")
        assert project.output("dev/t/*.csv") == [(7,)]


@pytest.mark.parametrize(
    ("triggers", "warnings"),
    [
        ({"schedules": [{"name": "s", "cron": "@daily", "select": "a"}]}, 2),
        ({"schedules": [{"name": "s", "cron": "@daily", "select": "+a"}]}, 0),
        ({"sensors": [{"name": "w", "select": "source:raw.orders"}]}, 1),
        (
            {
                "sensors": [{"name": "w", "select": "source:raw.orders"}],
                "schedules": [{"name": "s", "cron": "@daily", "select": "source:raw.more"}],
            },
            0,
        ),
    ],
)
def test_a_trigger_that_depends_on_a_source_which_none_selects_gets_a_warning(
    storing, triggers, warnings
):
    storing.configure(**triggers).write(a=f"{TOTAL}, {{{{ source('raw', 'more') }}}}")
    assert [each.code for each in storing.compile().warnings] == ["PZ0252"] * warnings
    assert storing.configure("off", **triggers).compile().warnings == ()


@pytest.mark.parametrize(
    ("calendar", "select", "warnings"),
    [
        ("select current_date", "source:raw.*+", 1),
        ("select '{{ run_started_at }}'", "source:raw.*+", 1),
        ("select current_date", "+a", 0),
        ("select date '2026-01-01'", "source:raw.*+", 0),
    ],
)
def test_so_does_one_that_depends_on_a_pipeline_which_changes_by_itself(
    storing, calendar, select, warnings
):
    storing.configure(schedules=[{"name": "s", "cron": "@daily", "select": select}])
    storing.write(calendar=calendar, a=f"{TOTAL}, {{{{ ref('calendar') }}}}")
    assert [each.code for each in storing.compile().warnings] == ["PZ0252"] * warnings
