"""Merges rows into a table. It leaves alone a row that has not changed, and any other columns."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pz_core.connectors.api import RowChanges
from pz_core.connectors.databases.foreign_keys import delete_rows, refuse_cascading_update
from pz_core.connectors.databases.matching import Gone, Job, Matching
from pz_core.connectors.databases.tables import (
    GONE,
    GONE_AGAIN,
    INCOMING,
    TableColumn,
    column_named,
)
from pz_core.connectors.values.kept_times import DELETED_AT
from pz_core.errors import Code, ConnectorError


def merge(job: Job) -> RowChanges:
    return _Merge(job).run()


class _Merge:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._destination = job.destination
        self._dialect = job.destination.dialect
        self._table = job.destination.table
        self._matching = Matching(job)

    def run(self) -> RowChanges:
        self._matching.send_rows()
        if self._job.request.on_delete == "ignore":
            return self._upsert(deleted=0)
        if self._job.request.on_delete == "soft":
            return self._upsert(deleted=self._mark_gone())

        gone = self._matching.find_gone()
        # Deletes come first, which frees their unique values for other rows. But where rows refer
        # to each other, an update may be what frees a row to be deleted.
        if gone.count and any(key.is_own for key in self._dialect.foreign_keys_to(self._table)):
            changes = self._upsert(deleted=gone.count)
            self._delete(gone, said_again=self._copy_of(gone))
            return changes
        if gone.count:
            self._delete(gone)
        return self._upsert(deleted=gone.count)

    def _delete(self, gone: Gone, said_again: str | None = None) -> None:
        is_gone = self._matching.is_gone(gone)
        with self._job.version.changing(is_gone):
            delete_rows(self._destination, is_gone, said_again=said_again)

    def _copy_of(self, gone: Gone) -> str:
        keys, listed = self._matching.keys, self._matching.key_list
        self._dialect.create_temporary(GONE_AGAIN, self._table, keys, keys)
        self._dialect.transport.execute(
            f"INSERT INTO {GONE_AGAIN} ({listed}) SELECT {listed} FROM {GONE}"
        )
        return self._matching.is_gone(gone, GONE_AGAIN)

    def _mark_gone(self) -> int:
        name = column_named(DELETED_AT, self._job.rows.columns).name
        gone = self._matching.find_gone(unless_ended_by=name)
        if not gone.count:
            return 0
        is_gone, deleted_at = self._matching.is_gone(gone), self._dialect.quote(name)
        unmarked = f"WHERE {is_gone} AND {deleted_at} IS NULL"
        now = self._dialect.moment(datetime.now(UTC))
        self._dialect.allow_updates(self._table)
        with self._job.version.changing(is_gone):
            self._dialect.transport.execute(
                f"UPDATE {self._destination.relation} SET {deleted_at} = {now} {unmarked}"
            )
        self._destination.warn_of_any(
            f"{self._destination.relation} {unmarked}", "passed over an update"
        )
        return gone.count

    def _upsert(self, *, deleted: int) -> RowChanges:
        matching = self._matching
        matching.refuse_conflated_keys()
        differing = matching.keep_only_differences()
        if not differing:
            return RowChanges(deleted=deleted)
        new = self._destination.count(matching.unmatched)
        columns = self._job.rows.columns
        with self._job.version.changing(matching.has_key_in(INCOMING)):
            if differing > new:
                self._update([column for column in columns if column not in matching.keys])
            if new:
                self._insert(columns)
        return RowChanges(inserted=new, updated=differing - new, deleted=deleted)

    def _update(self, columns: Sequence[TableColumn]) -> None:
        matching = self._matching
        for column in columns:
            if not column.is_updatable and matching.any_would_change([column]):
                raise ConnectorError(
                    Code.REFUSED,
                    f"a row of {self._table} has another '{column.name}', "
                    "which is GENERATED ALWAYS and cannot be updated",
                    "leave that column out of the query, or make it the key of the merge",
                )
        updatable = [column for column in columns if column.is_updatable]
        refuse_cascading_update(self._destination, updatable, matching.condition)
        values = {column.name: f"_s.{self._dialect.quote(column.name)}" for column in updatable}
        self._dialect.allow_updates(self._table)
        updated = self._dialect.update_from(
            self._destination.relation, INCOMING, values, matching.condition
        )
        if (
            self._dialect.may_discard_rows(self._table)
            and updated < self._destination.count(matching.matched)
            and matching.any_would_change(updatable)
        ):
            self._destination.warn_of_discarded("passed over an update")

    def _insert(self, columns: Sequence[TableColumn]) -> None:
        unmatched = self._matching.unmatched
        values = ", ".join(f"_s.{self._dialect.quote(column.name)}" for column in columns)
        self._dialect.insert(self._table, columns, f"SELECT {values} FROM {unmatched}")
        self._destination.warn_of_any(unmatched, "kept out {count:,} of the rows")
