"""What goes into an existing column survives the trip, or is refused and nothing changes."""

import pytest

from support.survival import POSTGRES_DOMAINS
from support.tables import DATABASES, SERVERS, on

UUID = "8c1f0a52-6a53-4b5e-9a0f-0d5f6f1c2b3a"
NESTING = ("duckdb", "delta")

REFUSED_EVERYWHERE = [
    ("integer", "'007'"),
    ("integer", "'+4917'"),
    ("bigint", "'12E3'"),
    ("decimal(6,2)", "'007'"),
    ("boolean", "'NO'"),
    ("integer", "'101'::bit"),
]
REFUSED_NESTED = [
    ("int[]", "['007']"),
    ("struct(x int)", "{x: '007'}"),
    ("map(text, int)", "map {'k': '007'}"),
    ("struct(x int)", """'{"x":1,"y":2}'"""),
    ("struct(x int)", "'[1]'"),
    ("double[]", "'[1.000000000000000000001]'"),
    ("map(text, int)", """'{"k":1,"k":2}'"""),
    ("double[]", "'[9007199254740993]'"),
    ("text", "{a: '1.000000000000000000001'::json}"),
]
REFUSED_IN_MYSQL = [
    ("double(10,2)", "1.239"),
    ("float(7,2)", "1.239"),
    ("enum('5','3','1')", "2"),
    ("enum('B')", "'b'"),
    ("set('5','3','1')", "2"),
    ("year", "26"),
    ("char(5)", "'ab '"),
    ("binary(3)", "'ab'::blob"),
    ("time", "1234"),
    ("decimal(60,2)", "'007'"),
    ("mediumint", "9000000"),
    ("varchar(9) charset latin1", "'Łódź'"),
]
REFUSED = {
    "delta": REFUSED_NESTED,
    "duckdb": [
        ("int[]", "['007']"),
        ("timetz", "timestamp '2024-01-01 10:00:00'"),
        ("bignum", "1.5"),
        ("interval", "5"),
    ],
    "sqlite": [("numeric", "'007'::enum('007')"), ("json", "'1.000000000000000000001'::json")],
    "postgres": [
        ("numeric(5,-2)", "1234"),
        ("numeric", "'007'"),
        ("interval day", "interval '1 day 5 hours'"),
        ("money[]", "[1.239]"),
        ("name", "repeat('x', 70)"),
        ('"char"', "'ab'"),
        ("oid", "-1"),
        ("price", "1.239"),
        ("price[]", "[1.239]"),
        ("short", "'abc  '"),
        ("varchar(3)[]", "['abc  ']"),
        ("timestamp(0)[]", "[timestamp '2024-01-01 00:00:00.6']"),
        ("daterange", "'[2024-01-01 10:00,2024-01-05)'"),
        ("pair", "'(1.239,a)'"),
        ("jsonb", """'{"a":{"b":1,"b":2}}'"""),
        ("mood", "'glad'"),
        ("hstore", "'a=>1, a=>2'"),
        ("hstore", "map {'a': '1'}"),
        ("box", "'(1.00000000000000000001,2),(0,0)'"),
    ],
    "mysql": [
        *REFUSED_IN_MYSQL,
        ("json", "'[1.000000000000000000001]'"),
        ("json", "{n: 12345678901234567.89}"),
        ("json", """'{"a":1,"a":2}'"""),
    ],
    "mariadb": REFUSED_IN_MYSQL,
}

