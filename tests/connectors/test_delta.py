import json
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from pz_core import sql
from pz_core.connectors.api import Bounds, Cancelled, Read, Stage, Write
from pz_core.connectors.delta.connector import DeltaLake
from pz_core.connectors.delta.options import DeltaOptions, DeltaReadOptions, DeltaWriteOptions
from pz_core.errors import ConnectorError
from support.places import Place, Trial

pytestmark = pytest.mark.xdist_group("deltalake")

THREE = "select range as id, 'old' as note from range(3)"
OLD = [(0, "old"), (1, "old"), (2, "old")]


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path / "project", Place({"connector": "deltalake", "root": "../delta"}))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "delta/t"


class Direct:
    """The same table as `trial`, without the engine."""

    def __init__(self, root):
        self.connector = DeltaLake(DeltaOptions(root="delta"), root)
        self.stage = Stage(db=None, relation="staged", scratch=root)

    def write(self, query, strategy="append", window=None, token="a", keys=(), **stage):
        options = DeltaWriteOptions(strategy=strategy, keys=keys)
        request = Write(entity="t", options=options, token=token, window=window)
        with sql.connect() as db:
            db.execute(f"create table staged as {query}")
            self.connector.write(request, replace(self.stage, db=db, **stage))

    def settle(self, token):
        request = Write(entity="t", options=DeltaWriteOptions(), token=token)
        return self.connector.settle(request, "", self.stage)

    def read(self, select="*", **request):
        with sql.connect() as db:
            wanted = Read(entity="t", options=DeltaReadOptions(), **request)
            self.connector.read(wanted, replace(self.stage, db=db))
            return db.execute(f"select {select} from staged order by all").fetchall()


@pytest.fixture
def direct(tmp_path):
    return Direct(tmp_path)


def test_each_write_is_one_version_that_can_be_read_again(trial):
    trial.put(THREE, partition_by="NOTE", path="a #b?/t")
    trial.put("select 2 as id, 'new' as note", "merge", keys="id", path="a #b?/t")
    trial.put("select 7 as id", "replace", path="a #b?/t")
    assert [trial.get(version=n) for n in range(3)] == [OLD, [*OLD[:2], (2, "new")], [(7, None)]]
    assert trial.write(r=f"from {trial.source(version=3)}").attempt(["r"]).error.code == "PZ0312"
    assert trial.refused(THREE, partition_by="id", path="a #b?/t").code == "PZ0334"
    assert trial.refused(THREE, path="a%20b").code == "PZ0301"


def test_types_that_delta_lacks_are_widened(direct):
    values = [
        "9007199254740993::hugeint",
        "255::utinyint",
        "[4294967295::uinteger]",
        "{'n': 18446744073709551615::ubigint, 'none': null}",
        "map {'a': [65535::usmallint]}",
        "'2024-01-01 00:00:00.000001'::timestamp_ns",
        "'2024-01-01 00:00:01'::timestamp_s",
        "'00000000-0000-0000-0000-000000000001'::uuid",
        "'b'::enum('a', 'b')",
        "'[1]'::json",
        "[1, 2]::int[2]",
        "'\\xFF'::blob",
        "null",
    ]
    query = "select " + ", ".join(f"{value} as c{n}" for n, value in enumerate(values))
    for token in "ab":
        direct.write(query, token=token)
    expected = sql.connect().execute(f"select columns(*)::varchar from ({query})").fetchall()
    assert direct.read("columns(*)::varchar") == expected * 2


@pytest.mark.parametrize(
    "value",
    [
        "170141183460469231731687303715884105727::hugeint",
        "['2024-01-01 00:00:00.000000001'::timestamp_ns]",
        "time '10:00'",
        "{'span': interval 1 day}",
        "date 'infinity'",
        "timestamptz '-infinity'",
    ],
)
def test_what_delta_cannot_hold_is_refused(trial, folder, value):
    error = trial.refused(f"select {value} as odd")
    assert (error.code, "'odd'" in error.message) == ("PZ0332", True)
    assert not list(folder.glob("_delta_log/*.json"))


@pytest.mark.parametrize("value", ["''", "'__HIVE_DEFAULT_PARTITION__'", "'a'::blob", "[1]"])
def test_a_partition_value_that_would_change_is_refused(trial, value):
    assert trial.refused(f"select 1 as id, {value} as p", partition_by="p").code == "PZ0332"


def test_a_null_for_a_not_null_column_leaves_the_rows(trial, folder):
    nested = pa.struct([("a", pa.list_(pa.int64())), ("m", pa.map_(pa.utf8(), pa.int64()))])
    fields = [pa.field("id", pa.int64(), False), ("note", pa.utf8()), ("nested", nested)]
    DeltaTable.create(folder, pa.schema(fields))
    trial.put(f"select *, 1 as extra from ({THREE})", schema_policy="additive")
    error = trial.refused("select null as id, 'x' as note", "replace")
    assert (error.code, "'id'" in error.message) == ("PZ0313", True)
    assert trial.get("id, note") == OLD
    assert not DeltaTable(folder).schema().fields[0].nullable


