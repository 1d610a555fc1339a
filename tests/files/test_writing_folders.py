"""Which files a write adds, replaces and leaves alone."""

import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from pz_core.connectors.api import Cancelled, Stage
from pz_core.connectors.files.file_names import sample_key, written_pattern
from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.stores.local import LocalStore
from pz_core.connectors.files.write_options import FileWriteOptions
from support.projects import BIN, DB, Project, into, sidecar

FORMATS = ["csv", "tsv", "json", "parquet", "xlsx"]
ROWS = "from (values (1, 'a', 2024), (2, 'b', 2024), (3, 'a', 2024)) t(id, k, year)"
NULL = "__HIVE_DEFAULT_PARTITION__"
FOLDERS = {
    "a/b c": "a%2Fb%20c",
    "é%*": "%C3%A9%25%2A",
    "": "",
    "..": ".%2E",
    "NULL": "%4EULL",
    NULL: f"%5F{NULL[1:]}",
    None: NULL,
}


def rows_in(file):
    if file.suffix == ".xlsx":
        return list(openpyxl.load_workbook(file).active.values)[1:]
    reader = {".tsv": "csv"}.get(file.suffix, file.suffix[1:])
    with DB.cursor() as db:
        return db.execute(f"from read_{reader}('{file}', hive_partitioning = false)").fetchall()


@pytest.mark.parametrize("file_format", FORMATS)
def test_partitions_are_hive_folders_and_keep_their_columns(make, file_format):
    project = make(a=into("t", ROWS, format=file_format, partition_by=["year", "K"]))
    assert project.run()["lake.t"].destination == str(project.root / "out/t")
    assert {name: rows_in(project.root / name) for name in project.files()} == {
        f"out/t/year=2024/K=a/t.{file_format}": [(1, "a", 2024), (3, "a", 2024)],
        f"out/t/year=2024/K=b/t.{file_format}": [(2, "b", 2024)],
    }


@pytest.mark.parametrize("file_format", ["parquet", "xlsx"])
def test_partition_values_are_encoded(make, file_format):
    listed = ", ".join("null" if value is None else f"'{value}'" for value in FOLDERS)
    query = f'select unnest([{listed}]) as "k=/", 1 as n'
    project = make(a=into("t", query, format=file_format, partition_by="k=/"))
    project.run()
    assert {name: rows_in(project.root / name) for name in project.files()} == {
        f"out/t/k%3D%2F={folder}/t.{file_format}": [(value, 1)] for value, folder in FOLDERS.items()
    }


def test_many_rows_in_many_partitions_make_one_file_each(make):
    query = "select i, i % 150 as k from range(3000000) t(i)"
    project = make(a=into("t", query, format="parquet", partition_by="k"))
    project.run()
    assert len(project.files()) == 150
    assert project.output("t/*/t.parquet", "count(distinct i)") == [(3000000,)]


def test_an_unknown_partition_column_is_named(make):
    error = make(a=into("t", ROWS, partition_by="yaer")).attempt().error
    assert (error.code, error.hint) == ("PZ0330", "did you mean 'year'?")


def test_replace_removes_all_our_files_and_no_others(make):
    theirs = ["t-old.csv", "tt.csv", "t.json", "old/t.csv", "k=b/notes.csv", "k=b/old/t.csv"]
    project = make({f"out/t/{name}": "mine" for name in theirs})
    for options in [{}, {"partition_by": ["year", "k"]}, {"partition_by": "k"}]:
        project.write(a=into("t", ROWS, strategy="append", **options)).run()
    project.write(a=into("t", ROWS, partition_by="k")).run()
    project.write(a=into("t", ROWS + " where k = 'a'", partition_by="k")).run()
    assert project.files() == sorted(f"out/t/{name}" for name in [*theirs, "k=a/t.csv"])
    assert not (project.root / "out/t/year=2024").exists()


def test_no_rows_onto_partitions(make):
    project = make()
    for query in [ROWS, ROWS, ROWS + " limit 0"]:
        project.write(a=into("t", query, partition_by="k", strategy="append")).run()
    assert (len(project.files()), len(project.output("t/*/*.csv"))) == (4, 6)
    project.write(a=into("t", ROWS + " limit 0", partition_by="k")).run()
    assert project.files() == [f"out/t/k={NULL}/t.csv"]
    assert project.text(project.files()[0]) == "id,k,year\n"