KEPT_EVERYWHERE = [("integer", "'7'", "7"), ("integer", "7.0", "7")]
KEPT_IN_MYSQL = [
    ("double(10,2)", "1.25", "1.25"),
    ("double(30,20)", "0.30000000000000004::double", "0.30000000000000004"),
    ("enum('5','3','1')", "3", "3"),
    ("set('a','b')", "'b,a'", "a,b"),
    ("year", "2026", "2026"),
    ("char(5)", "'ab'", "ab"),
    ("time", "'9:30'", "9:30:00"),
    ("decimal(65,5)", "1e-5::double", "0.00001"),
]
KEPT = {
    "delta": [
        ("boolean", "'TRUE'", "True"),
        ("struct(x int, y date)", """'{"x":"7"}'""", "{'x': 7, 'y': None}"),
        ("struct(x int)", "{x: 1, y: null}", "{'x': 1}"),
        ("struct(x int[])[]", """'[{"x":[1,null]},null]'""", "[{'x': [1, None]}, None]"),
        ("map(text, int)", """'{"k":1}'""", "[('k', 1)]"),
        ("text[]", "'[1.000000000000000000001]'", "['1.000000000000000000001']"),
        ("text[]", "'[a, b]'", "['a', 'b']"),
        ("struct(x int)", """'{''x'': 1}'""", "{'x': 1}"),
    ],
    "duckdb": [("uuid", f"upper('{UUID}')", UUID), ("blob", "'it''s'", 'b"it\'s"')],
    "sqlite": [("numeric", "'1.50'", "1.5"), ("numeric", "'nan'", "nan")],
    "postgres": [
        ("uuid", f"upper('{UUID}')", UUID),
        ("jsonb", """'{ "b":1, "a":1.10 }'""", '{"a": 1.10, "b": 1}'),
        ("numeric(5,-2)", "1200", "1200"),
        ("interval day", "interval 2 day", "2 days, 0:00:00"),
        ("money[]", "[1.25]", "['$1.25']"),
        ("price[]", "[1.5]", "{1.50}"),
        ("hstore", "'b=>007, a=>null'", '"a"=>NULL, "b"=>"007"'),
        ("box", "'((0,0),(1.50,2))'", "(1.5,2),(0,0)"),
        ("char(3)", "'é'", "é  "),
        ("macaddr", "'08-00-2B-01-02-03'", "08:00:2b:01:02:03"),
        ("int4range", "'[1,4]'", "[1, 5)"),
        ("daterange", "'[2024-01-01,2024-01-04]'", "[2024-01-01, 2024-01-05)"),
        ("point", "'(1.50, 2)'", "(1.5,2)"),
        ("pair", "'(1.2,a)'", "(1.20,a)"),
        ("bytea[]", "['ab'::blob]", "[b'ab']"),
    ],
    "mysql": [
        *KEPT_IN_MYSQL,
        ("json", """'{ "b":9007199254740993, "a":1e2 }'""", '{"a": 100.0, "b": 9007199254740993}'),
    ],
    "mariadb": [*KEPT_IN_MYSQL, ("uuid", f"upper('{UUID}')", UUID)],
}


def attempt_each(tables, cases):
    """For each case, the error of writing its value and what its column then holds."""
    if tables.system == "postgres":
        tables.sql(
            POSTGRES_DOMAINS,
            "create type pair as (n numeric(5,2), t text); create type mood as enum ('sad')",
            "create extension hstore",
        )
    named = {f"t{number}": case for number, case in enumerate(cases)}
    types = {name: case[0] for name, case in named.items()}
    tables.create_each(types)
    errors = tables.append_each({name: case[1] for name, case in named.items()})
    stored = tables.read_each(types)
    return {case: (errors[name], stored[name]) for name, case in named.items()}


@on(*DATABASES, "delta")
def test_a_value_that_would_change_is_refused(tables):
    found = attempt_each(tables, REFUSED_EVERYWHERE + REFUSED[tables.system])
    outcomes = {case: (error and error.code, rows) for case, (error, rows) in found.items()}
    assert outcomes == dict.fromkeys(found, ("PZ0332", []))


@on(*DATABASES, "delta")
def test_another_spelling_of_the_same_value_is_written(tables):
    found = attempt_each(tables, KEPT_EVERYWHERE + KEPT[tables.system])
    outcomes = {case: error or list(map(str, rows)) for case, (error, rows) in found.items()}
    assert outcomes == {case: [case[2]] for case in found}


@on("sqlite", "delta", *SERVERS)
def test_a_code_does_not_overwrite_the_row_of_its_number(tables):
    tables.put("select 7 as id, 'seven' as note", "merge", keys="id")
    error = tables.refused("select '007' as id, 'agent' as note", "merge", keys="id")
    assert (error.code, "'007' in the column 'id'" in error.message) == ("PZ0332", True)
    assert tables.get() == [(7, "seven")]


