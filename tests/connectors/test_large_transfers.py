"""Large reads and writes take other ways than small ones, and must give the same values."""

import random

import pytest

from support.places import Trial
from support.projects import SETTINGS
from support.tables import on

pytestmark = pytest.mark.server

MANY = 60_000
"""Enough rows for a binary COPY."""

EDGES = {
    "boolean": ["true", "false"],
    "smallint": ["-32768", "32767"],
    "integer": ["-2147483648", "2147483647"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "real": ["-0.0", "nan", "-inf", "1e-45", "3.4028235e38"],
    "double": ["-0.0", "nan", "inf", "5e-324", "0.30000000000000004"],
    "decimal(18,8)": ["1.00000001", "-0.00000001", "0", "5000000000.000001"],
    "varchar": ["", " ", 'a,"b"\r\n\\.', "\\N", "é🦆"],
    "json": ['{"a": [1, 2.50]}', "null", '""'],
    "blob": ["", "\\x00\\xFF"],
    "uuid": ["00000000-0000-0000-0000-000000000001", "ffffffff-0000-4000-8000-00000000000f"],
    "date": ["infinity", "-infinity", "1999-12-31", "0001-01-01", "12345-06-07"],
    "time": ["00:00:00", "24:00:00", "12:34:56.000001"],
    "timestamp": ["infinity", "-infinity", "1969-12-31 23:59:59.999999", "2000-01-01"],
    "timestamptz": ["infinity", "-infinity", "1883-11-18 12:00:00-05:00", "2026-03-29 01:30+00"],
}


def edges(rows):
    """A query with a column of each type. Its first rows have the edges, and the others NULL."""
    columns = ["range as id"]
    for number, (type_, texts) in enumerate(EDGES.items()):
        listed = ", ".join(f"'{text}'" for text in texts)
        columns.append(f"[{listed}][range + 1]::{type_} as c{number}")
    return f"select {', '.join(columns)} from range({rows})"


@pytest.fixture
def trial(tmp_path, postgres_place):
    return Trial(tmp_path / "project", postgres_place)


in_postgres = pytest.mark.xdist_group("postgres")


@in_postgres
def test_a_large_write_is_binary_and_stores_what_a_small_one_does(trial):
    trial.put(edges(10), entity="small")
    trial.place.sql("create table large (like small, statement text default current_query())")
    trial.put(edges(MANY), entity="large")
    [(count, statement)] = trial.place.sql("select count(*), min(statement) from large")
    assert (count, "FORMAT binary" in statement) == (MANY, True)
    trial.place.sql("alter table large drop statement")
    first = "select t::text from {} t where id < 10 order by id"
    assert trial.place.sql(first.format("large")) == trial.place.sql(first.format("small"))


@in_postgres
def test_decimals_of_every_scale_survive_a_large_write(trial):
    """Zeros are frequent, since the binary format leaves out groups of them."""
    chance = random.Random(1)
    lines = [",".join(f"c{scale}" for scale in range(39))]
    for _ in range(500):
        length = chance.randint(1, 38)
        digits = "".join(chance.choices("0000001599", k=length)).zfill(38)
        sign = chance.choice(["", "-"]) if int(digits) else ""
        numbers = [
            f"{sign}{int(digits[: 38 - scale] or 0)}.{digits[38 - scale :]}".removesuffix(".")
            for scale in range(39)
        ]
        lines.append(",".join(numbers))
    trial.write({"data/numbers.csv": "\n".join(lines)})
    values = ", ".join(f"c{scale}::decimal(38,{scale}) as c{scale}" for scale in range(39))
    numbers = f"select {values} from read_csv('data/numbers.csv', all_varchar = true)"
    trial.put(f"{numbers} union all by name select null::decimal(38,0) as c0 from range({MANY})")
    stored = trial.place.sql("select t::text from t where c0 is not null")
    assert sorted(text.strip("()") for (text,) in stored) == sorted(lines[1:])


@in_postgres
@pytest.mark.parametrize("rows", [3, MANY])
@pytest.mark.parametrize("native", ["text", "varchar", "varchar(9)", "name"])
def test_a_nul_is_named_and_nothing_is_written(trial, rows, native):
    trial.place.sql(f"create table t (v {native})", "insert into t values ('old')")
    query = f"select if(range = {rows - 1}, 'a' || chr(0), 'b') as v from range({rows})"
    error = trial.refused(query, "replace")
    assert (error.code, "column 'v'" in error.message, "NUL" in error.message) == ("PZ0332", 1, 1)
    assert trial.place.sql("select * from t") == [("old",)]


@in_postgres
def test_a_view_that_fails_in_the_middle_of_a_write_is_blamed(trial):
    trial.place.sql("create table t (n int)", "insert into t values (1)")
    trial.write({"pipelines/configs/w.yml": "pipeline: w\nmaterialization: view"})
    late = "if(range < 2_000_000, '1', 'x' || range)::int as n"
    error = trial.refused(f"select {late} from range(2_000_001)", "replace")
    assert error.message.startswith("Could not convert string 'x2000000' to INT32")
    assert trial.place.sql("select * from t") == [(1,)]


def widen(trial):
    """Make `t` so large that it arrives in several pieces."""
    trial.place.sql(
        "alter table t add padding text default repeat('x', 1900), add n numeric default 1.5, "
        "add tags int[] default '{1,NULL}'",
        "insert into t (id) select generate_series(10, 19999)",
    )


@in_postgres
@pytest.mark.parametrize("store", ["off", "on"])
def test_a_large_read_gives_what_a_small_one_does(trial, store):
    trial.write({"project.yml": f"{SETTINGS}store: {store}\nretention: {{keep_last: 1}}\n"})
    trial.put(edges(10))
    shown = "columns(*)::varchar, typeof(columns(*))"

    def first_rows():
        query = f"select {shown} from (select id, columns('^c') from {trial.source()}) limit 10"
        trial.write(r=query).run(["r"])
        if store == "off":
            return trial.rows("r")
        return trial.pz("query", "from r").stdout

    small = first_rows()
    widen(trial)
    assert first_rows() == small
    assert len([name for name in trial.files(".pz") if "staging.rows" in name]) == (
        3 if store == "off" else 0
    )
    trial.put(f"select id, n, tags from {trial.source()}", entity="copy")
    assert trial.place.sql("select count(*), sum(id), sum(n), min(tags) from copy") == [
        (20_000, sum(range(20_000)), 30_000, [1, None])
    ]
    trial.write(r="select 1").run(["r"])
    assert not [name for name in trial.files(".pz") if "staging.rows" in name]


@in_postgres
@pytest.mark.parametrize("rows", [2, 20_000])
def test_a_byte_order_mark_that_begins_a_row_is_kept(trial, rows):
    trial.place.sql(
        "create table t as select chr(65279) as mark, repeat('x', 1900) as padding "
        f"from generate_series(1, {rows})"
    )
    assert trial.get("count(*) filter (mark = chr(65279))") == [(rows,)]


@in_postgres
def test_texts_whose_lines_look_like_rows_are_read(trial):
    trial.place.sql(
        "create table t as select 'k' || i as id, E'Dear customer,\\nthanks, and regards\\n' "
        "|| repeat(E'Main St 1, Springfield\\n', i % 9) || 'end' as letter "
        "from generate_series(1, 150000) as i"
    )
    expected = trial.place.sql("select count(*), sum(length(letter)) from t")
    assert trial.get("count(*), sum(length(letter))") == expected


@in_postgres
def test_a_batch_of_long_rows_is_sent_in_several_messages(trial):
    trial.put(f"select repeat(md5(range::text), if(range < 50, 9000, 1)) as v from range({MANY})")
    is_whole = "v = repeat(left(v, 32), length(v) / 32)"
    digests = f"select count(distinct v), sum(length(v)) from t where {is_whole}"
    assert trial.place.sql(digests) == [(MANY, 32 * (MANY + 50 * 8999))]


@in_postgres
@pytest.mark.parametrize("rows", [3, MANY])
def test_the_column_of_a_value_that_the_server_refuses_is_named(trial, rows):
    trial.place.sql("create table t (v jsonb)")
    error = trial.refused(f"select '[NaN]'::json as v from range({rows})", "replace")
    assert "column 'v'" in error.message


@in_postgres
def test_a_large_read_has_rowids_and_finds_a_late_misfit(trial):
    trial.place.sql("create table t (id int, day date, price numeric(9,2))")
    widen(trial)
    assert trial.get("max(rowid - id)") == [(-10,)]
    trial.place.sql("insert into t (id, day) values (20000, '0044-03-15 BC')")
    assert (
        "'0044-03-15 BC' in the column 'day'"
        in trial.write(r=f"from {trial.source()}").attempt().error.message
    )
    trial.place.sql("update t set day = null, price = 'NaN' where id = 20000")
    assert "'NaN' in the column 'price'" in trial.attempt().error.message


@on("mysql", "mariadb")
@pytest.mark.parametrize("alphabet", ["ab é🦆,\\\0", 'a"\n\r\x1e\x1f'], ids=["plain", "quoted"])
def test_any_text_of_any_length_arrives_from_mysql(tables, alphabet):
    chance = random.Random(2)
    lengths = [0, 1, 1, 2, 3, 62, 249, 250, 251, 252, 256, 1000]

    def text(length):
        return None if chance.random() < 0.2 else "".join(chance.choices(alphabet, k=length))

    rows = [(id_, *(text(chance.choice(lengths)) for _ in "ab")) for id_ in range(3000)]
    rows += [(3000 + id_, "x" * (65_520 + id_), None) for id_ in range(20)]
    tables.sql("create table t (id int, a longtext, b longtext) charset utf8mb4")
    with tables.place.open() as db:
        db.cursor().executemany("insert into t values (%s, %s, %s)", rows)
    assert tables.get() == rows
    assert tables.get("count(*), count(b)", columns={"b": "varchar"}) == [
        (len(rows), len([row for row in rows if row[2] is not None]))
    ]


@on("mysql", "mariadb")
def test_a_large_read_from_mysql_counts_zero_dates_and_finds_a_late_misfit(tables):
    tables.sql("create table t (id int, day date, padding longtext)")
    for id_ in range(5):
        day = "0000-00-00" if id_ % 2 else "2026-01-31"
        tables.sql(f"insert into t values ({id_}, '{day}', repeat('x', 7000000))")
    assert tables.get("count(day), sum(strlen(padding))") == [(3, 35_000_000)]
    [warning] = tables.run(["r"])["src_it__t"].warnings
    assert warning.message == "read 2 zero dates in 'day' as NULL"
    tables.sql("update t set day = '2024-00-00' where id = 4")
    assert "'2024-00-00' in the column 'day'" in tables.attempt(["r"]).error.message


@on("mysql", "mariadb")
def test_a_time_that_is_declared_as_text_is_spelt_as_mysql_does(tables):
    tables.sql("create table t (at datetime(3))", "insert into t values ('2026-01-31 10:00')")
    assert tables.get(columns={"at": "varchar"}) == [("2026-01-31 10:00:00.000",)]


@on("mysql", "mariadb")
def test_characters_that_unicode_lacks_are_warned_of(tables):
    tables.sql(
        "create table t (a varchar(9) charset sjis, b varchar(9) charset sjis, "
        "c varchar(9) charset utf16)",
        "insert into t values (x'41874042', 'why?', 'why?'), ('?', x'82a0', null)",
    )
    assert tables.get() == [("?", "あ", None), ("A?B", "why?", "why?")]
    [warning] = tables.run(["r"])["src_it__t"].warnings
    assert warning.message.startswith("in 1 value of 'a', the server sent ?")
