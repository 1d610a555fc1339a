"""Paths such as events/{yyyy}/{MM}/{dd}, which every file connector reads and writes alike."""

from datetime import datetime, timedelta
from random import Random

import pytest

from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.globs import matches
from support.increments import appending
from support.mirrors import KEEPING, Landing, fetched
from support.projects import CONNECTIONS, into, settings, sidecar

DAYS = "e/{yyyy}/{MM}/{dd}"
DAMAGED = b"PAR1\x15"
"""It fails any read that opens it."""
TIMES = """from (values (1, timestamptz '2026-01-01 00:30+02'), (2, '2026-01-01 23:59:59.999999Z'),
    (3, null), (4, '2026-01-01 00:00Z')) t(id, ts)"""


def events(path=DAYS, **options):
    listed = "".join(f", {key}: {value!r}" for key, value in options.items())
    return f"{{{{ source('raw', 'e', path: {path!r}{listed}) }}}}"


def by_day(**rows):
    """By names such as d_01_05, for 2026. A row is an id and a time."""
    return {
        f"data/e/2026/{name[2:].replace('_', '/')}/a.csv": text
        if text is DAMAGED
        else f"id,ts\n{text}\n"
        for name, text in rows.items()
    }


def daily(make, files, source, **partitions):
    windows = sidecar("a", partitions={"every": "day", "start": "2026-01-01"} | partitions)
    query = f"select id, ts from {source}"
    return make(files | windows, a=into("t", query, window_column="ts"))


def test_the_globs_for_a_range_match_its_dates_and_no_others():
    random, start = Random(1), datetime.fromisoformat("2019-12-25")
    for text in ("{yyyy}/{MM}/{dd}/{HH}", "{dd}.{MM}.{yy}", "{yyyy}/{MM}/x{yyyy}{MM}"):
        path = DatedPath(text)
        for _ in range(25):
            hours = (random.randrange(random.choice([60, 400, 20_000])) for _ in range(12))
            dates = [path.digits_at(start + timedelta(hours=each)) for each in hours]
            first, last = sorted(dates[:2])
            globs = path.globs_between(first, last)
            for digits in dates:
                key = path.filled(digits)
                assert path.digits_of(f"{key}/a.csv") == digits
                assert sum(matches(each, key) for each in globs) == (first <= digits <= last)


def test_with_no_bounds_every_date_is_read_and_other_braces_are_names(make):
    files = by_day(d_01_05="1,", d_11_30="2,") | {
        "data/e/2026/old/05/a.csv": DAMAGED,
        "data/e/2026/2/07/a.csv": DAMAGED,
        "data/x/n-05.01.26.csv": "id\n3\n",
        "data/{id}/{YYYY}{M}.csv": "id\n4\n",
    }
    paths = [DAYS, "./e/**/{yyyy}/{MM}/{dd}/*.csv", "x/*-{dd}.{MM}.{yy}.csv", "{id}/{YYYY}{M}.csv"]
    project = make(files)
    for n, path in enumerate(paths):
        source = f"{{{{ source('raw', 's{n}', path: {path!r}, files_per_partition: 4) }}}}"
        project.write(
            {f"pipelines/p{n}.sql": into(f"t{n}", f"select id from {source}", path="{id}")}
        )
    outcome = project.run()
    ids = [[id_ for (id_,) in project.output(f"{{id}}/t{n}.csv")] for n in range(4)]
    assert ids == [[1, 2], [1, 2], [3], [4]]
    [warning] = outcome["src_raw__s0"].warnings
    assert warning.message == "data/e/2026/2/07/a.csv is not read, since its date lacks a zero"


