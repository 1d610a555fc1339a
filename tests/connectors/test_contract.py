"""What every connector must do, as far as its declared abilities go."""

from itertools import count
from random import Random

import pytest

from pz_core.connectors.api import Meter
from pz_core.connectors.registry import connector_named, known_connectors
from pz_core.operations import fingerprint_sources
from support.increments import NEW_EVENTS, appending
from support.killing import run_killed
from support.places import Place, Trial
from support.projects import settings, sidecar
from support.survival import ANY, COLUMNS, POSTGRES_DOMAINS, is_same
from support.tables import DATABASES, on

THREE = "select range as id, 'old' as note from range(3)"
ID_AND_NOTE = {"id": "bigint", "note": "varchar"}
OLD = [(0, "old"), (1, "old"), (2, "old")]
MANY = "select range as id, md5(range::varchar) as note from range(60000)"
LOCAL = {
    "localfiles": {"root": "place"},
    "duckdb": {"path": "place/d.duckdb"},
    "sqlite": {"path": "place/s.db"},
}
SEED, TRIES = 1, 2
"""How many random values go into each type of column."""
SERVERS = {"mysql": ["mysql", "mariadb"]}
"""The places of a connector that has several. Each has a fixture, `<place>_place`."""


def having(*strategies, **abilities):
    """Runs a test for each connector that has these strategies and abilities."""
    places = []
    for name in known_connectors():
        own = connector_named(name).abilities
        is_able = all(getattr(own, key) == value for key, value in abilities.items())
        if is_able and own.strategies >= set(strategies):
            for place in SERVERS.get(name, [name]):
                marks = [pytest.mark.server, pytest.mark.xdist_group(place)] if own.remote else []
                places.append(pytest.param(place, marks=marks))
    return pytest.mark.parametrize("trial", places, indirect=True)


@pytest.fixture
def trial(request, tmp_path):
    name = request.param
    if name in LOCAL:
        watched = {"path": "t/*.parquet"} if name == "localfiles" else {}
        return Trial(
            tmp_path / "project", Place({"connector": name} | LOCAL[name], watched=watched)
        )
    return Trial(tmp_path / "project", request.getfixturevalue(f"{name}_place"))


def rows(trial):
    return trial.get(columns=ID_AND_NOTE)


@having("append")
def test_appends_add_up_and_an_empty_one_changes_nothing(trial):
    assert [trial.put(query).rows for query in (THREE, THREE + " limit 0", THREE)] == [3, 0, 3]
    assert rows(trial) == sorted(OLD * 2)


@having("replace")
def test_replace_leaves_only_the_new_rows_or_just_the_columns(trial):
    trial.put(THREE, "replace")
    trial.put("select 7::bigint as id, 'new' as note", "replace")
    assert rows(trial) == [(7, "new")]
    trial.put(THREE + " limit 0", "replace")
    assert trial.get("count(id), count(note)") == [(0, 0)]


@having("merge")
def test_merge_leaves_one_row_a_key(trial):
    for query in (THREE, "select range as id, 'new' as note from range(2, 4)", THREE + " limit 0"):
        trial.put(query, "merge", keys="id")
    assert rows(trial) == [*OLD[:2], (2, "new"), (3, "new")]


@having("append")
def test_values_and_names_arrive_exactly(trial):
    values = {
        "total": ("bigint", "(select sum(n) from (values (9007199254740992), (1)) t(n))"),
        "Long, 'odd' \"name\" %s ?": ("decimal(22,2)", "98765432109876543.21"),
        "order": ("double", "0.1::double + 0.2"),
        "text": ("varchar", "e'it''s \"=1\", é😀\\\\N\\t\\n\\\\.\\n %s'"),
        "empty": ("varchar", "''"),
        "none": ("varchar", "null::varchar"),
        "flag": ("boolean", "true"),
        "day": ("date", "date '2024-02-29'"),
        "naive": ("timestamp", "timestamp '2024-03-31 02:30:00.123456'"),
        "zoned": ("timestamptz", "timestamptz '2024-01-01 12:00:00+02'"),
    }
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in values}
    query = "select " + ", ".join(
        f"{value} as {quoted[name]}" for name, (_, value) in values.items()
    )
    trial.put(query)
    declared = {name: type_ for name, (type_, _) in values.items()}
    expected = trial.write(e=f"select columns(*)::varchar from ({query})").rows("e")
    assert trial.get("columns(*)::varchar", columns=declared) == expected


