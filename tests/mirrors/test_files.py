"""A mirror of files gives what a full read would, and parses only those that have changed."""

import os
from random import Random

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from support.mirrors import KEEPING, MIRROR, fetched, loaded_in_full, mirror_of
from support.places import Trial
from support.projects import DB
from support.tables import on

SEEDS = range(2)


def test_a_new_a_changed_and_a_deleted_file(landing):
    landing.read_with(MIRROR, path="t", filename=True)
    assert fetched(landing.put(b_csv="id\n1\n2\n", c_csv="id\n3\n").refresh()) == (3, 3, 0, 0)
    assert fetched(landing.refresh()) == (0, 0, 0, 0)
    landing.put(a_csv="id\n4\n")
    os.utime(landing.project.root / "in/t/a.csv", (0, 0))
    assert fetched(landing.refresh()) == (1, 1, 0, 0)
    assert fetched(landing.put(b_csv="id\n1\n5\n6\n").refresh()) == (3, 2, 0, 1)
    assert fetched(landing.put(c_csv=None).refresh()) == (0, 0, 0, 1)
    assert landing.rows()[:2] == [(1, "t/b.csv"), (4, "t/a.csv")]


# What is there, what then comes, and whether it changes how the rest is read.
TYPINGS = {
    "a code among numbers": ("v\n1\n", "v\n007\n", True),
    "a number among codes": ("v\n007\n", "v\n1.50\n", False),
    "a fraction among whole numbers": ("v\n1\n", "v\n1.25\n", True),
    "a longer fraction": ("v\n12345678901234567.5\n", "v\n1.25\n", True),
    "a whole number among fractions": ("v\n1.25\n", "v\n3\n", False),
    "a date that others have settled": ("v\n01/31/2026\n", "v\n02/03/2026\n", False),
    "a date that settles others": ("v\n02/03/2026\n", "v\n01/31/2026\n", True),
    "a first value": ("k,v\n1,\n", "k,v\n2,5\n", True),
    "no value": ("k,v\n1,5\n", 'k,v\n2,""\n', False),
    "a new column": ("k\n1\n", "k,v\n2,\n", True),
    "a missing column": ("k,v\n1,5\n", "K\n2\n", False),
    "a field less": ('{"v": {"a": 1, "b": 2}}', '{"v": {"a": 3}}', False),
    "a field more": ('{"v": {"a": 1}}', '{"v": {"a": 3, "b": 4}}', True),
    "a number among texts": ('{"v": "x"}', '{"v": 1.50}', False),
}


@pytest.mark.parametrize(("first", "second", "retypes"), TYPINGS.values(), ids=list(TYPINGS))
def test_types_hold_across_all_files_as_they_come_and_go(landing, first, second, retypes):
    a, b = ("a_json", "b_json") if first.startswith("{") else ("a_csv", "b_csv")
    landing.put(**{a: first}).refresh()
    assert loaded_in_full(landing.put(**{b: second}).refresh()) == retypes
    landing.put(**{a: None}).refresh()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_of_files_gives_a_full_read(landing, seed):
    random = Random(seed)
    cells = ["1", "2", "3", "40", "", "1.5", "007", "x"]
    held = {}
    landing.read_with(MIRROR, path="t", filename=True).put(keep_csv="a,b\n1,2\n")
    for _ in range(10):
        for name in random.sample(["a_csv", "m_csv", "n_csv", "z_csv"], 2):
            rows = (random.choices(cells, [9, 9, 9, 9, 3, 1, 1, 1], k=2) for _ in range(2))
            text = "a,b\n" + "".join(f"{a or 0},{b}\n" for a, b in rows)
            held[name] = None if held.get(name) and random.random() < 0.5 else text
            landing.put(**{name: held[name]})
        landing.refresh()


def test_parquet_in_hive_folders_and_a_declared_filename(landing):
    columns = {"filename": "varchar", "day": "date", "n": "bigint"}
    landing.read_with(MIRROR, path="t", filename=True, columns=columns)
    for day, type_ in (1, "bigint"), (2, "int"):
        folder = landing.project.root / f"in/t/day=2026-01-0{day}"
        folder.mkdir(parents=True)
        DB.execute(f"copy (select {day}::{type_} as n) to '{folder}/p.parquet'")
        assert fetched(landing.refresh()) == (1, 1, 0, 0)
    assert landing.rows()[1][0] == "t/day=2026-01-02/p.parquet"


@pytest.mark.parametrize(
    ("first", "second"),
    [("0.5::double", "0.1::float"), ("1::int", "null::bigint"), ("0.5::double", "null::varchar")],
)
def test_a_parquet_file_brings_its_type_whatever_its_values(landing, first, second):
    (landing.project.root / "in/t").mkdir(parents=True)
    for name, value in ("a", first), ("b", second):
        DB.execute(f"copy (select {value} as v) to '{landing.project.root}/in/t/{name}.parquet'")
        landing.refresh()