def test_a_misfit_in_one_partition_changes_none(make):
    project = make(a=into("t", ROWS, format="json", partition_by="k"))
    project.run()
    before = {name: project.text(name) for name in project.files()}
    query = "from (values ('a', 1::double), ('z', 'nan')) t(k, x)"
    project.write(a=into("t", query, format="json", partition_by="k"))
    assert project.attempt().error.code == "PZ0332"
    assert {name: project.text(name) for name in project.files()} == before


def test_nothing_is_visible_before_the_commit(make, monkeypatch):
    project = make(a=into("t", ROWS, partition_by="k"))
    seen = []

    def refuse(stage, receipt):
        seen.append(sorted(name.rpartition(".")[2] for name in project.files()))
        raise Cancelled

    monkeypatch.setattr(Stage, "before_commit", refuse)
    project.attempt()
    assert (seen, project.files()) == ([["lock", "tmp", "tmp"]], [])


@pytest.mark.parametrize("path", ["x[1]*", ".", "a//b/../c/"])
@pytest.mark.parametrize("by", [[], ["k"]])
@pytest.mark.parametrize("strategy", ["append", "replace"])
def test_the_pattern_matches_only_what_was_written(make, path, by, strategy):
    options = {"format": "csv", "path": path, "partition_by": by, "strategy": strategy}
    theirs = {f"out/{name}": "mine" for name in ["x1/t.csv", "x[1]*/t[1]-old.csv", "t1.csv"]}
    project = make(theirs, a=into("t[1]", ROWS, **options | {"strategy": "append"}))
    project.run()
    project.write(a=into("t[1]", ROWS, **options)).run()
    parsed = FileWriteOptions(**options)
    pattern = written_pattern("t[1]", parsed)
    found = [f"out/{file.key}" for file in LocalStore(project.root, "out").find(pattern)]
    assert len(found) == (2 if by else 1) * (2 if strategy == "append" else 1)
    assert sorted([*found, *theirs]) == project.files()
    assert matches(pattern, sample_key("t[1]", parsed))


PAUSED_RUN = """
import sys, pz_core
from pz_core.connectors.api import Stage
Stage.before_commit = lambda *_: (print(flush=True), sys.stdin.read())
list(pz_core.run(pz_core.compile_project(sys.argv[1], {})))
"""


