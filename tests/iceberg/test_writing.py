"""What a write puts into a table, and which of its files it leaves alone."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from pz_core.connectors.api import Bounds, Descriptions, Write, WriteOptions
from pz_core.connectors.iceberg import snapshots
from support.iceberg_files import local
from support.lakes import AS_TEXTS, failure
from support.places import Trial
from support.projects import READ_ORDERS, settings
from support.stores import ran
from support.tables import values

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

TYPES = {
    "9007199254740993::hugeint": "decimal(38, 0)",
    "255::utinyint": "int",
    "[4294967295::uinteger]": "list<long>",
    "18446744073709551615::ubigint": "decimal(20, 0)",
    "-1.25::decimal(5,2)": "decimal(5, 2)",
    "map {'a': [65535::usmallint]}": "map<string, list<int>>",
    "'2024-01-01 00:00:00.000001'::timestamp_ns": "timestamp",
    "'2024-01-01 00:00:00.000001+02'::timestamptz_ns": "timestamptz",
    "'0001-01-01 00:00:01'::timestamp_s": "timestamp",
    "timestamptz '9999-12-31 23:59:59.999999+00'": "timestamptz",
    "time '23:59:59.999999'": "time",
    "'80000000-0000-0000-0000-000000000001'::uuid": "uuid",
    "['00000000-0000-0000-0000-0000000000ff'::uuid, null]": "list<uuid>",
    "'b'::enum('a', 'b')": "string",
    "'[1]'::json": "string",
    "[1, 2]::int[2]": "list<int>",
    "'\\xFF'::blob": "binary",
    "'-0'::float": "float",
    "repeat(chr(55295), 20)": "string",
    "null": "string",
}
NESTED = ["null::struct(x int)[]", "[]::struct(x int)[]", "[null, {'a b.c': null::int}]"]
NESTED += ["null::map(int, struct(x int))", "[[{'x': map {1: {'y': [1]}}}], null]"]
UNFIT = [
    "170141183460469231731687303715884105727::hugeint",
    "['2024-01-01 00:00:00.000000001'::timestamp_ns]",
    "'2024-01-01 00:00:00.000000001+00'::timestamptz_ns",
    "'10:00:00.000000001'::time_ns",
    "time '24:00:00'",
    "'10:00:00+02'::timetz",
    "{'span': interval 1 day}",
    "date 'infinity'",
]


def test_each_type_comes_back_the_same_and_is_what_other_readers_see(lake, on_lake):
    columns = ", ".join(f"{value} as c{n}" for n, value in enumerate([*TYPES, *NESTED]))
    query = f'select {columns}, range as "i.d" from range(2)'
    notes = Descriptions(table="All of them.", columns={"i.d": "The key."})
    on_lake.write(f"{query} where range = 0", descriptions=notes)
    on_lake.write(f"{query} where range = 1", "merge", keys="i.d")
    assert on_lake.write(query, "merge", keys="i.d").is_nothing
    assert on_lake.read(AS_TEXTS) == on_lake.texts(query)

    table = lake.table()
    fields = table.schema().fields
    assert [str(field.field_type) for field in fields[: len(TYPES)]] == list(TYPES.values())
    assert (table.properties["comment"], fields[-1].doc) == ("All of them.", "The key.")
    plain = [f"c{n}" for n in range(len(TYPES))]
    on_lake.db.register("seen", table.scan(selected_fields=plain).to_arrow())
    assert on_lake.texts("from seen") == on_lake.texts(f"select {', '.join(plain)} from ({query})")


def test_what_iceberg_cannot_hold_is_refused_and_makes_no_table(lake, on_lake):
    for value in UNFIT:
        error = failure(on_lake.write, f"select {value} as odd")
        assert (error.code, "'odd'" in error.message) == ("PZ0332", True), value
    for columns in '1 as "1", 2 as _1', '1 as "a.b", {b: 2} as a', "{'a b': 1, a_x20b: 2} as s":
        assert failure(on_lake.write, f"select {columns}").code == "PZ0106"
    for entity in "a..b", ".t", "t.":
        assert "empty part" in failure(on_lake.write, "select 1 as id", entity=entity).message
    assert lake.catalog.list_namespaces() == []


def test_only_the_files_that_matter_are_read_and_only_those_that_change_are_written(lake, on_lake):
    def file_of(query):
        before = lake.data_files() if lake.catalog.list_namespaces() else set()
        on_lake.write(query)
        [new] = lake.data_files() - before
        return new

    def day(number):
        start = datetime(2026, 1, number, tzinfo=UTC)
        end = start.replace(day=number + 1)
        return Bounds(column="AT", lower=start, upper=end, includes_upper=False)

    query = "select id, note, timestamptz '2026-01-01' + to_days(id // 10) as \"at\" from ({})"
    far = file_of(query.format(values((1, "a"), (2, "a"))))
    around = file_of(query.format(values((10, "a"), (30, "a"))))
    same = file_of(query.format(values((11, "a"))))
    changed = file_of(query.format(values((12, "a"), (20, "a"))))
    hidden = local(far).rename(lake.folder / "hidden")  # Whatever opens it fails.

    on_lake.write(query.format(values((11, "a"), (12, "B"), (13, "c"))), "merge", keys="id")
    assert lake.data_files() & {far, around, same, changed} == {far, around, same}
    on_lake.write(query.format(values((21, "d"))), "replace", window=day(3))
    assert lake.data_files() >= {far, around, same}
    assert on_lake.read("id", bounds=day(4)) == [(10,), (30,)]
    assert on_lake.read("id", bounds=Bounds(column="id", lower=11), any_row=True) == [(10,), (30,)]
    assert on_lake.read("id", bounds=Bounds(column="id", lower=2**70)) == []

    hidden.rename(local(far))
    kept = [(1, "a"), (2, "a"), (10, "a"), (11, "a"), (12, "B"), (13, "c"), (21, "d"), (30, "a")]
    assert on_lake.read("id, note") == kept
    table = lake.table()
    assert table.current_snapshot().summary["total-records"] == "8"
    assert on_lake.write(query.format(values(*kept)), "merge", keys="id", is_whole=True).total == 8
    assert lake.table().metadata_location == table.metadata_location
    request = Write(entity="t", options=WriteOptions(), token="")
    assert on_lake.connector.count_rows(request, on_lake.stage()) == 8


def test_a_row_with_no_time_stays_and_is_read_when_asked_for(on_lake):
    window = Bounds(column="day", lower=date(2026, 1, 1))
    on_lake.write("select unnest([null, date '2026-01-02']) as day")
    on_lake.write("select date '2026-01-03' as day limit 0", "replace", window=window)
    assert on_lake.read(bounds=Bounds(column="day", lower=window.lower, includes_null=True)) == [
        (None,)
    ]


def test_files_are_cut_at_the_tables_size_and_small_manifests_are_joined(
    lake, on_lake, monkeypatch
):
    monkeypatch.setattr(snapshots, "MOST_SMALL_MANIFESTS", 2)
    schema = pa.schema([("id", pa.int64()), ("note", pa.string())])
    table = lake.create(schema, properties={"write.target-file-size-bytes": "1"})
    on_lake.write("select range as id, repeat('x', 2100) as note from range(17000)")
    main = table.refresh().current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(main, "main", min_snapshots_to_keep=7).commit()
    for number in (1, 2):
        on_lake.write(f"select -{number} as id, '' as note")
    table.refresh()
    assert (len(lake.data_files()), len(table.current_snapshot().manifests(table.io))) == (4, 1)
    assert on_lake.read("count(distinct id), count(*)") == [(17002, 17002)]
    assert table.refs()["main"].min_snapshots_to_keep == 7


def test_the_store_goes_by_the_snapshot_the_columns_and_the_files(lake, tmp_path):
    trial = Trial(tmp_path / "project", lake).write(settings(store="on"))
    trial.sink(READ_ORDERS, "replace").write(r=f"select count(*) from {trial.source()}").run()
    assert ran(trial.run()) == set()
    local(lake.data_files().pop()).unlink()
    assert "it.t" in ran(trial.run())
    lake.table().update_schema().rename_column("amount", "total").commit()
    assert trial.run(["src_it__t"])["src_it__t"].columns[-1].name == "total"
    assert trial.attempt().error.code == "PZ0334"
