"""Servers, tables and disks as people have them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from support.processes import wait_until
from support.projects import settings
from support.tables import MYSQLS, SERVERS, on

THREE = "select range as id, 'new' as note from range(3)"
NEW = [(0, "new"), (1, "new"), (2, "new")]


@contextmanager
def globally(tables, **variables):
    """MySQL's defaults for new sessions, which the other tests of that server share."""
    old = {name: tables.sql(f"select @@global.{name}")[0][0] for name in variables}
    with closing(tables.place.open()) as db, db.cursor() as cursor:
        try:
            for name, value in variables.items():
                cursor.execute(f"set global {name} = %s", [value])
            yield
        finally:
            for name, value in old.items():
                cursor.execute(f"set global {name} = %s", [value])


def write_in_every_way(tables, entity="t"):
    for strategy in ("replace", "append", "replace"):
        tables.put("select 0 as id, 'old' as note", strategy, entity)
    tables.put(THREE, "merge", entity, keys="id")


@on(*MYSQLS)
def test_the_servers_defaults_change_no_read(tables):
    tables.sql("create table t (id char(3))", "insert into t values (1), (2), (3), (4), (5)")
    odd = {"sql_select_limit": 3, "max_join_size": 1, "group_concat_max_len": 4}
    with globally(tables, sql_mode="ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_ZERO_DATE", **odd):
        assert tables.get() == [("1",), ("2",), ("3",), ("4",), ("5",)]
        joined = "select group_concat(id order by id) as ids from t"
        assert tables.get(entity="q", query=joined) == [("1,2,3,4,5",)]


@on(*MYSQLS)
def test_a_read_never_sees_what_is_not_committed(tables):
    tables.sql("create table t (id int)", "insert into t values (1)")
    isolation = "transaction_isolation" if tables.system == "mysql" else "tx_isolation"
    with globally(tables, **{isolation: "READ-UNCOMMITTED"}), closing(tables.place.open()) as other:
        other.begin()
        other.cursor().execute("delete from t")
        assert tables.get() == [(1,)]


@on(*MYSQLS)
def test_a_cautious_server_takes_every_strategy(tables):
    keyed = "sql_require_primary_key" if tables.system == "mysql" else "innodb_force_primary_key"
    odd = {keyed: 1, "sql_safe_updates": 1, "sql_select_limit": 1}
    with globally(tables, default_storage_engine="MyISAM", **odd):
        write_in_every_way(tables)
        assert tables.put(THREE, "replace").notices == ()
        assert tables.get() == NEW


@on(*MYSQLS)
def test_a_merge_may_have_four_long_text_keys(tables):
    keys = ", ".join(f"repeat('é', 254) || range as {name}" for name in "abcd")
    for count in (2, 3):
        tables.put(f"select {keys}, {count} as n from range({count})", "merge", keys=list("abcd"))
    assert tables.rows_of("t", "n") == [(3,), (3,), (3,)]


@on(*MYSQLS)
def test_an_invisible_column_is_written_and_read_by_name(tables):
    tables.sql("create table t (id int, note text invisible)")
    write_in_every_way(tables)
    assert tables.get() == [(0,), (1,), (2,)]
    assert tables.get(columns={"id": "int", "note": "varchar"}) == NEW


@on(*MYSQLS)
def test_a_value_that_the_server_cannot_send_is_never_null(tables):
    tables.sql("create table t (b longblob)", "insert into t values (repeat('x', 9000000))")
    with globally(tables, max_allowed_packet=16 * 2**20):
        before = tables.fingerprint()
        twice = tables.source(query="select concat(b, b) as b from t")
        outcome = tables.write(r=f"select octet_length(b) from {twice}").attempt(["r"])
        tables.sql("update t set b = repeat('y', 9000000)")
        assert tables.fingerprint() != before
    assert (outcome.error.code, "max_allowed_packet" in outcome.error.message) == ("PZ0105", True)
    with globally(tables, max_allowed_packet=64 * 2**20):
        assert tables.get("octet_length(b)") == [(9_000_000,)]