def test_a_watermark_leaves_out_the_older_dates_unless_it_is_a_number(make):
    def loading(cursor):
        source = events(sync={"mode": "incremental", "cursor": cursor})
        return appending(cursor, f"select id from {source}")

    # An export that runs after midnight, and then one in a zone behind UTC.
    project = make(by_day(d_01_02="1,2026-01-01 10:00:00", d_01_09="2,2026-01-09 10:00:00"))
    project.write(a=loading("ts")).run()
    project.write(by_day(d_01_02=DAMAGED, d_01_08="3,2026-01-09 11:00:00"))
    project.write({"data/e/2031/01/01/a.csv": "id,ts\n4,2026-02-01 00:00:00\n"}).run()
    assert project.output("ts/*.csv") == [(1,), (2,), (3,), (4,)]

    project.write(by_day(d_01_02="1,"), a=loading("id")).run()
    [notice] = project.write(by_day(d_01_01="5,")).run()["src_raw__e"].notices
    assert notice == "read every date, since the path's do not follow 'id'"
    assert project.output("id/*.csv") == [(1,), (2,), (3,), (4,), (5,)]


def test_a_cursor_that_is_not_the_folders_date_is_refused_at_the_first_load(make):
    query = f"from {events()} where ts > {{{{ watermark('raw', 'e') }}}}"
    project = make(by_day(d_01_02="1,2026-01-04 00:00:00"), a=appending("t", query))
    error = project.attempt().error
    assert (error.code, error.file) == ("PZ0352", "data/e/2026/01/02/a.csv")
    assert "holds 2026-01-04 00:00:00, which is over a day from" in error.message
    project.write(a=appending("t", query.replace("{dd}", "*/*"))).run()


def test_a_window_reads_its_dates_and_their_neighbours(make):
    files = by_day(
        d_01_01=DAMAGED,
        d_01_04="1,2026-01-04 14:59:59\n2,2026-01-04 15:00:00",
        d_01_05="3,2026-01-05 14:59:59\n4,2026-01-05 15:00:00",
        d_01_06="5,2026-01-05 01:00:00",
        d_01_07=DAMAGED,
        d_01_20="6,2026-01-20 01:00:00",
        d_03_01="7,2026-02-27 23:59:59",
    )
    project = daily(make, files, events(window_column="ts"), timezone="Asia/Tokyo")
    project.write(settings(store="on")).run(partition="2026-01-05")
    project.run(partition="2026-02-01")  # It has no file, and is empty.
    assert project.output("t/*.csv", "id::int") == [(2,), (3,), (5,)]
    assert project.attempt(partition="2026-03-01").error.code == "PZ0352"
    project.write(by_day(d_01_06="8,2026-01-05 01:00:00")).run(partition="2026-01-05")
    assert project.output("t/*.csv", "id::int") == [(2,), (3,), (8,)]


def test_one_date_may_be_a_file_and_another_a_folder(make):
    files = {"data/e/2026-01-01.csv": "id\n1\n", "data/e/2026-01-02.csv/part-0.csv": "id\n2\n"}
    project = make(files, a=into("t", f"from {events('e/{yyyy}-{MM}-{dd}.csv')}"))
    project.run()
    assert project.output("t/*.csv") == [(1,), (2,)]


def test_a_window_refuses_to_pass_a_date_that_lacks_a_zero(make):
    files = by_day(d_11_30="1,", d_12_1="2,2026-12-01", d_12_20="3,2026-12-20", d_1_20="4,")
    project = daily(make, files | by_day(d_01_21="5,"), events(window_column="ts"))
    for day, folder in ("2026-12-01", "12/1"), ("2026-01-20", "1/20"):
        error = project.attempt(partition=day).error
        assert (error.code, f"data/e/2026/{folder}/a.csv" in error.message) == ("PZ0352", True)
    assert project.run(partition="2026-12-20")["a"].rows == 1


def test_a_months_file_is_not_taken_for_a_day_that_lacks_its_zeros(make):
    files = {"data/20260101.csv": "id,ts\n1,2026-01-01\n", "data/202611.csv": DAMAGED}
    project = daily(make, files, events("{yyyy}{MM}{dd}.csv", window_column="ts"))
    assert project.run(partition="2026-01-01")["a"].rows == 1


def test_a_window_is_not_emptied_by_a_month_whose_link_is_broken(make):
    project = daily(make, by_day(d_02_01="2,2026-02-01"), events(window_column="ts"))
    (project.root / "data/e/2026/01").symlink_to(project.root / "away")
    error = project.attempt(partition="2026-01-31").error
    assert (error.code, "2026/01 cannot be opened" in error.message) == ("PZ0311", True)