@having("append")
def test_what_is_missing_is_named(trial):
    trial.write(r=f"from {trial.source('gone')}")
    assert trial.attempt().error.code == "PZ0312"
    trial.put(THREE)
    trial.write(r=f"from {trial.source(columns={'note': 'int'})}")
    assert "'old' in the column 'note'" in trial.attempt(["r"]).error.message


@having("append")
def test_an_incremental_read_takes_each_row_once(trial):
    sync = {"mode": "incremental", "cursor": "id"}
    trial.write(r=appending("copy", f"from {trial.source(sync=sync, columns=ID_AND_NOTE)}"))
    for start in (0, 3):
        trial.put(f"select range as id, 'x' as note from range({start}, {start + 3})")
        assert [trial.run("r")["lake.copy"].rows for _ in range(2)] == [3, 0]
    assert trial.output("copy/*.csv", "id") == [(n,) for n in range(6)]


@having("append", "replace")
def test_a_first_incremental_load_warns_of_rows_that_are_there(trial):
    trial.write({"data/events.csv": "id,note\n1,a\n"})
    first = trial.put(NEW_EVENTS, duplicates="accept", entity="fresh")
    trial.put(THREE, "replace")
    second = trial.put(NEW_EVENTS, duplicates="accept")
    trial.write({"data/events.csv": "id,note\n2,b\n"})
    third = trial.put(NEW_EVENTS, duplicates="accept")
    codes = [[warning.code for warning in each.warnings] for each in (first, second, third)]
    assert codes == [[], ["PZ0226"], []]


@having("merge", "replace")
def test_a_table_that_is_missing_behind_a_position_is_warned_of(trial):
    trial.write({"data/events.csv": "id,note\n1,a\n2,b\n"}).sink(NEW_EVENTS, "merge", keys="id")
    assert trial.pz("state", "set", "raw.events", "1").exit_code == 0
    warnings = [trial.run()["it.t"].warnings for _ in range(2)]
    assert [[each.code for each in own] for own in warnings] == [["PZ0226"], []]


@having("replace")
def test_a_window_replaces_itself_alone(trial):
    trial.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    query = "select range as id, {{ partition_start }} + interval 1 hour as ts from range(%d)"
    for size, days in (3, "2026-01-01..2026-01-02"), (1, "2026-01-01"):
        trial.sink(query % size, "replace", window_column="ts").run(partition=days)
    assert trial.get("day(ts), id") == [(1, 0), (2, 0), (2, 1), (2, 2)]


@having("merge", "replace")
def test_a_table_changes_shape_only_by_policy_and_no_value_is_bent(trial):
    trial.put(THREE)
    wider = "select 3::bigint as ID, 'new' as note, 1.5 as extra"
    assert trial.refused(wider, "replace").code == "PZ0334"
    assert trial.refused("select 2.6 as id, 'x' as note", "replace").code == "PZ0332"
    assert rows(trial) == OLD
    trial.put(wider, schema_policy="additive")
    assert trial.get("id, extra::varchar")[2:] == [(2, None), (3, "1.5")]


