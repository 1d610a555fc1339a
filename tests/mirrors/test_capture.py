"""`mode: cdc`, on a server with `wal_level=logical`."""

import json
import subprocess
from contextlib import closing

import pytest

import pz_core
from pz_core.operations import fingerprint_sources
from support.mirrors import CDC, MIRROR, fetched, loaded_in_full, mirror_of
from support.places import Place, Trial
from support.processes import wait_until
from support.projects import Outcome, into, settings
from support.servers.databases import CONNECT, PASSWORD, new_database
from support.servers.postgres import pgbouncer, postgres_cluster, postgres_server
from support.tables import on

pytestmark = on("postgres")

TABLE = "create table t (id int primary key, note text, large text)"
ROWS = "insert into t values (1, 'a', null), (2, 'b', null)"
PUBLISH = "create publication pz_it for all tables"
LARGE = "(select string_agg(md5(n::text || %s), '') from generate_series(1, 3000) n)"
SLOTS = "select slot_name from pg_replication_slots where database = current_database()"


def captured(tables, *statements, **options):
    tables.sql(*statements or (TABLE, ROWS), PUBLISH)
    it = mirror_of(tables).read_with(CDC, **options)
    it.refresh()
    return it


def from_the_log(it):
    node = it.refresh()
    assert not loaded_in_full(node), node.notices
    return node


def seen_by_a_sensor(it):
    graph = it.project.compile()
    [found] = fingerprint_sources(graph, [graph.nodes[it.source]]).values()
    assert isinstance(found, str), found
    return found


def status(project):
    result = project.pz("cdc", "status", "--log-format", "json")
    lines = map(json.loads, result.stdout.splitlines())
    return result.exit_code, [line for line in lines if line["event"] == "cdc_status"]


def test_the_changes_of_several_transactions_collapse_to_their_rows(tables):
    it = captured(tables)
    tables.sql(
        "create table other as select 1",
        "insert into t values (3, 'c'), (4, 'd')",
        "update t set note = 'C' where id = 3; delete from t where id = 4",
        "begin; update t set id = 9 where id = 1; update t set id = 1 where id = 2; commit",
        "begin; savepoint s; delete from t; rollback to s; commit",
    )
    node = from_the_log(it)
    assert (fetched(node), node.rows) == ((3, 2, 1, 1), 3)
    assert (node.cdc.inserts, node.cdc.updates, node.cdc.deletes) == (2, 3, 1)
    assert fetched(from_the_log(it)) == (0, 0, 0, 0)


@pytest.mark.parametrize("identity", ["default", "full"])
def test_an_unchanged_large_value_comes_from_the_mirror_under_any_key(tables, identity):
    fill = f"update t set large = {LARGE % 'id'}"
    it = captured(tables, TABLE, f"alter table t replica identity {identity}", ROWS, fill)
    tables.sql("update t set note = 'x'")
    before = tables.place.proxy.carried
    assert len(it.rows()[0][2]) == 96_000
    assert identity == "full" or tables.place.proxy.carried - before < 96_000
    tables.sql(
        "update t set id = 7 where id = 1",
        "update t set id = 1, note = 'y' where id = 2",
        "update t set id = 2 where id = 7",
        f"insert into t values (3, 'c', {LARGE % 3})",
        "update t set id = 4 where id = 3",
        "update t set note = 'z'",
    )
    from_the_log(it)


VALUES = {
    "bool": "true",
    "char(4)": "'a'",
    "text": "e'\"a\",\\n\\\\N é BC'",
    "varchar(3)": "''",
    "numeric": "1.50",
    "numeric(9,2)": "1.5",
    "float8": "0.1::float8 + 0.2",
    "money": "1234.5",
    "bytea": "'\\x00ff'",
    "interval": "'-1 year 2 days 00:00:00.000001'",
    "timestamptz": "'2026-01-01 10:00+05:30'",
    "date": "'infinity'",
    "jsonb": "'{\"a\": [1.10]}'",
    "text[]": "array['a,b', null, '\"', '']",
    "int[]": "'{}'",
    "inet": "'10.0.0.1'",
    "int4range": "'[1,5]'",
}