@on(*MYSQLS)
def test_a_blob_whose_hex_is_over_the_limit_arrives_whole_or_is_refused(tables):
    tables.sql("create table t (b longblob)", "insert into t values (repeat('x', 9000000))")
    with globally(tables, max_allowed_packet=16 * 2**20):
        outcome = tables.write(r=f"select octet_length(b) from {tables.source()}").attempt(["r"])
    if outcome.errors:  # MariaDB cannot make so long a text.
        assert outcome.error.code == "PZ0105"
    else:
        with tables.staging(outcome) as db:
            assert db.execute("from staging.r").fetchall() == [(9_000_000,)]


@on(*MYSQLS)
def test_any_other_warning_of_a_read_is_passed_on(tables):
    source = tables.source(query="select cast('12 apples' as signed) as n")
    [warning] = tables.write(r=f"from {source}").run()["src_it__t"].warnings
    assert "12 apples" in warning.message


@on(*SERVERS)
def test_an_updatable_view_takes_every_strategy(tables):
    tables.sql(
        "create table below (id int, note text, kind int default 1)",
        "insert into below values (7, 'other', 2)",
        "create view t as select id, note from below where kind = 1",
    )
    write_in_every_way(tables)
    assert tables.rows_of("below", "id, note") == [*NEW, (7, "other")]


@on("postgres")
def test_tables_in_a_publication_take_every_strategy(tables):
    tables.sql("create table older (id int, note text); create table odd (id int, doc json)")
    tables.sql("create publication everything for all tables")
    tables.put(THREE, "merge", "older", keys="id")
    tables.put(THREE)
    tables.sql("update _pz_deliveries set delivered_at = '2000-01-01'")
    write_in_every_way(tables)
    assert tables.rows_of() == tables.rows_of("older") == NEW
    assert tables.sql("select count(*) from _pz_deliveries") == [(1,)]
    assert "primary key" in tables.refused("select 1 as id", "replace", "odd").hint


@on("postgres")
@pytest.mark.parametrize(
    ("column", "upcoming"),
    [
        ("serial", 7),
        ("int generated always as identity", 7),
        ("int generated by default as identity (start 1 increment 10)", 11),
        ("int generated by default as identity (start 100)", 100),
    ],
)
def test_a_sequence_goes_on_after_the_ids_that_were_given(tables, column, upcoming):
    tables.sql(f"create table t (id {column}, n int)")
    tables.put("select unnest([5, 6]) as id, 1 as n")
    tables.put("select 2 as id, 1 as n")
    assert tables.sql("insert into t (n) values (0) returning id") == [(upcoming,)]


@on("duckdb")
def test_a_duckdb_sequence_goes_on_after_the_ids_that_were_given(tables):
    tables.sql("create sequence ids", "create table t (id int default nextval('ids'), n int)")
    tables.put("select 6 as id, 1 as n")
    tables.put("select 2 as id, 1 as n")
    assert tables.sql("insert into t (n) values (0) returning id") == [(7,)]


@on("postgres")
def test_a_merge_on_another_key_keeps_the_ids_that_are_generated_always(tables):
    tables.sql("create table t (id int generated always as identity, code text, n int)")
    for n in (1, 2):
        tables.put(f"select 5 as id, 'a' as code, {n} as n", "merge", keys="code")
    error = tables.refused("select 6 as id, 'a' as code, 3 as n", "merge", keys="code")
    assert "GENERATED ALWAYS" in error.message
    assert tables.rows_of() == [(5, "a", 2)]


