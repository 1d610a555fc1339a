"""What each format writes, read back without pz."""

import json
from datetime import datetime
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow.parquet as pq
import pytest

from support.projects import into, sidecar

BIG = 9007199254740993
SUM = f"select sum(n) as x from (values ({BIG - 1}), (1)) t(n)"


def written(make, query, file_format, **options):
    project = make(a=into("t", query, format=file_format, **options))
    outcome = project.run()
    return project.root / f"out/t/t.{file_format}", outcome["lake.t"]


def cells(file):
    return [[cell.value for cell in row] for row in openpyxl.load_workbook(file).active]


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "parquet", "xlsx"])
def test_a_sum_of_bigints_is_exact(make, file_format):
    file, _ = written(make, SUM, file_format)
    read = {
        "parquet": lambda: pq.read_table(file)["x"][0].as_py(),
        "json": lambda: json.loads(file.read_text())["x"],
        "xlsx": lambda: cells(file)[1][0],
    }.get(file_format, lambda: file.read_text().split()[1])
    assert str(read()) == str(BIG)


def test_csv_tells_null_from_empty_text(make):
    query = """select null::text as a, '' as b, 'x;"y"' || chr(10) as c"""
    assert written(make, query, "csv", delimiter=";")[0].read_text() == 'a;b;c\n;"";"x;""y""\n"\n'


def test_tsv_without_a_header(make):
    assert written(make, "select 1, 'a,b'", "tsv", header=False)[0].read_text() == "1\ta,b\n"


JSON_VALUES = {
    "0.1::float": "0.1",
    "{'it''s': [0.1::float, null], b: 'nan'}": '{"it\'s":[0.1,null],"b":"nan"}',
    "[1.5, 2]::double[2]": "[1.5,2.0]",
    "row(0.1::float, null)": "[0.1,null]",
    "union_value(f := 0.1::float)::union(f float, t text)": '{"f":0.1}',
    "null::struct(a double)": "null",
    "null::double": "null",
    "12345678901234567890.123456789": "12345678901234567890.123456789",
    """'["NaN", 1.50, 1e3, 0.30000000000000004]'::json""": '["NaN",1.5,1000.0,0.30000000000000004]',
    "{a: 1.5}::variant": '{"a":1.5}',
}


@pytest.mark.parametrize(("value", "text"), JSON_VALUES.items())
def test_json_values(make, value, text):
    assert written(make, f"select {value} as x", "json")[0].read_text() == f'{{"x":{text}}}\n'


def test_json_with_no_rows(make):
    assert written(make, "select 1 limit 0", "json")[0].read_text() == "\n"
    file, _ = written(make, "select 1 limit 0", "json", layout="array")
    assert json.loads(file.read_text()) == []


PARQUET_VALUES = {
    f"[{{n: {BIG}::hugeint}}, null]": [{"n": Decimal(BIG)}, None],
    f"map {{ {BIG}::uhugeint: [-{BIG}::hugeint]::hugeint[1] }}": [(BIG, [-BIG])],
    f"'-{'9' * 38}'::bignum": Decimal("-" + "9" * 38),
    f"'{'9' * 38}'::hugeint": Decimal("9" * 38),
    "null::hugeint": None,
    "null": None,
    "{a: null, b: 1::hugeint}": {"a": None, "b": 1},
    "'b'::enum('a', 'b')": "b",
    "'0101'::bit": "0101",
}


@pytest.mark.parametrize(("value", "expected"), PARQUET_VALUES.items())
def test_parquet_values(make, value, expected):
    file, _ = written(make, f"select {value} as x", "parquet")
    assert pq.read_table(file).to_pylist() == [{"x": expected}]


@pytest.mark.parametrize(
    ("text", "type_"),
    [
        ("1 year 2 days 00:00:00.003", "interval"),
        ("1193:00:00", "interval"),
        ("12:00:00+00", "timetz"),
        ("12:00:00.123456789", "time_ns"),
        ("2020-01-01 01:02:03", "timestamp_s"),
        ("2020-01-01 01:02:03.123456789", "timestamp_ns"),
    ],
)
def test_parquet_times(make, text, type_):
    project = make(a=into("t", f"select '{text}'::{type_} as x", format="parquet"))
    project.run()
    assert project.output("t/t.parquet", "x::text") == [(text,)]


