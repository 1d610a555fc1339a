import pytest

from support.projects import place


def test_every_record_counts(read):
    found = read('{"n":4}\n' * 25_000 + '{"n":4.4,"coupon":"Z"}\n', "t.jsonl")
    assert (found.types, found.rows[-1]) == ({"n": "DOUBLE", "coupon": "VARCHAR"}, ("4.4", "Z"))


@pytest.mark.parametrize(
    "content",
    [
        '{"a":1,"b":"é"}\r\n\r\n{"b":null,"a":2}',
        '[\n {"a": 1, "b": "\\u00e9"},\n {"a": 2}\n]\n',
        '{\n "a": 1,\n "b": "é"\n}\n{"A": 2}',
        '[{"a":1,"b":"é"},{"a":2}]'.encode("utf-8-sig"),
        '{"a":1,"b":"é"}\n{"a":2}\n'.encode("utf-16"),
    ],
)
def test_any_layout_reads_the_same(read, content):
    assert read(content, "t.json").rows == [("1", "é"), ("2", None)]


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        (["70000000000000000001", "-1"], "DECIMAL(38,0)", None),
        (["0.1234567890123456789"], "DECIMAL(38,19)", None),
        (["1.5e300"], "DOUBLE", ["1.5e+300"]),
        (['"12"', '"12345678901234567890 \\" 1"'], "VARCHAR", ["12", '12345678901234567890 " 1']),
        (['"2024-01-02"'], "DATE", ["2024-01-02"]),
        (["1", '"x"'], "VARCHAR", ["1", "x"]),
        (["true"], "BOOLEAN", None),
        (["[1]", '"x"'], "JSON", None),
        (["[9007199254740993, 0.5]"], "DECIMAL(38,1)[]", ["[9007199254740993.0, 0.5]"]),
        (
            ['{"x": [{"y": 1}]}', "null"],
            "STRUCT(x STRUCT(y BIGINT)[])",
            ["{'x': [{'y': 1}]}", None],
        ),
        (['{"k":1,"K":2}'], "JSON", None),
        (['["a,b", "NULL", null]', "[]"], "VARCHAR[]", ["['a,b', 'NULL', NULL]", "[]"]),
    ],
)
def test_values_keep_their_kind_and_digits(read, values, type_, expected):
    found = read("".join(f'{{"v": {value}}}\n' for value in values), "t.json")
    assert (found.types["v"], found.column("v")) == (type_, expected or values)


def test_declared_columns_are_a_contract(read):
    text = '[{"Id": 1, "a/b": {"n": 1}},\n\n {"Id": 2.60, "a/b": {"n": 1.5}}]'
    assert place(read.error(text, "t.json", columns={"id": "bigint"})) == (
        "PZ0332",
        "data/t.json",
        3,
    )
    assert read.error(text, "t.json", columns={"a/b": "struct(n int)"}).line == 3
    found = read(text, "t.json", columns={"id": "decimal(4,2)", "a/b": "json", "gone": "date"})
    assert found.rows[1] == ("2.60", '{"n":1.5}', None)
    assert "'gone'" in found.warnings[0].message


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('{"a":1}\n{"a":\n', 2),
        ('{"a":1}\n{a:2}\n{"a":3}\n', 2),
        ('[{"a":1},\n{"a":2}', 2),
        ('[{"a":1},\n{"a":2},', 2),
        ('{"a":1}\n7\n', 2),
        ('{"a":1}\n{"a":2,"a":3}\n', 2),
        ("", None),
    ],
)
def test_damage_is_refused_with_its_line(read, content, line):
    assert place(read.error(content, "t.json")) == ("PZ0363", "data/t.json", line)


def test_no_records_need_declared_columns(read):
    assert "columns" in read.error("[]", "t.json").hint
    assert read("\n", "t.json", columns={"a": "int"}).types == {"a": "INTEGER"}


def test_folders_become_columns(read):
    files = {"y=2023/a.json": '{"n":1}', "y=2024/a.json": '[{"n":2}]'}
    assert read(files, "y=*/a.json").rows == [("1", "2023"), ("2", "2024")]