@pytest.mark.parametrize("declared", [None, {"c7": "varchar", "c13": "varchar", "c5": "double"}])
def test_every_type_arrives_as_a_read_gives_it(tables, declared):
    columns = ", ".join(f"c{number} {type_}" for number, type_ in enumerate(VALUES))
    create = f"create table t (id int, {columns}, primary key (c0, c1, id))"
    it = captured(tables, create, **({"columns": declared} if declared else {}))
    tables.sql(
        f"insert into t select n, {', '.join(VALUES.values())} from generate_series(1, 2) n",
        "insert into t (id, c0, c1) values (3, false, '')",
    )
    from_the_log(it)
    it.refresh(full_refresh=True)
    tables.sql("update t set c5 = 2 where id = 1", "delete from t where id = 2")
    assert fetched(from_the_log(it)) == (1, 0, 1, 1)


def test_a_value_that_cannot_be_read_blocks_nothing_once_it_is_corrected(tables):
    it = captured(tables, "create table t (id int primary key, day date)")
    tables.sql("insert into t values (1, '0044-03-15 BC')")
    assert (it.refused().code, tables.sql(SLOTS)) == ("PZ0332", [])
    tables.sql("update t set day = '2026-01-01'")
    it.refresh()


UNLOGGED_CHANGES = {
    "truncate": ["truncate t", "insert into t values (5, 'e')"],
    "a column with a default": ["alter table t add more int default 5"],
    "a rewrite": ["alter table t alter note type text using upper(note)"],
    "a time unpublished": [
        "alter publication pz_it set (publish = 'insert')",
        "delete from t where id = 1",
        "alter publication pz_it set (publish = 'insert, update, delete, truncate')",
    ],
    "a time with no key": [
        "alter table t replica identity full, drop constraint t_pkey",
        "update t set id = id + 1",
        "alter table t add primary key (id)",
    ],
    "a time under other names": [
        "alter table t rename note to x; alter table t rename large to note",
        "alter table t rename x to large; update t set note = 'n', large = 'l'",
        "alter table t rename note to x; alter table t rename large to note",
        "alter table t rename x to large",
    ],
    "a table made anew": ["drop table t", TABLE, "insert into t values (5, 'e')"],
}


@pytest.mark.parametrize("statements", UNLOGGED_CHANGES.values(), ids=list(UNLOGGED_CHANGES))
def test_what_the_log_does_not_tell_loads_in_full(tables, statements):
    it = captured(tables)
    tables.sql(*statements)
    node = it.refresh()
    assert (loaded_in_full(node), node.warnings) == (True, ())
    tables.sql("update t set note = 'then'")
    from_the_log(it)


@pytest.mark.parametrize("via_root", ["true", "false"])
def test_a_partitioned_table(tables, via_root):
    it = captured(
        tables,
        "create table t (id int primary key, note text) partition by range (id)",
        "create table low partition of t for values from (0) to (10)",
        "create table high (note text, id int not null)",
        "alter table t attach partition high default",
    )
    tables.sql(f"alter publication pz_it set (publish_via_partition_root = {via_root})")
    it.refresh()
    tables.sql(
        "insert into t values (1, 'a'), (2, 'b'), (11, 'c')", "update t set id = 12 where id = 2"
    )
    assert from_the_log(it).rows == 3
    tables.sql(
        "create table brief partition of t for values from (20) to (30)",
        "insert into t values (20, 'gone with its partition')",
        "drop table brief",
    )
    assert it.refresh().rows == 3
    tables.sql("truncate low")
    assert it.refresh().rows == 2
    tables.sql("alter table t detach partition high")
    assert it.refresh().rows == 0


def test_a_partition_that_changes_while_it_is_detached(tables):
    tables.sql(
        f"{TABLE} partition by range (id); create table low partition of t default; {ROWS}",
        "create publication pz_it for table t",
    )
    it = mirror_of(tables).read_with(CDC)
    it.refresh()
    tables.sql(
        "alter table t detach partition low",
        "update low set note = 'mended'",
        "alter table t attach partition low default",
    )
    assert loaded_in_full(it.refresh())


def test_a_partition_whose_parent_has_left_the_publication_for_a_time(tables):
    tables.sql(
        f"{TABLE} partition by range (id); create table low partition of t default; {ROWS}",
        "create publication pz_it for table t",
    )
    it = mirror_of(tables, "low").read_with(CDC)
    it.refresh()
    tables.sql(
        "alter publication pz_it drop table t",
        "update t set note = 'unseen'",
        "alter publication pz_it add table t",
    )
    assert loaded_in_full(it.refresh())


