"""Which files a folder or a glob stands for."""

import gzip

import pytest

from pz_core.connectors.api import Read
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.stores.local import LocalFiles, LocalOptions
from pz_core.connectors.files.write_options import FileWriteOptions
from support.reading import parquet, workbook

SPARK = {
    "sales/_SUCCESS": "",
    "sales/._SUCCESS.crc": "crc",
    "sales/_committed_8812": "{}",
    "sales/part-00000-c000.snappy.parquet": parquet(n=[1]),
    "sales/.part-00000-c000.snappy.parquet.crc": "crc",
    "sales/part-00001-c000.snappy.parquet": parquet(n=[2]),
    "sales/_temporary/0/part-1.parquet": parquet(n=[2]),
}


@pytest.mark.parametrize("path", ["sales", "./sales/", "sales/*", "sales/**", "**/*.parquet"])
def test_a_spark_folder_gives_its_finished_parts(read, path):
    found = read(SPARK, path)
    assert (found.rows, found.warnings) == ([("1",), ("2",)], ())
    assert "left behind: data/sales/_" in found.notices


def test_a_leftover_is_read_when_the_path_asks_for_it(read):
    assert read(SPARK, "sales/_temporary/**/*.parquet").rows == [("2",)]


def test_other_names_with_an_underscore_are_data(read):
    files = {"s/_day=1/_a.csv": "n\n1\n", "s/_metadata/b.csv": "n\n2\n"}
    assert read(files, "s/**/*.csv").column("n") == ["1", "2"]


def test_a_folder_is_read_with_its_hive_folders_and_no_others(read):
    found = read({"s/k=1/a.jsonl": '{"n":1}', "s/old/a.jsonl": '{"n":1}'}, "s")
    assert (found.types, found.rows) == ({"n": "BIGINT", "k": "BIGINT"}, [("1", "1")])
    assert "'old'" in found.warnings[0].message


def test_an_empty_part_is_skipped_only_in_a_finished_job(read):
    assert read.error({"s/part-0.csv": "", "s/part-1.csv": "n\n1\n"}, "s").code == "PZ0363"
    assert read({"s/_SUCCESS": ""}, "s").rows == [("1",)]


def test_a_delta_table_is_not_read_as_its_files(read):
    files = {"d/part-0.parquet": parquet(n=[1]), "d/_delta_log/0.json": "{}"}
    assert "deltalake" in read.error(files, "d").hint


@pytest.mark.parametrize(
    ("written", "is_read"),
    [
        ({"path": "s"}, True),
        ({"path": "s", "partition_by": "k"}, True),
        ({"path": "s/k=1"}, True),
        ({"path": "s/old"}, False),
        ({"path": "s2"}, False),
        ({"path": "."}, False),
    ],
)
def test_a_read_of_a_folder_is_known_to_see_a_write_into_it(tmp_path, written, is_read):
    files = LocalFiles(LocalOptions(), tmp_path)
    request = Read(entity="all", options=FileReadOptions(path="s"))
    assert files.overlaps(request, files, "t", FileWriteOptions(**written)) is is_read


@pytest.mark.parametrize("other", ["a.csv.bak", "b.csv.part", "a.csv~"])
def test_a_folder_with_a_backup_or_an_unfinished_file_is_refused(read, other):
    error = read.error({"s/a.csv": "n\n1\n", f"s/{other}": "n\n1\n"}, "s")
    assert (error.code, error.file) == ("PZ0364", f"data/s/{other}")


@pytest.mark.parametrize(
    ("part", "log", "path", "kind"),
    [
        ("d/a.parquet", "d/_delta_log/0.json", "d/*.parquet", "Delta"),
        ("d/k=1/a.parquet", "d/_delta_log/0.json", "d/k=1", "Delta"),
        ("_change_data/a.parquet", "_delta_log/0.json", "**/*.parquet", "Delta"),
        ("d/eu/fr/a.parquet", "d/.hoodie/hoodie.properties", "d/**/*.parquet", "Hudi"),
        ("d/data/k=1/a.parquet", "d/metadata/v1.metadata.json", "**/*.parquet", "Iceberg"),
    ],
)
def test_the_files_of_a_table_that_has_a_log_are_warned_of(read, part, log, path, kind):
    [warning] = read({part: parquet(n=[1]), log: "{}"}, path).warnings
    assert (warning.code, kind in warning.message) == ("PZ0333", True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.gz", gzip.compress(b"n\n1\n", mtime=0)),
        ("_started_22", ""),
        ("_spark_metadata/0", ""),
    ],
    ids=["twin", "started", "stream"],
)
def test_a_folder_that_may_hold_rows_twice_is_warned_of(read, name, content):
    [warning] = read({"s/a.csv": "n\n1\n", f"s/{name}": content}, "s").warnings
    assert warning.code == "PZ0333"


def test_a_workbook_that_is_open_is_read_once(read):
    files = {"a.xlsx": workbook(s=[["n"], [1]]), "~$a.xlsx": "owner"}
    assert read(files, "*.xlsx").rows == [("1",)]


def test_a_folder_that_may_not_be_opened_is_not_taken_for_an_empty_one(make):
    project = make()
    paths = ["s", "s/**", "s/*/a.csv", "s/*/*.csv", "s/k=2/*.csv", "s/k=1/*.csv"]
    for n, path in enumerate(paths):
        project.write(**{f"p{n}": f"from {{{{ source('raw', 'e{n}', path: '{path}') }}}}"})
    project.write({"data/s/k=1/a.csv": "n\n1\n", "data/s/k=2/a.csv": "n\n2\n"})
    said = project.run_while_closed("data/s/k=2")
    assert said.count("warning PZ0333: data/s/k=2 cannot be opened") == 4, said
    assert said.count("error PZ0311: data/s/k=2 cannot be opened") == 1


@pytest.mark.parametrize(
    ("path", "link"),
    [("*/*/*", "s/share"), ("*/*/*", "s/a/2.csv"), ("*/a/*", "t/a"), ("*/*/1.csv", "s/b/1.csv")],
)
def test_a_broken_link_is_warned_of(make, path, link):
    project = make()
    query = f"from {{{{ source('raw', 'e', path: '{path}') }}}}"
    project.write({"data/s/a/1.csv": "n\n1\n"}, p=query)
    (project.root / "data" / link).parent.mkdir(exist_ok=True)
    (project.root / "data" / link).symlink_to("unmounted")
    [warning] = project.run()["src_raw__e"].warnings
    assert warning.message.startswith(f"data/{link} cannot be opened")