@pytest.mark.parametrize("name", ["e_{yyyy}-{MM}-{dd}", "e_{dd}.{MM}.{yy}"])
def test_a_name_that_repeats_its_folders_tokens_gives_the_date(make, name):
    def file(month, day):
        filled = name.format(yyyy=day[:4], yy=day[2:4], MM=day[5:7], dd=day[8:])
        return {f"data/2026/{month}/{filled}.csv": f"id,ts\n1,{day}\n"}

    files = file("01", "2026-02-01") | file("02", "2026-01-31") | file("02", "2026-02-20")
    project = daily(make, files, events(f"{{yyyy}}/{{MM}}/{name}.csv", window_column="ts"))
    for day in "2026-01-31", "2026-02-01":
        assert project.run(partition=day)["a"].rows == 1


def test_a_number_that_is_a_date_too_does_not_hide_the_file(make):
    rows = "id,ts\n1,2026-01-05\n"
    files = {"data/a_20260105.csv": rows, "data/10010312_20260105.csv": rows}
    project = daily(make, files, events("*{yyyy}{MM}{dd}*.csv", window_column="ts"))
    assert project.attempt(partition="2026-01-05").error.code == "PZ0352"


def test_a_number_that_is_taken_for_the_date_is_refused_and_not_left_out(make):
    rows = "id,ts\n1,2026-01-05\n"
    files = {"data/a_20260105.csv": rows, "data/10004711_20260105.csv": rows}
    project = daily(make, files, events("*{yyyy}{MM}{dd}*.csv", window_column="ts"))
    error = project.attempt(partition="2026-01-05").error
    assert (error.code, "10004711, which is no date" in error.message) == ("PZ0352", True)


def test_hours_in_another_zone_are_refused_even_where_the_window_finds_no_file(make):
    files = {"data/e/2026-01-05T18.csv": "id,ts\n1,2026-01-05 09:10:00\n"}
    source = events("e/{yyyy}-{MM}-{dd}T{HH}.csv", window_column="ts")
    project = daily(make, files, source, every="hour")
    assert "over an hour from" in project.attempt(partition="2026-01-05T09:00").error.message


def test_a_mirror_takes_a_late_file_unless_lookback_rules_it_out(tmp_path):
    it = Landing(tmp_path)
    sync = KEEPING | {"keys": "id", "cursor": "ts"}

    def put(day, id_):
        it.project.write(
            {f"in/t/2026-01-{day}/{id_}.csv": f"id,ts\n{id_},2026-01-{day} 10:00:00\n"}
        )

    it.read_with(sync, path="t/{yyyy}-{MM}-{dd}")
    put("20", 1)
    it.rows()
    put("02", 2)
    assert len(it.rows()) == 2
    it.read_with(sync | {"lookback": "5d"}, path="t/{yyyy}-{MM}-{dd}")
    put("21", 3)
    it.rows()
    put("03", 4)
    put("17", 5)
    assert ([id_ for id_, _ in it.rows()], fetched(it.last)[0]) == ([1, 2, 3, 5], 1)
    # The file of the 2nd was out of sight, and is still known.
    it.read_with(sync | {"lookback": "30d"}, path="t/{yyyy}-{MM}-{dd}")
    assert (len(it.rows()), fetched(it.last)[0]) == (5, 1)


def test_each_row_goes_to_its_folder_and_is_read_back_as_it_was(make):
    formats = ["parquet", "csv", "json", "xlsx"]
    project = make()
    for name in formats:
        path = "y={yyyy}/{MM}-{dd}"
        sink = into(name, TIMES, format=name, path=path, partition_by="TS")
        counts = (
            f"select count(*), count(ts), count(columns(*)) from {{{{ source('lake', '{name}') }}}}"
        )
        project.write(**{f"w_{name}": sink, f"r_{name}": into(f"n_{name}", counts)})
    project.run()
    for name in formats:
        folders = ["y=0000/00-00", "y=2025/12-31", "y=2026/01-01"]
        written = [file for file in project.files() if file.endswith(f"/{name}.{name}")]
        assert written == [f"out/{folder}/{name}.{name}" for folder in folders]
        assert project.output(f"n_{name}/*.csv") == [(4, 3, 4, 3)]
    assert project.output("y=2026/01-01/parquet.parquet", "id") == [(2,), (4,)]