def test_a_merge_leaves_other_columns_alone_whatever_their_names(trial):
    key, big = 'K.e "y" `', "98765432109876543.2"
    quoted = sql.identifier(key)
    trial.put(f"select {big}1 as {quoted}, 'kept' as \"a b\", 1 as n")
    query = f"select unnest([{big}1, {big}2]) as {quoted}, 2 as N, 3 as added"
    trial.put(f"{query} limit 0", "merge", keys=key, schema_policy="additive")
    assert trial.get("added") == [(None,)]
    trial.put(query, "merge", keys=key)
    assert trial.get('"a b", n, added') == [("kept", 2, 3), (None, 2, 3)]


def test_bounds_narrow_a_read_to_the_microsecond(direct):
    for n, moment in enumerate(["2024-01-01", "2024-01-02 00:00:00.000900"]):
        direct.write(f"select {n} as id, timestamp '{moment}' as \"At.x\"", token=str(n))
    lower = datetime.fromisoformat("2024-01-02 00:00:00.000800")
    assert direct.read("id", bounds=Bounds(column="at.x", lower=lower)) == [(1,)]
    assert direct.read("id", bounds=Bounds(column="id", upper=0), any_row=True) == [(0,)]
    assert direct.read("id", bounds=Bounds(column="id", lower=2**40)) == []


def test_many_batches_stream_both_ways(direct):
    direct.write("select range as id, md5(range::varchar) as note from range(700000)")
    assert direct.read("count(distinct id), count(note)") == [(700000, 700000)]


def test_column_mapping_is_applied(trial, folder):
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(folder, pa.table({"my id": [1]}), configuration=mapped)
    assert trial.get('"my id"') == [(1,)]


def test_a_deletion_vector_hides_its_rows(trial, folder):
    write_deltalake(folder, pa.table({"id": [0, 1, 2]}))
    # A portable roaring bitmap that holds row 1.
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 1)
    vector = folder / "vector.bin"
    vector.write_bytes(
        struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    )
    log = folder / f"_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    for action in actions:
        features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
        action.get("protocol", {}).update(features, minReaderVersion=3, minWriterVersion=7)
        action.get("add", {})["deletionVector"] = {
            "storageType": "p",
            "pathOrInlineDv": vector.as_uri(),
            "offset": 1,
            "sizeInBytes": len(bitmap),
            "cardinality": 1,
        }
    log.write_text("\n".join(map(json.dumps, actions)))
    assert trial.get() == [(0,), (2,)]


def write_day(direct, day, **stage):
    window = Bounds(column="day", lower=date(2026, 1, day), upper=date(2026, 1, day))
    direct.write(f"select date '2026-01-{day}' as day", "replace", window, str(day), **stage)


def test_of_two_windows_at_once_neither_is_lost(direct):
    # The outer write has loaded the table and not yet committed when the inner one runs.
    def racing(day):
        def other(receipt):
            with ThreadPoolExecutor() as pool:
                pool.submit(write_day, direct, day + 1).result()

        write_day(direct, day, on_commit=other)

    with pytest.raises(ConnectorError) as both_created_it:
        racing(1)
    assert both_created_it.value.transient
    write_day(direct, 1)
    racing(3)
    assert direct.read("day(day)") == [(1,), (2,), (3,), (4,)]


def test_a_write_that_was_settled_as_lost_can_never_commit(direct):
    direct.write(THREE, token="first")

    def settle(receipt):
        with ThreadPoolExecutor() as pool:
            assert not pool.submit(direct.settle, "late").result()

    with pytest.raises(ConnectorError, match="another commit"):
        direct.write(THREE, token="late", on_commit=settle)
    assert [direct.settle("first"), direct.settle("late"), direct.read()] == [True, False, OLD]


@pytest.mark.parametrize("strategy", ["append", "replace", "merge"])
def test_a_write_that_is_cancelled_at_the_last_moment_commits_nothing(direct, folder, strategy):
    def cancel(receipt):
        raise Cancelled

    direct.write(THREE)
    keys = ["id"] if strategy == "merge" else []
    with pytest.raises(Cancelled):
        direct.write("select 9 as id", strategy, token="b", keys=keys, on_commit=cancel)
    assert DeltaTable(folder).version() == 0


def test_a_table_that_was_made_again_has_another_fingerprint(direct, folder):
    request = Read(entity="t", options=DeltaReadOptions())
    direct.write(THREE)
    first = direct.connector.fingerprint(request)
    shutil.rmtree(folder)
    direct.write(THREE)
    assert direct.connector.fingerprint(request) != first


@pytest.mark.server
@pytest.mark.parametrize("cuts", [1, 2])
def test_a_commit_whose_answer_is_lost_adds_its_rows_once(tmp_path, deltalake_place, cuts):
    trial = Trial(tmp_path, deltalake_place)
    for _ in ("creates", "appends"):
        trial.place.proxy.cut(on=b"if-none-match", times=cuts)
        trial.put(THREE)
    assert (trial.place.proxy.cuts, trial.get()) == (2 * cuts, sorted(OLD * 2))


@pytest.mark.server
def test_a_missing_bucket_is_not_a_missing_table(tmp_path, deltalake_place):
    trial = Trial(tmp_path, deltalake_place).connect(root="s3://not-there")
    assert "has no bucket 'not-there'" in trial.refused(THREE).message


def test_a_merge_finds_keys_that_the_logs_statistics_round(direct):
    query = "select timestamp '2024-01-01 00:00:00.000900' as ts, repeat('z', 99) as k, %d as n"
    for n in (1, 2):
        direct.write(query % n, "merge", token=str(n), keys=["ts", "k"])
    assert direct.read("n") == [(2,)]