@pytest.mark.parametrize("codec", ["zstd", "gzip", "brotli", "uncompressed"])
def test_parquet_compression(make, codec):
    file, _ = written(make, "select 1", "parquet", compression=codec)
    assert pq.read_metadata(file).row_group(0).column(0).compression == codec.upper()


REFUSED = [
    ("json", "'nan'::double", "holds nan"),
    ("json", "[{a: 1, b: ['-inf'::float]}]", "holds -inf"),
    ("json", "map {'k': 'inf'::double}", "holds inf"),
    ("json", "union_value(d := 'inf'::double)", "holds inf"),
    ("json", "'[1, NaN]'::json", "holds NaN"),
    ("json", "'[0.12345678901234567890123]'::json", "holds 0.12345678901234567890123"),
    ("json", "'nan'::double::variant", "holds NaN"),
    ("parquet", f"'1{'0' * 38}'::hugeint", f"holds 1{'0' * 38},"),
    ("parquet", f"[{{a: '2{'0' * 38}'::uhugeint}}]", f"holds 2{'0' * 38},"),
    ("parquet", f"'1{'0' * 50}'::bignum", f"holds 1{'0' * 50},"),
    ("parquet", "interval 1 microsecond", "holds 00:00:00.000001"),
    ("parquet", "[interval '1 month -2 days']", "holds 1 month -2 days"),
    ("parquet", "-interval 1 second", "holds -00:00:01"),
    ("parquet", "interval 1194 hours", "holds 1194:00:00"),
    ("parquet", "'12:00:00+02'::timetz", "holds 12:00:00+02"),
    ("parquet", "[union_value(a := 1)]", "has the type UNION(a INTEGER)[]"),
    ("parquet", "[(interval 1 microsecond)::variant]", "has the type VARIANT[]"),
]


@pytest.mark.parametrize(("file_format", "value", "said"), REFUSED)
def test_a_misfit_is_refused_and_the_hint_mends_it(make, file_format, value, said):
    name = f"out/t/t.{file_format}"
    query = f'(select 1.5::double as fine, {value} as "it\'s")'
    project = make({name: "old"}, a=into("t", f"from {query}", format=file_format))
    error = project.attempt().error
    assert error.code == "PZ0332"
    assert error.message.startswith(f"column 'it's' {said}")
    assert (project.files(), project.text(name)) == ([name], "old")
    cast = error.hint.partition(": ")[2]
    project.write(a=into("t", f"select {cast} from {query}", format=file_format)).run()


def test_a_value_that_a_view_filters_out_is_no_misfit(make):
    query = "select x from (values (1.5::double), ('nan')) t(x) where isfinite(x)"
    project = make(sidecar("a", materialization="view"), a=into("t", query, format="json"))
    project.run()
    assert project.text("out/t/t.json") == '{"x":1.5}\n'


def test_xlsx_text_stays_text(make):
    texts = ["=1+1", "{=1}", "https://example.com", "007", " a ", "", "<r><t>&</t></r>", "#N/A"]
    listed = ", ".join(f"'{text}'" for text in texts)
    file, result = written(make, f'select unnest([{listed}]) as "=x"', "xlsx", sheet="Q1 & Q2")
    column = openpyxl.load_workbook(file)["Q1 & Q2"]["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in column] == [
        (text, "s", None) for text in ["=x", *texts]
    ]
    assert result.notices == ()