def test_a_replace_takes_its_own_files_of_every_date_and_no_others(make):
    def writing(query, **options):
        sink = into("t", query, path="d/{yy}/{MM}{dd}", partition_by="ts", **options)
        return project.write(a=sink)

    others = ["out/d/26/0101/u.csv", "out/d/26/kept/t.csv", "out/d/t.csv"]
    project = make(dict.fromkeys(others, "id\n"))
    many = "select range as id, date '2026-01-01' + (range % 120)::int as ts from range(240)"
    writing(many, strategy="append").run()
    assert (len(project.files()), len(project.output("d/26/0*/t-*.csv"))) == (123, 240)
    writing(f"{TIMES} where false").run()
    assert project.files() == ["out/d/00/0000/t.csv", *others]
    error = writing("select date '1999-12-31' as ts").attempt().error
    assert (error.code, "holds 1999-12-31" in error.message) == ("PZ0332", True)
    assert writing("select '2026-01-01' as ts").attempt().error.code == "PZ0301"
    writing(f"{TIMES} where id = 2").run()
    assert project.files() == ["out/d/26/0101/t.csv", *others]


def test_a_window_replaces_its_own_files_and_is_read_back_by_its_dates(make):
    def writing(hours):
        query = (
            f"select {{{{ partition_start }}}} + to_hours(h) as ts from unnest({hours}::int[]) t(h)"
        )
        return into("t", query, path="{yyyy}/{MM}/{dd}", partition_by="ts", window_column="ts")

    windows = {"partitions": {"every": "day", "start": "2026-01-01", "timezone": "Asia/Tokyo"}}
    project = make(sidecar("a", **windows), a=writing([1, 12]))
    project.run(partition="2026-01-02..2026-01-03")
    project.write(a=writing([12])).run(partition="2026-01-03")
    assert project.files() == [
        "out/2026/01/01/t-2026-01-02.csv",
        "out/2026/01/02/t-2026-01-02.csv",
        "out/2026/01/03/t-2026-01-03.csv",
    ]
    project.write({"out/2026/02/02/t-2026-02-02.csv": DAMAGED} | sidecar("b", **windows))
    project.write(b="from {{ source('lake', 't', window_column: 'ts') }}")
    assert project.run(["b"], partition="2026-01-02")["b"].rows == 2


def test_a_read_under_another_name_waits_for_the_sink(make):
    project = make(
        {"connections.yml": CONNECTIONS + "same: {connector: localfiles, root: out}"},
        a=into("t", TIMES, path="d/{yyyy}/{MM}", partition_by="ts"),
    )
    paths = {"d/{yyyy}/{MM}": True, "d/202*/01/*.csv": True, "d/2026/01": True, "d/x/*/*": False}
    for n, path in enumerate(paths):
        project.write(
            {f"pipelines/r{n}.sql": f"from {{{{ source('same', 's{n}', path: '{path}') }}}}"}
        )
    nodes = project.compile().nodes
    waits = [bool(nodes[f"src_same__s{n}"].also_written_by) for n in range(len(paths))]
    assert waits == list(paths.values())


@pytest.mark.parametrize(
    ("sql", "code", "words"),
    [
        (f"from {events('{yyyy}/{dd}')}", "PZ0301", "lack {MM}"),
        (into("t", TIMES, path="h{HH}{mm}", partition_by="ts"), "PZ0301", "lack {yyyy}"),
        (into("t", TIMES, path="{yyyy}"), "PZ0301", "need one column"),
        (into("t", TIMES, path="{yyyy}", partition_by=["id", "ts"]), "PZ0301", "need one column"),
        (f"from {events(format='avro')}", "PZ0106", "avro is not supported"),
    ],
)
def test_what_cannot_work_is_refused_as_the_project_compiles(make, sql, code, words):
    problem = make(a=sql).problem()
    assert (problem.code, words in problem.message) == (code, True)
