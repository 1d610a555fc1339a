"""Writers that meet, and commits that are cut short, on both kinds of catalog."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial

import pyarrow as pa
import pytest
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate, update_table_metadata

from pz_core.connectors.api import Bounds, Cancelled, Write, WriteOptions
from pz_core.connectors.iceberg import deliveries
from pz_core.connectors.iceberg.catalogs.rest import Rest
from pz_core.errors import ConnectorError
from support.lakes import Direct, failure
from support.places import Trial
from support.servers.seaweed import COMMIT
from support.tables import values

pytestmark = pytest.mark.server
IN_POSTGRES = pytest.mark.xdist_group("postgres")
OVER_REST = pytest.mark.xdist_group("iceberg")


@pytest.fixture(
    params=[pytest.param("lake", marks=IN_POSTGRES), pytest.param("iceberg_place", marks=OVER_REST)]
)
def direct(request, tmp_path):
    return Direct(request.getfixturevalue(request.param).connection, tmp_path)


def stop():
    raise Cancelled


def loses(write, *arguments, **keywords):
    with pytest.raises(ConnectorError, match="another commit") as caught:
        write(*arguments, **keywords)
    return caught.value.transient


def write_day(direct, day, **how):
    window = Bounds(column="day", lower=date(2026, 1, day), upper=date(2026, 1, day))
    direct.write(f"select date '2026-01-{day}' as day", "replace", window=window, **how)


@OVER_REST
def test_a_write_goes_on_top_of_another_only_if_that_left_its_rows_alone(iceberg_place, tmp_path):
    direct = Direct(iceberg_place.connection, tmp_path)

    def other(*rows, **how):
        return partial(direct.write, values(*rows), **how)

    merge = partial(direct.write, strategy="merge", keys="id")
    direct.write(values((1, "a")), meanwhile=other((10, "a")))
    merge(values((1, "b")), meanwhile=other((10, "b"), strategy="merge", keys="id"))
    assert loses(merge, values((2, "twice")), meanwhile=other((2, "a")))
    assert loses(merge, values((1, "lost")), meanwhile=other((1, "c"), strategy="merge", keys="id"))
    assert loses(direct.write, values((0, "")), "replace", meanwhile=other((3, "a")))
    wider = partial(direct.write, "select 4 as id, 5 as n", schema_policy="additive")
    assert loses(
        direct.write, "select 5 as id, 'x' as m", schema_policy="additive", meanwhile=wider
    )
    assert direct.read("id, note") == [(1, "c"), (2, "a"), (3, "a"), (4, None), (10, "b")]


@OVER_REST
def test_a_commit_is_made_again_if_the_catalog_drops_it_or_another_branch_was_first(
    iceberg_place, tmp_path, monkeypatch
):
    def accepted_and_dropped(catalog, table, requirements, updates, context):
        monkeypatch.setattr(Rest, "commit", commit)
        return update_table_metadata(table.metadata, tuple(updates))

    def on_another_branch(catalog, table, requirements, updates, context):
        monkeypatch.setattr(Rest, "commit", commit)
        theirs = updates[0].snapshot.model_copy(
            update={"snapshot_id": 1, "summary": Summary(Operation.APPEND)}
        )
        branch = SetSnapshotRefUpdate(ref_name="other", type="branch", snapshot_id=1)
        commit(catalog, table, [], [AddSnapshotUpdate(snapshot=theirs), branch], context)
        return commit(catalog, table, requirements, updates, context)

    direct, commit = Direct(iceberg_place.connection, tmp_path), Rest.commit
    for number, first_attempt in enumerate([accepted_and_dropped, on_another_branch]):
        monkeypatch.setattr(Rest, "commit", first_attempt)
        direct.write(f"select {number} as id")
    assert direct.read() == [(0,), (1,)]


def test_a_write_that_was_settled_as_lost_can_never_commit(direct):
    def settled_as_lost(token):
        def settle():
            assert not direct.settle(token)

        return loses(direct.write, values((0, token)), token=token, meanwhile=settle)

    assert settled_as_lost("makes-the-table")
    direct.write(values((1, "a")), token="in-time")
    assert settled_as_lost("late")
    assert [direct.settle("in-time"), direct.settle("late")] == [True, False]
    assert direct.read() == [(1, "a")]


@IN_POSTGRES
def test_a_delivery_is_known_after_its_snapshot_has_expired_or_nothing_is_guessed(
    lake, on_lake, monkeypatch
):
    def expire():
        table = lake.table()
        old = [each.snapshot_id for each in table.snapshots()[:-1]]
        table.maintenance.expire_snapshots().by_ids(old).commit()

    def interrupted(token):
        with suppress(Cancelled):
            on_lake.write(values((0, token)), token=token, meanwhile=stop)

    monkeypatch.setattr(deliveries, "MOST_REMEMBERED", 2)
    on_lake.write(values((1, "a")))
    for token in ("early", "old"):
        interrupted(token)
    on_lake.write(values((2, "b")), token="made")
    lake.table().append(pa.table({"id": pa.array([3], pa.int32())}))
    lake.table().append(pa.table({"id": pa.array([4], pa.int32())}))
    expire()
    assert [on_lake.settle("made"), on_lake.settle("early")] == [True, False]
    request = Write(entity="t", options=WriteOptions(), token="")
    assert on_lake.connector.survey(request, ["made", "early"], on_lake.stage()).tokens == {"made"}

    interrupted("recent")
    for number in (5, 6):
        on_lake.write(values((number, "c")))
    assert not on_lake.settle("recent")
    assert "pz.delivered.made to true or to false" in failure(on_lake.settle, "made").hint
    verdicts = {"pz.delivered.made": "true", "pz.delivered.old": "false"}
    lake.table().transaction().set_properties(verdicts).commit_transaction()
    assert [on_lake.settle("made"), on_lake.settle("old")] == [True, False]


@IN_POSTGRES
def test_windows_that_start_at_once_on_no_table_all_arrive(on_lake):
    def run(day):
        try:
            write_day(on_lake, day)
        except ConnectorError as error:  # Two have made the namespace.
            assert error.transient  # noqa: PT017
            write_day(on_lake, day)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(1, 5)))
    assert loses(write_day, on_lake, 5, meanwhile=partial(write_day, on_lake, 5))
    assert on_lake.read("day(day)") == [(day,) for day in range(1, 6)]


@OVER_REST
def test_a_commit_whose_answer_is_lost_or_that_is_sent_twice_counts_once(tmp_path, iceberg_place):
    trial = Trial(tmp_path, iceberg_place)
    iceberg_place.proxy.catalog.cut(on=COMMIT)
    trial.put(values((1, "a")))
    iceberg_place.gate.repeats_commits = True
    trial.put(values((2, "b")))
    assert (iceberg_place.proxy.cuts, trial.get("id")) == (1, [(1,), (2,)])


@OVER_REST
def test_a_gateways_answer_is_taken_neither_for_a_commit_nor_for_no_table(tmp_path, iceberg_place):
    direct = Direct(iceberg_place.connection, tmp_path)
    iceberg_place.gate.redirects_commits = True
    assert "did not make it" in failure(direct.write, values((1, "a")), token="a").message
    iceberg_place.gate.has_lost_catalog = True
    assert failure(direct.settle, "a").code == "PZ0310"