XLSX_VALUES = [
    ("999999999999999", 999999999999999, None),
    ("1234567890123456", "1234567890123456", "15 digits"),
    (f"'1{'0' * 30}'::hugeint", f"1{'0' * 30}", "15 digits"),
    ("19.99::decimal(38,18)", 19.99, None),
    ("0.1234567890123456", "0.1234567890123456", "15 digits"),
    ("0.1::double + 0.2::double", 0.30000000000000004, None),
    ("1e300", 1e300, None),
    ("0.1::float", 0.1, None),
    ("'nan'::double", "nan", "range"),
    ("false", False, None),
    ("null", None, None),
    ("[1, 2]", "[1, 2]", None),
    ("date '1900-03-01'", datetime.fromisoformat("1900-03-01"), None),
    ("date '1900-02-28'", "1900-02-28", "1900-03-01"),
    ("date 'infinity'", "infinity", "1900-03-01"),
    (
        "timestamp '9999-12-31 23:59:59.999'",
        datetime.fromisoformat("9999-12-31 23:59:59.999"),
        None,
    ),
    ("timestamp '2024-01-02 03:04:05.0001'", "2024-01-02T03:04:05.0001", "millisecond"),
    ("'2024-01-02 03:04:05.000000001'::timestamp_ns", "2024-01-02T03:04:05.000000001", "milli"),
    ("timestamptz '2024-01-02 03:00:00+02'", datetime.fromisoformat("2024-01-02 01:00"), "UTC"),
]


@pytest.mark.parametrize(("value", "expected", "notice"), XLSX_VALUES)
def test_xlsx_values(make, value, expected, notice):
    file, result = written(make, f"select {value} as x, 'end' as y", "xlsx", header=False)
    [[found, _]] = cells(file)
    assert (found, type(found)) == (expected, type(expected))
    if notice:
        [text] = result.notices
        assert notice in text
        assert "'x'" in text
    else:
        assert not result.notices


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("from range(1048576)", "1,048,577 rows with the header"),
        ("select repeat('a', 32768) as x from range(9)", "'x' holds a text of 32,768 characters"),
        ("select repeat('😀', 16384) as x", "'x' holds a text of 32,768 characters"),
        ("select " + ",".join(f"1 c{n}" for n in range(16385)), "16,385 columns"),
    ],
    ids=["rows", "characters", "emoji", "columns"],
)
def test_xlsx_limits(make, query, said):
    project = make({"out/t/t.xlsx": "old"}, a=into("t", query, format="xlsx"))
    error = project.attempt().error
    assert (error.code, said in error.message) == ("PZ0332", True)
    assert (project.files(), project.text("out/t/t.xlsx")) == (["out/t/t.xlsx"], "old")


def test_xlsx_holds_its_longest_text_and_keeps_the_columns_of_no_rows(make):
    assert cells(written(make, "select repeat('a', 32767) as x", "xlsx")[0])[1] == ["a" * 32767]
    assert cells(written(make, "select 1 as x, 2 as y limit 0", "xlsx")[0]) == [["x", "y"]]


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xlsx", "sheet": "a/b"},
        {"format": "xlsx", "sheet": "a" * 32},
        {"format": "parquet", "compression": "zip"},
        {"partition_by": ["a", "A"]},
        {"partition_by": ".a"},
    ],
)
def test_bad_options_fail_to_compile(make, options):
    assert make(a=into("t", "select 1 as a", **options)).problem().code == "PZ0301"


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_a_very_large_copy_keeps_its_rows_and_their_order(make, file_format):
    """Over 20 million values from Parquet go through another of DuckDB's writers."""
    read = "select * from {{ source('raw', 'wide', format: 'parquet') }}"
    project = make(a=into("t", read, format=file_format))
    empty = ", ".join(f"null::boolean as c{number}" for number in range(80))
    rows = f"select hash(range)::varchar as range, {empty} from range(260_000)"
    duckdb.sql(rows).write_parquet(str(project.root / "data/wide.parquet"))
    project.run()
    path = str(project.root / f"out/t/t.{file_format}")
    copy = (
        duckdb.read_csv(path, all_varchar=True)
        if file_format == "csv"
        else duckdb.read_parquet(path)
    )
    assert copy.columns == duckdb.sql(rows).columns
    assert copy["range"].fetchall() == duckdb.sql(rows)["range"].fetchall()
