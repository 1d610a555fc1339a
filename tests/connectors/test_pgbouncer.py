"""Reads and writes through a pooler, whose sessions other clients get afterwards."""

import pytest

from support.places import Trial
from support.servers.postgres import left_in_the_pool

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]


def test_rows_go_through_a_pooler_in_transaction_mode_and_leave_nothing(pgbouncer_place, tmp_path):
    trial = Trial(tmp_path, pgbouncer_place)
    rows = "select range as id, '{}' as note from range({}, {})"
    trial.put(rows.format("old", 0, 2), "replace")
    trial.put(rows.format("added", 2, 3))
    trial.put(rows.format("merged", 1, 2), "merge", keys="id")
    trial.put(rows.format("merged", 3, 4), "merge", keys="id")
    expected = [(0, "old"), (1, "merged"), (2, "added"), (3, "merged")]
    assert trial.get() == trial.get(partition_column="id", partitions=3) == expected
    port, database = pgbouncer_place.proxy.target_port, pgbouncer_place.connection["database"]
    assert left_in_the_pool(port, database, 5) == set()
    locks = "select count(*) from pg_locks where locktype = 'advisory'"
    temporary = "select count(*) from pg_class where relpersistence = 't'"
    assert pgbouncer_place.sql(locks) == pgbouncer_place.sql(temporary) == [(0,)]