@on("mysql", "mariadb")
def test_a_refused_write_adds_no_column_where_that_cannot_be_undone(tables):
    tables.sql("create table t (y year)")
    error = tables.refused("select 26 as y, 1 as extra", schema_policy="additive")
    assert "which would store '2026'" in error.message
    assert [row[0] for row in tables.sql("show columns from t")] == ["y"]


@on(*NESTING)
@pytest.mark.parametrize("strategy", ["replace", "merge"])
def test_a_new_struct_field_is_refused_or_added(tables, strategy):
    query = "select {0} as id, {1} as a, [{1}] as l, {{ 'in': {1} }} as s"
    old, new = {"x": 1, "y": None}, {"x": 2, "y": 3}
    options = {"keys": "id"} if strategy == "merge" else {}
    tables.put(query.format(1, "{'x': 1}"))
    wider = query.format(2, "{'y': 3, 'X': 2}")
    error = tables.refused(wider, strategy, **options)
    assert (error.code, error.message) == ("PZ0334", "t has no column a.y, l.y, s.in.y")
    tables.put(wider, strategy, schema_policy="additive", **options)
    expected = [(2, new, [new], {"in": new})]
    if strategy == "merge":
        expected.insert(0, (1, old, [old], {"in": old}))
    assert tables.get() == expected


@on(*NESTING)
def test_a_new_field_within_a_map_is_never_dropped(tables):
    tables.put("select map {'k': {'x': 1} } as m")
    wider = "select map {'k': {'x': 2, 'y': 3} } as m"
    assert tables.refused(wider).message == "t has no column m.y"
    if tables.system == "delta":
        assert tables.refused(wider, schema_policy="additive").code == "PZ0334"
        assert tables.get() == [({"k": {"x": 1}},)]
    else:
        tables.put(wider, schema_policy="additive")
        assert tables.get() == [({"k": {"x": 1, "y": None}},), ({"k": {"x": 2, "y": 3}},)]


@on(*DATABASES)
def test_a_column_that_is_left_null_is_a_warning_and_one_with_a_default_is_not(tables):
    tables.sql("create table t (id int, filled int default 7, gone int)")
    result = tables.put("select 1 as id")
    [warning] = result.warnings
    assert (warning.code, "value for gone," in warning.message) == ("PZ0334", True)
    assert result.notices == ("the query gives no value for filled",)
    assert tables.rows_of() == [(1, 7, None)]


@on("delta")
def test_a_column_or_field_that_a_delta_table_has_to_leave_null_is_a_warning(tables):
    tables.put("select {'x': 1, 'y': 2} as a, 3 as gone")
    [warning] = tables.put("select {'x': 1} as a").warnings
    assert (warning.code, "value for gone, a.y," in warning.message) == ("PZ0334", True)


@on("sqlite")
@pytest.mark.parametrize("columns", ["(k, v)", "(k any, v any) strict"])
def test_a_column_with_no_type_takes_numbers_as_numbers(tables, columns):
    tables.sql(f"create table t {columns}", "insert into t values (1, 0), ('2', 0), ('03', 0)")
    rows = "select range::hugeint as k, (range * 1.5)::decimal(9,2) as v from range(1, 4)"
    tables.put(rows, strategy="merge", keys="k")
    assert set(tables.rows_of()) == {(1, 1.5), ("2", 3), ("03", 0), (3, 4.5)}


@on("sqlite")
@pytest.mark.parametrize(
    ("stored", "key", "rows"),
    [
        ("'7.50'", "7.5::decimal(9,2)", 1),
        ("'7'", "7::double", 1),
        ("8.5", "'8.5'", 1),
        ("'2026-01-01T07:00:00'", "timestamp '2026-01-01 07:00:00'", 1),
        ("'1.10'", "'1.1'", 2),
    ],
)
def test_a_key_with_no_type_is_found_in_any_spelling_of_its_value(tables, stored, key, rows):
    tables.sql("create table t (k, v)", f"insert into t values ({stored}, 0)")
    tables.put(f"select {key} as k, 1 as v", strategy="merge", keys="k")
    assert tables.sql("select count(*), sum(v) from t") == [(rows, 1)]
