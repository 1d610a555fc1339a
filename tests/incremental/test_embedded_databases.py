import subprocess
import sys

import pytest

from support.increments import ALL_CONNECTIONS
from support.projects import into


def read_table(feed, **options):
    listed = "".join(f", {key}: {value!r}" for key, value in options.items())
    return feed.write(a=f"from {{{{ source('lite', 't'{listed}) }}}}")


def test_an_empty_text_in_a_sqlite_cursor_can_be_validated_and_loaded(feed):
    feed.sql("lite", "create table t (n integer)", "insert into t values (''), (4)")
    feed.write(a="from {{ source('lite', 't') }} where n > {{ watermark('lite', 't') }}")
    assert feed.pz("validate").exit_code == 0
    assert feed.rows("a") == [(None,), (4,)]


def test_sqlite_values_are_read_as_they_are_stored(feed):
    feed.sql(
        "lite",
        "create table t (n integer, flag boolean, ts datetime, amount numeric, raw blob, mixed)",
        "insert into t values ('', 3, '2026-01-01T10:00:00+02:00', 0.5, x'00ff', 1)",
        "insert into t values (7, 1, null, 9007199254740993, null, 'a')",
    )
    [warning] = read_table(feed).run()["src_lite__t"].warnings
    assert warning.message == "read 1 empty text in 'n' as NULL"
    assert [tuple(map(str, row)) for row in feed.rows("a")] == [
        ("None", "3", "2026-01-01 08:00:00", "0.5", "b'\\x00\\xff'", "1"),
        ("7", "1", "None", "9007199254740993.0", "None", "a"),
    ]
    feed.sql("lite", "update t set n = 'many' where n = 7")
    assert "'many' in the column 'n'" in feed.attempt().error.message
    assert read_table(feed, columns={"n": "varchar"}).rows("a") == [("",), ("many",)]


@pytest.mark.parametrize(
    ("native", "value"),
    [("numeric", "0.12345678901234567"), ("real", "'nan'::double"), ("numeric", "'007'")],
)
def test_what_sqlite_would_change_is_refused(feed, native, value):
    feed.sql("lite", f"create table t (v {native})")
    assert feed.write(a=into("t", f"select {value} as v", "lite")).attempt().error.code == "PZ0332"


@pytest.mark.parametrize(
    ("name", "hold"),
    [
        ("duck", "import duckdb; db = duckdb.connect('out/d.duckdb')"),
        ("lite", "import sqlite3; db = sqlite3.connect('out/s.db'); db.execute('begin exclusive')"),
    ],
)
def test_a_locked_file_is_waited_for_up_to_the_timeout(feed, name, hold):
    feed.sql(name, "create table t (id int)")
    impatient = ALL_CONNECTIONS.replace("path:", "timeout: 200ms, path:")
    feed.write({"connections.yml": impatient}, a=into("t", "select 1 as id", name))
    command = [
        sys.executable,
        "-c",
        f"{hold}; print(flush=True); input(); import time; time.sleep(1)",
    ]
    with subprocess.Popen(
        command, cwd=feed.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert "still locked" in feed.attempt().error.message
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        feed.write({"connections.yml": ALL_CONNECTIONS}).run()
    assert feed.delivered(f"{name}.t") == [1]


@pytest.mark.parametrize(("name", "file"), [("duck", "out/d.duckdb"), ("lite", "out/s.db")])
def test_a_file_that_is_no_database_is_left_alone(feed, name, file):
    feed.write({file: "my notes\n" * 999}, a=into("t", "select 1 as id", name))
    assert feed.attempt().error.code == "PZ0313"
    assert feed.text(file) == "my notes\n" * 999