@on(*SERVERS)
def test_writes_to_one_table_take_turns_under_any_spelling(tables, tmp_path, request):
    database = tables.place.connection["database"]
    is_postgres = tables.system == "postgres"
    name = "t" * 63
    other = type(tables)(tables.system, request, tmp_path / "other")
    if is_postgres:
        spelling, hold = f"public.{name}long", f"lock table {name} in share mode"
        waiting = "select wait_event from pg_stat_activity where wait_event_type = 'Lock'"
    else:
        spelling, hold = f"{database}.{name}", f"select * from {name} for update"
        other.connect(database="mysql")
        waiting = (
            "select info from information_schema.processlist where info regexp '^(DEL|SELECT GET)'"
        )
    tables.sql(f"create table {name} (id int, note text)", f"insert into {name} values (9, '')")
    with ThreadPoolExecutor() as pool, closing(tables.place.open()) as holder:
        holder.cursor().execute("begin")
        holder.cursor().execute(hold)
        writes = [pool.submit(tables.put, THREE, "replace", name)]
        wait_until(lambda: len(tables.sql(waiting)) == 1)
        writes.append(pool.submit(other.put, THREE, "replace", spelling))
        wait_until(lambda: len(tables.sql(waiting)) == 2)
        waits = str(tables.sql(waiting))
        holder.cursor().execute("commit")
        assert [write.result().rows for write in writes] == [3, 3]
    assert ("advisory" if is_postgres else "GET_LOCK") in waits
    assert tables.rows_of(name) == NEW


@on("duckdb")
def test_a_duckdb_file_is_compressed_and_staging_is_not(tables):
    tables.write(settings(engine={"threads": 1}))
    tables.sink("select range % 3 as n from range(300000)")
    setting = f"select current_setting('force_compression') from {tables.source()} limit 1"
    outcome = tables.write(r=setting).run()
    with tables.staging(outcome) as db:
        assert db.execute("select lower(columns(*)) from staging.r").fetchall() == [
            ("uncompressed",)
        ]
    used = "select distinct compression from pragma_storage_info('t') where segment_type = 'BIGINT'"
    methods = tables.sql(used)
    assert methods
    assert ("Uncompressed",) not in methods


@on("duckdb")
def test_a_duckdb_file_gets_the_kinds_of_compression_that_the_store_does_without(tables):
    tables.write(settings(store="on"))
    tables.sink("select 'the order number ' || range as note from range(300000)")
    tables.run()
    used = "select compression from pragma_storage_info('t') where segment_type = 'VARCHAR'"
    assert {method for (method,) in tables.sql(used)} & {"FSST", "DICT_FSST"}


# The file is larger than the limit already, so it cannot grow, while the work folder's files can.
WITH_FULL_DISK = """
import os, resource, sys
from pz_core.cli import main
size = os.path.getsize(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
main(["run", "--project", sys.argv[2]])
"""


@on("duckdb", "sqlite")
def test_a_file_that_cannot_grow_is_a_storage_error_and_keeps_its_rows(tables):
    noise = {"sqlite": "randomblob(8000000)", "duckdb": "hash(range) from range(1000000)"}
    tables.sql(f"create table ballast as select {noise[tables.system]}")
    tables.sql("create table t as select 1 as v")
    tables.sink("select (hash(range) >> 34)::int as v from range(125000)")
    command = [sys.executable, "-c", WITH_FULL_DISK, tables.place.connection["path"], tables.root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    output = done.stdout + done.stderr
    assert (done.returncode, "error PZ0370: cannot use" in output) == (1, True), output
    assert "{" not in output
    assert tables.sql("select count(*) from t") == [(1,)]


@on("postgres", "duckdb")
def test_a_marker_id_does_not_use_up_the_sequence(tables):
    tables.sql("create sequence s", "create table t (id int default nextval('s'), note text)")
    [warning] = tables.put("select 2147483647 as id, 'unknown' as note").warnings
    assert "may yet give" in warning.message
    tables.sql("insert into t (note) values ('next')")
    assert tables.rows_of("t", "id") == [(1,), (2147483647,)]