def test_a_pooler_that_cannot_replicate_leaves_the_slot(tables, postgres_port):
    it = captured(tables)
    with pgbouncer(postgres_port, "transaction") as port:
        tables.connect(port=port, also={"twin": tables.place.connection})
        assert "pooler" in it.refused().hint
    assert tables.sql(SLOTS) == [("pz_it_t",)]


def test_a_server_that_is_restored_from_a_copy_of_its_disk(tables, tmp_path):
    def run_after(*statements):
        with closing(CONNECT["postgres"](port, "postgres")) as db:
            for statement in statements:
                db.execute(statement)
        return it.refresh()

    with postgres_cluster("fsync=off", "wal_level=logical") as (data, running):
        with running() as port:
            address = {"connector": "postgres", "host": "127.0.0.1", "port": port}
            login = {"database": "postgres", "user": "pz", "password": PASSWORD}
            it = mirror_of(Trial(tmp_path / "other", Place(address | login))).read_with(CDC)
            run_after(TABLE, ROWS, "create publication pz_it for table t")
        subprocess.run(["cp", "-a", data, data.with_name("copy")], check=True)
        with running():
            last = run_after("delete from t where id = 1")
            assert not loaded_in_full(last)
        data.rename(data.with_name("discarded"))
        data.with_name("copy").rename(data)
        with running():
            assert seen_by_a_sensor(it) != last.fingerprint
            assert status(it.project)[0] == 1
            assert run_after("create table other as select generate_series(1, 50000)").rows == 2


def test_a_late_commit_and_one_that_does_not_wait_for_the_disk(tables):
    it = captured(tables)
    with closing(tables.place.open()) as slow:
        slow.execute("begin; update t set note = 'late' where id = 1")
        tables.sql("set synchronous_commit = off", "update t set note = 'early' where id = 2")
        assert fetched(from_the_log(it)) == (1, 0, 1, 0)
        slow.execute("commit")
    assert fetched(from_the_log(it)) == (1, 0, 1, 0)


@pytest.mark.parametrize(
    "loss",
    ["pg_drop_replication_slot('pz_it_t')", "pg_replication_slot_advance('pz_it_t', 'FF/0')"],
)
def test_a_lost_slot_loads_in_full_with_a_warning(tables, loss):
    it = captured(tables)
    tables.sql("delete from t where id = 1", f"select {loss}")
    code, [line] = status(tables)
    assert (code, line["healthy"]) == (1, False)
    node = it.refresh()
    assert ([warning.code for warning in node.warnings], node.rows) == (["PZ0544"], 1)
    assert status(tables)[0] == 0


def test_a_cancel_as_the_slot_is_moved_does_not_blame_the_server(tables):
    it, proxy = captured(tables), tables.place.proxy
    tables.sql("delete from t where id = 1")
    proxy.hang_on = b"advance(slot_name, confirmed_flush_lsn)"  # The last step of a refresh.
    with pz_core.run(tables.compile()) as run:
        events = iter(run)
        next(events)
        wait_until(lambda: proxy.hangs)
        run.cancel()
        source = Outcome(events)["src_it__t"]
    assert source.warnings == ()
    proxy.hang_on, proxy.hangs = None, False
    assert it.refresh().rows == 1


def test_the_slot_moves_only_with_the_mirror_and_shows_what_it_holds(tables):
    it = captured(tables)
    tables.sql("create table other as select generate_series(1, 50000)", "delete from t")
    assert tables.pz("preview", "seen").exit_code == 0
    _, [before] = status(tables)
    assert (before["slot"], before["position"]) == ("pz_it_t", before["stored"])
    assert before["retained_bytes"] > 2_000_000
    tables.sql("checkpoint")
    assert from_the_log(it).changes.deleted == 2
    tables.sql("checkpoint")
    assert from_the_log(it).cdc.retained_bytes < 100_000
    assert "the slot pz_it_t holds" in tables.pz("run", "seen").output


def test_a_forgotten_slot_is_warned_of_listed_and_dropped(tables):
    it = captured(tables)
    assert "pz_it_t" in it.read_with(MIRROR).refresh().warnings[0].message
    assert "not read by this target" in tables.pz("cdc", "status").output
    assert tables.pz("cdc", "drop", "it.t").output.endswith("dropped the slot pz_it_t\n")
    assert (tables.sql(SLOTS), tables.pz("cdc", "drop", "nowhere").exit_code) == ([], 2)


