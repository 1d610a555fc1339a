"""Large files are read in place, or in part, only where no result could differ."""

import os
from pathlib import Path

import pytest

import pz_core
from support.projects import DB, READ_ORDERS, into, settings, sidecar

ROWS = "select range as id, md5(range::varchar) as note, 7 as n from range(40000)"
BIG = "{{ source('raw', 'big', format: '%s') }}"


def big(project, file_format, query=ROWS):
    DB.cursor().execute(f"copy ({query}) to '{project.root}/data/big.{file_format}'")
    return project


def test_parquet_is_a_view_unless_the_project_writes_it(make):
    def kind():
        with project.staging(project.run()) as db:
            return db.execute("select count(*) from duckdb_views() where not internal").fetchall()

    project = big(make(a=into("t", f"select id from {BIG % 'parquet'}")), "parquet")
    assert ("in place" in project.pz("plan").output, kind()) == (True, [(1,)])
    project.write(b=into("big", "select 1 as id", "raw", strategy="replace", path="."))
    assert ("in place" in project.pz("plan", "--all").output, kind()) == (False, [(0,)])


@pytest.mark.parametrize("change", [Path.touch, lambda file: os.truncate(file, 1000)])
@pytest.mark.parametrize("reader", [into("t", "%s"), "%s"], ids=["sink", "no sink"])
def test_a_file_that_changes_under_a_view_fails_what_reads_it(make, change, reader):
    project = make(
        slow="select i from range(10000000000) t(i) where i = 2e8 limit 1",
        a=reader % f"select max(note) from {BIG % 'parquet'}, {{{{ ref('slow') }}}}",
    )
    for event in pz_core.run(big(project, "parquet").compile()):
        if isinstance(event, pz_core.NodeFinished) and event.kind == "SourceLoad":
            change(project.root / "data/big.parquet")
    assert [node.error.code for node in event.nodes if node.error] == ["PZ0364"]
    assert project.files() == []


@pytest.mark.parametrize(
    ("query", "staged"),
    [
        ("select count(*) from %s", ["id"]),
        ("select sum(N) from %s b where b.id > 1", ["id", "n"]),
        ("select note.upper() from %s", ["note"]),
        ("select 1 from %s join (select 7 as n) using (n)", ["n"]),
        ("from %s", None),
        ("select b from %s b", None),
        ("select #3 from %s", None),
        ("select z from %s t(x, y, z)", None),
        ("select columns('^n$') from %s", None),
        ("select 1 from %s natural join (select 7 as n)", None),
    ],
)
def test_a_csv_is_staged_with_just_the_columns_that_can_be_seen(make, query, staged):
    project = big(make(a=query % (BIG % "csv")), "csv")
    names = [column.name for column in project.run()["src_raw__big"].columns]
    assert names == (staged or ["id", "note", "n"])


def test_previews_and_drift_see_every_column(make):
    project = big(make(a=f"select id from {BIG % 'csv'}"), "csv")
    assert len(project.run(preview_rows=1)["src_raw__big"].columns) == 3
    assert len(project.write(settings(on_source_drift="warn")).run()["src_raw__big"].columns) == 3


def test_a_pipeline_that_only_moves_a_large_source_is_no_second_copy(make):
    project = big(make(a=into("t", f"-- All of it.\nSELECT *\nFROM {BIG % 'csv'};")), "csv")
    with project.staging(project.run()) as db:
        assert db.execute("select table_name from duckdb_tables()").fetchall() == [
            ("src_raw__big",)
        ]
    assert project.output("t/t.csv", "count(*)") == [(40000,)]


@pytest.mark.parametrize("reader", ["{{ ref('whole') }}", BIG % "parquet"])
def test_rowid_works_at_any_size(make, reader):
    project = make(whole=f"select * from {BIG % 'parquet'}", a=f"select max(rowid) from {reader}")
    assert big(project, "parquet").rows("a") == [(39999,)]


def test_rowid_works_in_a_run_of_several_windows(make):
    query = "select {{ partition_start.date }} as day, max(rowid) as n from {{ ref('orders') }}"
    project = make(
        sidecar("a", partitions={"every": "day", "start": "2026-01-01"}),
        orders=READ_ORDERS,
        a=into("t", query, window_column="day"),
    )
    project.run(partition="2026-01-01..2026-01-02")
    assert project.output("t/*.csv", "n") == [(2,), (2,)]