def test_filename_does_not_hide_a_column_of_that_name(landing):
    landing.put(a_csv="FileName\nx\n").read_with(MIRROR, path="t", filename=True)
    assert landing.refused().code == "PZ0110"


def test_a_bad_file_fails_the_run_at_its_line_and_leaves_the_mirror(landing):
    landing.read_with(MIRROR, path="t", columns={"n": "int"}).put(a_csv="n\n1\n").refresh()
    error = landing.put(b_csv="n\n2\nx\n").refused()
    assert (error.code, error.file, error.line) == ("PZ0332", "in/t/b.csv", 3)
    assert fetched(landing.put(b_csv="n\n2\n").refresh()) == (1, 1, 0, 0)


@pytest.mark.server
@pytest.mark.xdist_group("s3")
def test_only_a_new_object_is_downloaded(tmp_path, s3_place, bucket):
    it = mirror_of(Trial(tmp_path / "project", s3_place), ordered=True).read_with(
        MIRROR, path="t/*"
    )
    bucket.put("lake/t/a.csv", b"id,note\n" + b"1,some words\n" * 20_000)
    it.refresh()
    bucket.put("lake/t/b.csv", b"id,note\n2,more words\n")
    before = s3_place.proxy.carried
    assert (len(it.rows()), s3_place.proxy.carried - before < 30_000) == (20_001, True)
    bucket.put("lake/t/a.csv", b"id,note\n3,other words\n")
    assert fetched(it.refresh()) == (1, 1, 0, 20_000)


@on("delta")
def test_a_delta_table_is_mirrored_by_its_files(tables):
    def write(ids, part, **options):
        rows = pa.table({"id": ids, "part": pa.array([part] * len(ids), pa.string())} | options)
        write_deltalake(path, rows, mode="append", partition_by="part", schema_mode="merge")

    path = tables.folder / "delta/t"
    it = mirror_of(tables).read_with(MIRROR | {"keys": "id"})
    write([1, 2], "a b/%")
    it.refresh()
    write([3], None)
    write([4], None)
    assert fetched(it.refresh()) == (2, 2, 0, 0)
    DeltaTable(path).delete("id = 1")
    assert fetched(it.refresh()) == (1, 0, 0, 1)
    DeltaTable(path).optimize.compact()
    assert fetched(it.refresh()) == (2, 0, 0, 0)
    write([5], "", more=[True])
    assert loaded_in_full(it.refresh())
    assert fetched(it.refresh()) == (0, 0, 0, 0)


@on("delta")
def test_one_with_deletion_vectors_is_read_in_full_when_it_changes(tables):
    path = tables.folder / "delta/t"
    configuration = {"delta.enableDeletionVectors": "true"}
    write_deltalake(path, pa.table({"id": [1, 2]}), configuration=configuration)
    it = mirror_of(tables).read_with(MIRROR)
    assert [it.refresh().changes.fetched for _ in range(2)] == [2, 0]
    DeltaTable(path).delete("id = 1")
    assert fetched(it.refresh()) == (1, 0, 0, 1)


@pytest.mark.server
@pytest.mark.parametrize("columns", [None, {"id": "int", "updated_at": "timestamptz", "n": "int"}])
def test_an_api_is_asked_only_for_what_is_past_the_cursor(tmp_path, http_place, http_api, columns):
    api = http_api

    def row(number, minute, value=0):
        return {"id": number, "updated_at": f"2026-01-01T10:{minute:02}:00Z", "n": value}

    sync = KEEPING | {"keys": "id", "cursor": "updated_at", "lookback": "10m"}
    options = {"query": {"since": "{{ watermark }}"}} | ({"columns": columns} if columns else {})
    it = mirror_of(Trial(tmp_path / "project", http_place)).read_with(sync, **options)
    value = "n" if columns else "payload.n::int"
    it.project.write(seen=it.project.text("pipelines/seen.sql").replace("*", f"id::int, {value}"))
    api.add("t", row(1, 0), row(2, 30), row(9, 0) | {"updated_at": "2999-01-01T00:00:00Z"})
    it.rows()
    api.collections["t"].clear()
    api.add("t", row(2, 30), row(3, 25), row(3, 25), row(9, 31, 7), row(9, 40, 8))
    assert it.rows() == [(1, 0), (2, 0), (3, 0), (9, 8)]
    assert api.calls[-1].query == {"since": "2026-01-01T10:20:00Z"}
    assert fetched(it.last) == (5, 1, 1, 0)