@on(*DATABASES, "delta", "iceberg")
def test_a_value_survives_its_column_or_is_refused(tables):
    random, columns = Random(SEED), COLUMNS[tables.system]
    cases = {}
    for column, likely in columns.items():
        for _ in range(TRIES):
            kind = random.choice(likely if random.random() < 0.8 else ANY)
            cases[f"t{len(cases)}"] = column, kind(random)
    if tables.system == "postgres":
        tables.sql(POSTGRES_DOMAINS)
    types = {name: column for name, (column, _) in cases.items()}
    tables.create_each(types)
    errors = tables.append_each({name: value.sql for name, (_, value) in cases.items()})
    stored = tables.read_each(types)
    wrong = []
    for name, (column, value) in cases.items():
        if error := errors[name]:
            is_right = error.code in ("PZ0332", "PZ0334") and stored[name] == []
        else:
            is_right = len(stored[name]) == 1 and is_same(value.meaning, stored[name][0], column)
        if not is_right:
            wrong.append(f"{value.sql} into {column}: {stored[name]} {error and error.message}")
    assert not wrong, "\n".join(wrong)
    refused = sum(map(bool, errors.values()))
    assert len(cases) / 8 < refused < len(cases) * 7 / 8


@having("replace")
def test_a_fingerprint_changes_with_the_data(trial):
    def fingerprint():
        watcher = trial.write(
            w="select 1", r=f"from {trial.source(**trial.place.watched)}"
        ).compile()
        [found] = fingerprint_sources(watcher, [watcher.nodes["src_it__t"]]).values()
        assert isinstance(found, str), found
        return found

    absent = fingerprint()
    trial.put(THREE, "replace")
    first = fingerprint()
    assert first == fingerprint() != absent
    trial.put(THREE + " limit 2", "replace")
    assert fingerprint() != first


@having("append", remote=True)
def test_validate_connects_and_tells_a_dead_host_apart(trial):
    trial.put(THREE)
    trial.write(w="select 1", r=f"select nope from {trial.source(**trial.place.watched)}")
    assert trial.pz("validate").exit_code == 0
    assert "PZ0402" in trial.pz("validate", "--connect").output
    trial.place.proxy.cut(after_bytes=0, times=10**6)
    assert "PZ0310" in trial.pz("validate", "--connect").output


@having("append", remote=True)
def test_a_cut_read_is_tried_again_and_never_half_done(trial):
    trial.put(MANY)
    trial.place.proxy.cut(after_bytes=300_000)
    assert trial.get("count(*), count(distinct id)", columns=ID_AND_NOTE) == [(60000, 60000)]
    assert trial.place.proxy.cuts == 1


@having("append", remote=True)
def test_a_transfer_moves_its_progress_bar_and_counts_no_row_twice(trial, monkeypatch):
    readings = []

    def add_and_read(meter, *, add=Meter.add, **amounts):
        add(meter, **amounts)
        readings.append(meter.reading())

    monkeypatch.setattr(Meter, "add", add_and_read)
    for transfer in (lambda: trial.put(MANY), lambda: trial.get("count(*)", columns=ID_AND_NOTE)):
        readings.clear()
        transfer()
        assert max(each.rows for each in readings) in (0, 60000)  # A file has only bytes.
        assert max(each.size for each in readings) > 500_000


@having("replace", remote=True)
def test_a_cut_write_leaves_the_old_rows_and_no_secret(trial):
    trial.put(THREE, "replace")
    trial.place.proxy.cut(after_bytes=300_000, times=10**6)
    error = trial.refused(MANY, "replace")
    trial.place.proxy.cut(times=0)
    assert (error.code, rows(trial)) == ("PZ0310", OLD)
    assert trial.place.secret.encode() not in trial.artifacts() + error.render().encode()
    trial.put(MANY, "replace")
    assert trial.get("count(*)") == [(60000,)]


@having("replace", remote=True)
def test_a_kill_at_any_step_loses_and_repeats_nothing(trial):
    trial.write(settings(engine={"threads": 1})).sink(NEW_EVENTS, duplicates="accept")
    for step in count(1):
        trial.write({"data/events.csv": "id,note\n" + "".join(f"{n},x\n" for n in range(step))})
        if not run_killed(trial, step):
            break
        trial.run()
    assert step - 1 == trial.place.kill_points
    assert trial.get("id") == [(n,) for n in range(step)]