def test_each_target_has_a_slot_of_its_own_and_a_preview_makes_none(tables):
    tables.sql(TABLE, PUBLISH)
    mirror_of(tables).read_with(CDC)
    tables.write(settings(targets={"dev": {}}))
    assert (tables.pz("preview", "seen").exit_code, tables.sql(SLOTS)) == (0, [])
    for flags in ([], ["--target", "dev"]):
        assert tables.pz("run", "seen", *flags).exit_code == 0
    assert sorted(tables.sql(SLOTS)) == [("pz_it_t",), ("pz_it_t_dev",)]


def test_and_so_if_their_names_are_too_long(tables):
    name = "t" * 60
    tables.sql(f"create table {name} (id int primary key)", PUBLISH)
    mirror_of(tables, name).read_with(CDC)
    tables.write(settings(targets={"dev": {}}))
    for flags in ([], ["--target", "dev"]):
        assert tables.pz("run", "seen", *flags).exit_code == 0
    assert len(tables.sql(SLOTS)) == 2


def test_a_sensor_sees_a_pending_change_once(tables):
    tables.sql(TABLE, ROWS, PUBLISH)
    it = mirror_of(tables).read_with(CDC)
    before = seen_by_a_sensor(it)
    assert it.refresh().fingerprint == before
    tables.sql("create table other as select 1")
    assert seen_by_a_sensor(it) == before
    tables.sql("update t set note = 'x'")
    pending = seen_by_a_sensor(it)
    assert pending != before
    assert it.refresh().fingerprint == pending == seen_by_a_sensor(it)
    tables.sql("alter table t add more int")
    assert seen_by_a_sensor(it) != pending


def test_a_merge_below_it_must_say_what_becomes_of_deletes(tables):
    query = f"from {tables.source(sync=CDC)}"
    assert (
        tables.write(w=into("u", query, "it", strategy="merge", keys="id")).problem().code
        == "PZ0336"
    )
    tables.write(w=into("u", query, "it", strategy="scd2", keys="id")).compile()


def test_each_mend_of_a_publication_works(tables):
    tables.sql(TABLE, "alter table t replica identity nothing", "alter table t set unlogged")
    it = mirror_of(tables).read_with(CDC, publication="Mine")
    faults = ['alter publication "Mine" set table t (id) where (id > 1)']
    faults += [
        'alter publication "Mine" drop table t; alter publication "Mine" set (publish = insert)'
    ]
    for fault in ["select 1", *faults]:
        tables.sql(fault)
        error = it.refused()
        tables.sql(*(line.split(" ", 1)[1] for line in error.hint.splitlines()))
        it.refresh()


def test_all_that_is_missing_is_reported_together(tables, tmp_path):
    with (
        postgres_server("fsync=off", "max_replication_slots=0") as port,
        new_database("postgres", port) as database,
    ):
        database.sql(
            "create table t (id int, twice int generated always as (id * 2) stored)",
            "create user reader password 'x'",
        )
        trial = Trial(tmp_path / "other", database)
        trial.connect(user="reader", password="x").write(r=f"from {trial.source(sync=CDC)}")
        error = trial.attempt().error
        assert "PZ0338" in trial.pz("validate", "--connect").output
    assert error.hint.splitlines() == [
        "1. ALTER SYSTEM SET wal_level = logical; -- and restart the server",
        "2. ALTER SYSTEM SET max_replication_slots = 10; -- and restart the server",
        '3. ALTER ROLE "reader" REPLICATION;',
        "4. ALTER TABLE public.t ADD PRIMARY KEY (...);",
        '5. GRANT SELECT ON public.t TO "reader";',
        '6. CREATE PUBLICATION "pz_it" FOR TABLE public.t;',
        "7. declare the `columns` without it, and compute it in SQL, or write mode: mirror",
    ]


@pytest.mark.parametrize("sync", [CDC, MIRROR])
def test_a_role_with_few_rights_is_enough(tables, sync):
    user = tables.place.connection["database"]
    rights = "replication" if sync is CDC else ""
    tables.sql(TABLE, ROWS, PUBLISH, f"create user {user} {rights} password 'x'")
    tables.sql(f"grant select on t to {user}")
    it = mirror_of(tables).read_with(sync)
    tables.connect(user=user, password="x", also={"twin": tables.place.connection})
    it.refresh()
    tables.sql("update t set note = 'x' where id = 1")
    assert fetched(from_the_log(it)) == (1, 0, 1, 0)
