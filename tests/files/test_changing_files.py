"""A file that changes while it is read fails the load, whatever its format."""

import gzip
import hashlib
import os
from pathlib import Path

import pytest

from pz_core.connectors.api import Read
from pz_core.connectors.files import connector, fetching
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.stores.local import LocalFiles, LocalOptions
from support.projects import DB, into
from support.reading import parquet, workbook

FILES = {
    "t.csv": b"n\n1\n2\n3\n4\n",
    "t.csv.gz": gzip.compress(b"n\n1\n2\n"),
    "t.jsonl": b'{"n":1}\n{"n":2}\n',
    "t.parquet": parquet(n=[1, 2]),
    "t.xlsx": workbook(s=[["n"], [1], [2]]),
}


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def rewrite_keeping_size_and_time(file):
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # Some disks have a coarse clock.
        file.write_bytes(file.read_bytes())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_keeping_size_and_time(file):
    before, copy = file.stat(), file.with_name("copy")
    copy.write_bytes(file.read_bytes())
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    copy.replace(file)


def change_during_read(monkeypatch, change):
    read_files = fetching.read_files

    def reading(files, job):
        change(files[-1].path)
        read_files(files, job)

    monkeypatch.setattr(fetching, "read_files", reading)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "change", [cut, rewrite_keeping_size_and_time, replace_keeping_size_and_time, Path.unlink]
)
def test_a_change_during_the_read_fails_it(read, monkeypatch, name, change):
    change_during_read(monkeypatch, change)
    error = read.error(FILES[name], name)
    assert (error.code, error.file) == ("PZ0364", f"data/{name}")


def test_a_file_that_joins_a_glob_during_the_read_waits_for_the_next(read, monkeypatch):
    change_during_read(monkeypatch, lambda file: file.with_name("t2.csv").write_text("n\n2\n"))
    assert read({"t1.csv": "n\n1\n"}, "t*.csv").rows == [("1",)]


def test_a_file_under_a_view_is_watched_until_the_sink_commits(make, monkeypatch):
    project = make(
        a=into("t", "select count(*) from {{ source('raw', 'big', format: 'parquet') }}")
    )
    file = project.root / "data/big.parquet"
    DB.cursor().execute(f"copy (select md5(range::varchar) from range(40000)) to '{file}'")
    write_files = connector.write_files

    def writing(*arguments):
        rewrite_keeping_size_and_time(file)
        return write_files(*arguments)

    monkeypatch.setattr(connector, "write_files", writing)
    assert (project.attempt().error.code, project.files()) == ("PZ0364", [])


def test_a_fingerprint_is_of_names_sizes_and_modification_times_alone(tmp_path):
    """Sensors have stored it, so any other would start a run for each unchanged source."""
    (tmp_path / "t.csv").write_text("n\n1\n")
    os.utime(tmp_path / "t.csv", ns=(10**18, 10**18))
    request = Read(entity="t", options=FileReadOptions())
    facts = f"[StoredFile(key='t.csv', size=4, version='{10**18}')]"
    expected = hashlib.sha256(facts.encode()).hexdigest()[:20]
    assert LocalFiles(LocalOptions(), tmp_path).fingerprint(request) == expected
