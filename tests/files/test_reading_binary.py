"""Parquet files."""

import sys
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from support.projects import place
from support.reading import parquet


def test_parquet_files_join_by_name_and_widen(read):
    files = {"k=1/a.parquet": parquet(a=[1], b=["x"]), "k=2/a.parquet": parquet(B=["y"], a=[2.5])}
    found = read(files, "*/a.parquet")
    assert found.types == {"a": "DOUBLE", "b": "VARCHAR", "k": "BIGINT"}
    assert found.rows == [("1.0", "x", "1"), ("2.5", "y", "2")]


def test_parquet_files_whose_types_would_lose_digits_are_refused(read):
    files = {"a.parquet": parquet(n=[0.5]), "b.parquet": parquet(n=[9007199254740993])}
    assert place(read.error(files, "*.parquet"))[:2] == ("PZ0364", "data/b.parquet")


def test_a_declared_type_holds_for_parquet_too(read):
    content = parquet(
        n=[1.0, 2.6], at=[datetime.fromisoformat("2024-01-02 00:00")] * 2, l=[[1.0], [1.5]]
    )
    found = read(content, "t.parquet", columns={"N": "decimal(3,1)", "at": "date"})
    assert found.rows[1] == ("2.6", "2024-01-02")
    for columns in ({"n": "bigint"}, {"l": "int[]"}):
        assert place(read.error(content, "t.parquet", columns=columns)) == (
            "PZ0332",
            "data/t.parquet",
            2,
        )


def wide(*texts):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal256(76, 38))


def test_a_decimal_too_wide_for_duckdb_keeps_its_value(read):
    files = {
        "k=1/t.parquet": parquet(id=[1, 2], n=wide("1.50", None)),
        "k=2/t.parquet": parquet(id=[3, 4], n=wide("0", "-100")),
    }
    for type_, values in {
        "decimal(20,2)": ["1.50", None, "0.00", "-100.00"],
        "varchar": ["1.5", None, "0", "-100"],
        "double": ["1.5", None, "0.0", "-100.0"],
    }.items():
        found = read(files, "*/t.parquet", columns={"id": "int", "n": type_, "k": "int"})
        assert found.rows == list(zip("1234", values, "1122", strict=True))
    assert read(files, "*/t.parquet").types["n"] == "DECIMAL(38,9)"
    error = read.error(files, "*/t.parquet", columns={"n": "int"})
    assert place(error) == ("PZ0332", "data/k=1/t.parquet", 1)


def test_a_wide_decimal_is_never_rounded(read, monkeypatch):
    long = "1" * 30 + "." + "2" * 30
    content = parquet(id=[1], n=wide(long), within=pa.StructArray.from_arrays([wide(long)], ["x"]))
    assert read(content, "t.parquet", columns={"n": "varchar"}).rows == [(long,)]
    assert read.error(content, "t.parquet", columns={"within": "json"}).code == "PZ0332"
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "install pyarrow" in read.error(content, "t.parquet").hint
    assert read(content, "t.parquet", columns={"id": "int"}).rows == [("1",)]


def test_int96_keeps_its_nanoseconds_and_its_years(read):
    fine = pa.array([1_700_000_000_123_456_700, None], pa.timestamp("ns"))
    far = [datetime.fromisoformat("9999-12-31")] * 2
    content = parquet(True, at=fine, until=far, all=pa.ListArray.from_arrays([0, 2, 2], fine))
    found, text = read(content, "t.parquet"), "2023-11-14 22:13:20.1234567"
    assert list(found.types.values()) == ["TIMESTAMP_NS", "TIMESTAMP", "TIMESTAMP_NS[]"]
    assert found.rows[0] == (text, "9999-12-31 00:00:00", f"['{text}', NULL]")
    error = read.error(content, "t.parquet", columns={"at": "timestamp"})
    assert place(error) == ("PZ0332", "data/t.parquet", 1)


def test_int96_that_no_timestamp_holds_is_text(read):
    files = {
        "a.parquet": parquet(True, at=pa.array([1], pa.timestamp("ns"))),
        "b.parquet": parquet(True, at=[datetime.fromisoformat("9999-12-31")]),
    }
    found = read(files, "*.parquet")
    assert found.column("at") == ["1970-01-01 00:00:00.000000001", "9999-12-31 00:00:00"]
    assert "as text" in found.warnings[0].message


def test_cut_off_parquet_is_named(read):
    files = {"a.parquet": parquet(n=[1]), "b.parquet": parquet(n=[2])[:-20]}
    assert place(read.error(files, "*.parquet"))[:2] == ("PZ0363", "data/b.parquet")
