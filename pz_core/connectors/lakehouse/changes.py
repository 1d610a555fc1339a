"""Finds how rows differ from a table's, by key. DuckDB compares them, since it does so exactly.

In each query, `_s` is one of the rows and `_t` is a row of the table.
"""

from datetime import UTC, datetime

from pz_core import sql
from pz_core.connectors.api import RowChanges, Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.lakehouse.operations import DELETE, END, INSERT, OPERATION, UPDATE, Changes
from pz_core.connectors.lakehouse.rows import FittedRows, count, listed, within
from pz_core.connectors.values import history_faults, kept_times
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.differences import rows_differ, same_key
from pz_core.connectors.values.recency import is_plausible
from pz_core.connectors.values.times import TIMESTAMPTZ

_CHANGES = "__pz_changes"


def find_changes(
    held: str, rows: FittedRows, request: Write[WriteOptions], stage: Stage
) -> Changes:
    """`held` has the table's rows under the columns of `rows`, or all that can be concerned."""
    return _Finder(held, rows, request, stage).find()


class _Finder:
    def __init__(
        self, held: str, rows: FittedRows, request: Write[WriteOptions], stage: Stage
    ) -> None:
        self._held = held
        self._rows = rows
        self._request = request
        self._stage = stage
        self._same_key = same_key(rows.keys)
        self._key_list = listed(rows.keys)
        self._columns = sql.columns_of(stage.db, rows.subquery)
        self._end: str | None = None

    def find(self) -> Changes:
        self._stage.db.execute(
            f"CREATE OR REPLACE TEMP TABLE {_CHANGES} AS "
            f"SELECT *, '' AS {OPERATION} FROM {self._rows.subquery} LIMIT 0"
        )
        is_history = strategy_of(self._request.options).keeps_history
        counts = self._for_history() if is_history else self._for_merge()
        has_null_key = " OR ".join(f"{sql.identifier(key)} IS NULL" for key in self._rows.keys)
        return Changes(
            relation=_CHANGES,
            counts=counts,
            end_column=self._end,
            has_null_keys=self._count(f"{_CHANGES} WHERE {has_null_key}") > 0,
        )

    def _for_merge(self) -> RowChanges:
        updated = self._add(UPDATE, self._changed(self._held))
        inserted = self._add(INSERT, self._new(self._held))
        deleted = 0
        if self._request.on_delete == "delete":
            deleted = self._count(self._lacked(self._held))
            self._add(DELETE, self._one_for_each_key(self._lacked(self._held)))
        elif self._request.on_delete == "soft":
            self._end = self._name(kept_times.DELETED_AT)
            deleted = self._end_gone(sql.literal(datetime.now(UTC)))
        return RowChanges(inserted=inserted, updated=updated, deleted=deleted)

    def _for_history(self) -> RowChanges:
        self._end = self._name(kept_times.VALID_TO)
        start = sql.identifier(self._name(kept_times.VALID_FROM))
        end = sql.identifier(self._end)
        current = f"(FROM {self._held} WHERE {end} IS NULL)"
        self._require_sound_history(current, start, end)

        last_times = (
            f"(SELECT {self._key_list}, max(coalesce({end}, {start})) AS __pz_last "
            f"FROM {self._held} GROUP BY ALL)"
        )
        overlaps = f"_t.__pz_last >= _s.{start}"
        later = f"if({overlaps}, {self._run_start_or_after('_t.__pz_last')}, _s.{start})"
        versions = []
        for rows in self._without_outdated([self._new(current), self._changed(current)]):
            joined = f"({rows}) AS _s LEFT JOIN {last_times} AS _t ON {self._same_key}"
            versions.append(
                self._add(INSERT, f"SELECT _s.* REPLACE ({later} AS {start}) FROM {joined}")
            )
        inserted, updated = versions
        put_off = f"{_CHANGES} AS _t JOIN {self._rows.subquery} AS _s ON {self._same_key}"
        if late := self._count(f"{put_off} WHERE _t.{start} <> _s.{start}"):
            self._stage.notify(history_faults.late_start_notice(late, self._request.options))

        superseded = f"{current} AS _t JOIN {_CHANGES} AS _s ON {self._same_key}"
        self._add(END, f"SELECT _t.* REPLACE (_s.{start} AS {end}) FROM {superseded}")
        deleted = 0
        if self._request.on_delete != "ignore":
            deleted = self._end_gone(self._run_start_or_after(start))
        return RowChanges(inserted=inserted, updated=updated, deleted=deleted)

    def _without_outdated(self, queries: list[str]) -> list[str]:
        """An increment or a window that comes again tells of the past, unlike the whole input."""
        options = self._request.options
        if self._request.is_whole or options.updated_at is None:
            return queries
        column = self._name(options.updated_at)
        name, type_ = sql.identifier(column), dict(self._columns)[column]
        is_later = f"_t.{name} > _s.{name} AND {is_plausible(f'_t.{name}', type_)}"
        later = f"JOIN {self._held} AS _t ON {self._same_key} AND {is_later}"
        if outdated := sum(self._count(f"({rows}) AS _s SEMI {later}") for rows in queries):
            self._stage.notify(history_faults.outdated_notice(outdated, options))
        return [f"FROM ({rows}) AS _s ANTI {later}" for rows in queries]

    def _require_sound_history(self, current: str, start: str, end: str) -> None:
        """The table may have been made or filled by another program."""
        table = self._request.entity
        for name, type_ in self._columns:
            if sql.identifier(name) in (start, end) and type_ not in ("TIMESTAMP", TIMESTAMPTZ):
                raise history_faults.too_coarse(name, type_, table)
        if self._count(
            f"(SELECT {self._key_list} FROM {current} GROUP BY ALL HAVING count(*) > 1)"
        ):
            raise history_faults.several_open_versions(table)
        far_ahead = sql.literal(history_faults.far_ahead_of(self._request.started_at))
        never_ending = sql.fetch_value(
            self._stage.db,
            f"SELECT if(max({end}) > greatest({far_ahead}, max({start}) + INTERVAL 1 microsecond), "
            f"max({end})::VARCHAR, NULL) FROM {self._held}",
        )
        if never_ending:
            raise history_faults.end_of_time(table, never_ending)

    def _run_start_or_after(self, time: str) -> str:
        return f"greatest({sql.literal(self._request.started_at)}, {time} + INTERVAL 1 microsecond)"

    def _new(self, held: str) -> str:
        return f"FROM {self._rows.subquery} AS _s ANTI JOIN {held} AS _t ON {self._same_key}"

    def _changed(self, held: str) -> str:
        names = kept_times.compared_names(self._rows.names, self._request.options)
        differ = rows_differ([column for column in self._columns if column.name in names])
        is_other = f"{self._same_key} AND ({differ})"
        return f"FROM {self._rows.subquery} AS _s SEMI JOIN {held} AS _t ON {is_other}"

    def _lacked(self, held: str) -> str:
        lacked = f"{held} AS _t ANTI JOIN {self._rows.subquery} AS _s ON {self._same_key}"
        return f"{lacked} WHERE {within(self._request.window, '_t')}"

    def _one_for_each_key(self, rows: str) -> str:
        """Only one change may act on each of the table's rows."""
        return f"SELECT DISTINCT ON ({self._key_list}) * FROM {rows}"

    def _end_gone(self, time: str) -> int:
        end = sql.identifier(self._end)
        gone = self._one_for_each_key(self._lacked(f"(FROM {self._held} WHERE {end} IS NULL)"))
        return self._add(END, f"SELECT * REPLACE ({time} AS {end}) FROM ({gone})")

    def _add(self, operation: str, query: str) -> int:
        insert = f"INSERT INTO {_CHANGES} SELECT *, '{operation}' FROM ({query})"
        return int(sql.fetch_value(self._stage.db, insert))

    def _name(self, name: str) -> str:
        return find_column(name, self._rows.names)

    def _count(self, rows: str) -> int:
        return count(rows, self._stage)