def test_a_dead_writers_drafts_are_removed_and_a_live_ones_are_not(make, tmp_path_factory):
    project = make(a=into("t", ROWS))
    other = Project(tmp_path_factory.mktemp("other"))
    other.write(a=into("t", ROWS, path=str(project.root / "out/t")))
    command = [sys.executable, "-c", PAUSED_RUN, other.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            drafts = project.files()
            project.run()
            assert (len(drafts), project.files()) == (2, [*drafts, "out/t/t.csv"])
        finally:
            writer.kill()
    project.run()
    assert [path.name for path in (project.root / "out/t").iterdir()] == ["t.csv"]


@pytest.mark.parametrize("file", ["out", "out/t"])
def test_a_file_in_the_place_of_the_folder(make, file):
    project = make({file: "mine"}, a=into("t", ROWS))
    error = project.attempt().error
    assert (error.code, project.text(file)) == ("PZ0370", "mine")
    assert "folder out/t: " in error.message
    assert "is a file" in error.message


LIMITED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet", "xlsx"])
def test_a_full_disk_keeps_the_old_output(make, file_format):
    name = f"out/t/t.{file_format}"
    project = make(
        {name: "old"} | sidecar("a", materialization="view"),
        a=into("t", "select md5(i::text) as x from range(200000) t(i)", format=file_format),
    )
    command = [sys.executable, "-c", LIMITED, BIN / "pz", "run", "--project", project.root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    said = " ".join((done.stdout + done.stderr).split())
    assert "PZ0370: cannot write in the folder out/t: File too large (pipelines/a.sql:1)" in said
    assert "Traceback" not in said
    assert (project.files(), project.text(name)) == ([name], "old")


def by_day(make, files, **options):
    daily = sidecar("a", partitions={"every": "day", "start": "2026-01-01"})
    query = "select {{ partition_start }} as ts, 'a' as k"
    return make(files | daily, a=into("t", query, window_column="ts", **options))


@pytest.mark.parametrize("by", [[], ["k"]])
def test_more_windows_list_a_folder_of_files_no_more_often(make, monkeypatch, by):
    folder = "out/t/k=a" if by else "out/t"
    project = by_day(make, {f"{folder}/t-2025-01-01.csv": "old"}, partition_by=by)
    listed, scandir = [], os.scandir

    def noting(path="."):
        if not isinstance(path, int):
            listed.append(Path(path))
        return scandir(path)

    def listings(partition):
        listed.clear()
        project.run(partition=partition)
        return listed.count(project.root / folder)

    monkeypatch.setattr(os, "scandir", noting)
    assert listings("2026-01-01..2026-01-06") == listings("2026-01-07") > 0


def test_each_window_of_a_range_replaces_its_own_files_of_any_layout(make, monkeypatch):
    stale = [f"t-2026-01-03-{'0' * 32}.csv", "x=1/y=2/t-2026-01-03.csv", "t-2026-01-02.csv"]
    kept = ["k=b/t-2026-01-04.csv", "t-2026-01-03.csv/part-0", "t-2026-01-03-old.csv"]
    project = by_day(make, {f"out/t/{name}": "old" for name in stale + kept}, partition_by="k")
    before_commit = Stage.before_commit

    def after_another_run(stage, receipt):
        if "2026-01-03" in receipt:
            project.write({"out/t/k=z/t-2026-01-03.csv": "of another run"})
        before_commit(stage, receipt)

    monkeypatch.setattr(Stage, "before_commit", after_another_run)
    project.run(partition="2026-01-01..2026-01-03")
    written = [f"k=a/t-2026-01-0{day}.csv" for day in (1, 2, 3)]
    assert project.files() == sorted(f"out/t/{name}" for name in written + kept)


READ_BACK = "select id from {{ source('lake', 't') }} order by id"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"strategy": "replace"}, {}),
        ({}, {"partition_by": "k"}),
        ({"partition_by": ["k", "year"]}, {"partition_by": "year"}),
    ],
)
def test_a_read_warns_of_the_files_that_earlier_options_wrote(make, before, after):
    append = {"strategy": "append"}
    project = make(a=into("t", f"{ROWS} where id < 3", **(append | before)), b=READ_BACK)
    assert project.run()["src_lake__t"].warnings == ()
    project.write(a=into("t", f"{ROWS} where id = 3", **(append | after)))
    [warning] = project.run()["src_lake__t"].warnings
    assert (warning.code, "is not read" in warning.message) == ("PZ0333", True)
    project.write(b="select id from {{ source('lake', 't', path: 't') }} order by id")
    assert project.rows("b") == [(1,), (2,), (3,)]


def test_files_of_the_other_side_of_a_window_column_are_warned_of(make):
    project = by_day(make, {"out/t/t.csv": "ts,k\n"})
    [warning] = project.run(partition="2026-01-01..2026-01-02")["lake.t"].warnings
    assert "out/t/t.csv was written without a window_column" in warning.message
    (project.root / "pipelines/configs/a.yml").unlink()
    outcome = project.write(a=into("t", ROWS), b=READ_BACK).run()
    for node in ("lake.t", "src_lake__t"):
        [warning] = outcome[node].warnings
        assert warning.message.startswith("out/t/t-2026-01-01.csv")


def test_a_replace_that_cannot_open_a_partition_changes_nothing(make):
    project = make(a=into("t", ROWS, partition_by="k"))
    project.run()
    project.write(a=into("t", "select 2 as id, 'a' as k", partition_by="k"))
    assert "PZ0311: out/t/k=b cannot be opened" in project.run_while_closed("out/t/k=b")
    assert project.output("t/*/t.csv", "id") == [(1,), (2,), (3,)]
