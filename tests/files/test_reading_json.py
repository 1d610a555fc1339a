import json

import pytest

from pz_core.connectors.values import json_shapes
from support.projects import place, settings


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
        (["1", "1.50", "1E3", '"x"'], "VARCHAR", ["1", "1.50", "1E3", "x"]),
        (["1.50", "1e400"], "VARCHAR", None),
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


def test_a_string_that_makes_numbers_text_is_noted(read):
    assert "read 'n' as text" in read('{"n":1}\n{"n":"n/a"}', "t.json").notices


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
        ('{"a":{"x":1}}\n{"a":{"x":2,"x":3}}\n', 2),
        ('[{"a":[]},\n{"a":[{"b":{"x":2,"x":3}}]}]', 2),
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


@pytest.mark.parametrize(
    ("value", "type_", "expected"),
    [
        ("1.50", "varchar", "1.50"),
        ('"1.50 \\" 2.0"', "varchar", '1.50 " 2.0'),
        ('{"n":[1.50,-0,1e2],"t":"1.0"}', "varchar", '{"n":[1.50,-0,1e2],"t":"1.0"}'),
        ("[1.50, null, 2]", "varchar[]", "[1.50, NULL, 2]"),
        ('{"t":1.10,"n":2.50}', "struct(t text, n decimal(3,1))", "{'t': 1.10, 'n': 2.5}"),
        ('{"t":[1.10]}', "struct(t text)", "{'t': '[1.10]'}"),
        ('{"k":1.10}', "map(text, text)", "{k=1.10}"),
        ("[0.12345678901234567891]", "decimal(21,20)[]", "[0.12345678901234567891]"),
        ('{"p":5,"P":17}', 'struct("P" int)', "{'P': 17}"),
        ('{"a.\\"b":{"c":1}}', 'struct("a.""b" struct(c int))', "{'a.\"b': {'c': 1}}"),
    ],
)
@pytest.mark.parametrize("path", ["t.json", "t.csv"])
def test_declared_text_is_spelt_as_in_the_file(read, value, type_, expected, path):
    if path == "t.json":
        content = f'{{"v":{value}}}'
    else:
        cell = json.loads(value) if value.startswith('"') else value
        content = 'v,n\n"' + cell.replace('"', '""') + '",1\n'
    assert read(content, path, columns={"v": type_}).rows == [(expected,)]


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        ('{"x":1,"x":2}', "struct(x int)"),
        ('[{"x":1},{"x":1,"x":2}]', "struct(x int)[]"),
        ('{"X":1}', "struct(x int)"),
        ("5", "struct(x int)"),
        ('{"x":5}', "struct(x int[])"),
        ("[1,2]", "int[][]"),
        ('{"k":"text"}', "map(text, struct(x int))"),
    ],
)
def test_a_declared_nested_type_drops_no_part_of_a_value(read, value, type_):
    error = read.error(f'{{"v":null}}\n{{"v":{value}}}', "t.json", columns={"v": type_})
    assert place(error) == ("PZ0332", "data/t.json", 2)


def test_records_that_are_surveyed_in_batches_share_one_shape(read, monkeypatch):
    monkeypatch.setattr(json_shapes, "_BATCH_BYTES", 1)
    records = [
        {},
        {"s": {}, "l": [], "n": 1, "mixed": {"a": 1}},
        {"s": {"a": 1}, "l": [{"b": True}], "n": -1.5, "mixed": "text"},
        {"s": {"c": "x"}, "l": None, "mixed": {"a": 2}},
    ]
    found = read(json.dumps(records), "t.json")
    assert found.types == {
        "s": "STRUCT(a BIGINT, c VARCHAR)",
        "l": "STRUCT(b BOOLEAN)[]",
        "n": "DOUBLE",
        "mixed": "JSON",
    }
    assert found.rows[2] == ("{'a': 1, 'c': NULL}", "[{'b': true}]", "-1.5", '"text"')


def test_many_records_load_under_a_memory_limit(read):
    record = json.dumps({f"key{n}": n for n in range(8)} | {"tags": list("abcdefgh")}) + "\n"
    project = read.prepare(record * 80_000, "t.jsonl")
    project.write(settings(engine={"duckdb": {"memory_limit": "150MB", "threads": 1}}))
    assert project.run(["src_raw__t"])["src_raw__t"].rows == 80_000


def test_a_record_may_have_many_keys(read):
    record = {f"k{n}": n if n % 2 else f"text {n}" for n in range(600)}
    assert read(json.dumps(record), "t.json").rows == [tuple(map(str, record.values()))]


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_read_to_a_hundred_levels(read, opening, closing):
    def nested(levels):
        return '{}\n{"v":' + opening * (levels - 1) + "7" + closing * (levels - 1) + "}"

    assert read(nested(100), "t.json").rows[1][0].endswith("7" + closing * 99)
    for levels in (101, 100_000):
        assert place(read.error(nested(levels), "t.json")) == ("PZ0105", "data/t.json", 2)


def test_a_declared_type_with_very_deep_lists_is_refused(read):
    assert read.error('{"v":[]}', "t.json", columns={"v": "int" + "[]" * 30}).code == "PZ0105"
