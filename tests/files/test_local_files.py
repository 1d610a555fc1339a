import json
import re

import pytest

from support.projects import READ_ORDERS, into

FORMATS = ["csv", "tsv", "json", "parquet"]
READ_BACK = "from {{ source('lake', 't') }}"


def test_the_defaults_read_csv_and_append_parquet(make):
    project = make(a="INSERT INTO {{ sink('lake', 't') }}" + READ_ORDERS)
    project.run()
    project.run()
    assert [bool(re.fullmatch(r"out/t/t-[0-9a-f]{32}\.parquet", f)) for f in project.files()] == [
        True
    ] * 2
    assert len(project.output("t/*.parquet")) == 6


@pytest.mark.parametrize("file_format", FORMATS)
def test_replace_swaps_one_file_and_removes_no_other(make, file_format):
    project = make(
        {"out/t/notes.txt": "mine"}, a=into("t", READ_ORDERS, format=file_format.upper())
    )
    project.run()
    project.write(a=into("t", READ_ORDERS + " where id = 2", format=file_format)).run()
    assert project.files() == ["out/t/notes.txt", f"out/t/t.{file_format}"]
    assert project.output(f"t/t.{file_format}") == [(2, "bob", 20)]


@pytest.mark.parametrize("file_format", ["csv", "tsv", "parquet"])
def test_no_rows_replace_with_the_columns_and_append_nothing(make, file_format):
    project = make(a=into("t", READ_ORDERS, format=file_format), b=READ_BACK)
    project.run()
    project.write(a=into("t", READ_ORDERS + " limit 0", format=file_format, strategy="append")).run(
        "a"
    )
    assert project.files() == [f"out/t/t.{file_format}"]
    assert len(project.output(f"t/t.{file_format}")) == 3
    result = project.write(a=into("t", READ_ORDERS + " limit 0", format=file_format)).run()["b"]
    assert (result.rows, [column.name for column in result.columns]) == (
        0,
        ["id", "customer", "amount"],
    )


def test_json_is_lines_or_an_array(make):
    project = make(
        a=into("a", "select 1 as x", format="json"),
        b=into("b", "select 1 as x", format="json", layout="array"),
    )
    project.run()
    assert project.text("out/a/a.json") == '{"x":1}\n'
    assert json.loads(project.text("out/b/b.json")) == [{"x": 1}]


def test_a_path_is_a_folder_and_an_absolute_one_ignores_the_root(make, tmp_path):
    project = make(
        a=into("a", "select 1 as x", path="it's/deep"),
        b=into("b", "select 1 as x", path=str(tmp_path / "elsewhere")),
    )
    outcome = project.run()
    assert project.files() == ["out/it's/deep/a.csv"]
    assert outcome["lake.b"].destination == str(tmp_path / "elsewhere/b.csv")
    assert (tmp_path / "elsewhere/b.csv").read_text() == "x\n1\n"


def test_columns_bind_by_name_and_drop_the_rest(make):
    call = "source('raw', 'orders', columns: {amount: 'decimal', id: 'text'})"
    result = make(a=f"from {{{{ {call} }}}}").run()["a"]
    assert result.columns == (("amount", "DECIMAL(38,9)"), ("id", "VARCHAR"))


def test_a_missing_file_names_the_path(make):
    error = make(a="\nfrom {{ source('raw', 'gone') }}").attempt().error
    assert (error.code, error.file, error.line) == ("PZ0312", "pipelines/a.sql", 2)
    assert "data/gone.csv" in error.message
