"""Keeps each version of a row, from its `valid_from` until its `valid_to`."""

from pz_core.connectors.api import RowChanges
from pz_core.connectors.databases.matching import Job, Matching
from pz_core.connectors.databases.tables import INCOMING, LAST_TIMES, column_named
from pz_core.connectors.values import history_faults, kept_times
from pz_core.connectors.values.recency import latest_plausible_time
from pz_core.connectors.values.times import is_moment


def keep_history(job: Job) -> RowChanges:
    return _History(job).run()


class _History:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._destination = job.destination
        self._relation = job.destination.relation
        self._dialect = dialect = job.destination.dialect
        self._transport = dialect.transport
        self._table = job.destination.table
        self._start = column_named(kept_times.VALID_FROM, job.rows.columns)
        self._end = column_named(kept_times.VALID_TO, job.rows.columns)
        self._valid_from = dialect.quote(self._start.name)
        self._valid_to = dialect.quote(self._end.name)
        self._matching = Matching(job, unless_ended_by=self._end.name)

    def run(self) -> RowChanges:
        matching = self._matching
        if self._job.gone_keys is None:  # Or else the table is known to be as it was left.
            self._require_sound_history()
        matching.send_rows()
        matching.refuse_conflated_keys()
        closed = 0 if self._job.request.on_delete == "ignore" else self._close_gone()
        differing = matching.keep_only_differences()
        if differing:
            differing -= self._pass_over_outdated()
        if not differing:
            return RowChanges(deleted=closed)

        new = self._destination.count(matching.unmatched)
        self._start_after_last_change()
        with self._job.version.changing(matching.has_key_in(INCOMING)):
            if differing > new:
                self._close_changed()
            self._insert()
        return RowChanges(inserted=new, updated=differing - new, deleted=closed)

    def _require_sound_history(self) -> None:
        """The table may have been made or filled by another program."""
        table, order = str(self._table), self._dialect.in_time_order
        for column in (self._start, self._end):
            if not self._dialect.keeps_microseconds(column):
                raise history_faults.too_coarse(column.name, column.native, table)
        open_versions = f"{self._relation} WHERE {self._valid_to} IS NULL"
        if self._destination.has_a_key_twice(open_versions, self._matching.keys):
            raise history_faults.several_open_versions(table)

        far_ahead = self._dialect.moment(history_faults.far_ahead_of(self._job.request.started_at))
        latest_start = f"(SELECT max({order(self._valid_from)}) FROM {self._relation})"
        end = order(self._valid_to)
        never_ending = self._transport.execute(
            f"SELECT {self._dialect.as_text(self._valid_to)} FROM {self._relation} "
            f"WHERE ({end} > {order(far_ahead)} "
            f"AND {end} > {order(self._dialect.just_after(latest_start))}) "
            f"OR ({self._valid_to} IS NOT NULL AND {end} IS NULL) LIMIT 1"
        )
        if never_ending:
            raise history_faults.end_of_time(table, never_ending[0][0])

    def _close_gone(self) -> int:
        gone = self._matching.find_gone(unless_ended_by=self._end.name)
        if not gone.count:
            return 0
        is_gone = self._matching.is_gone(gone)
        still_open = f"WHERE {is_gone} AND {self._valid_to} IS NULL"
        end = self._run_start_or_after(self._valid_from)
        self._dialect.allow_updates(self._table)
        with self._job.version.changing(is_gone):
            self._transport.execute(
                f"UPDATE {self._relation} SET {self._valid_to} = {end} {still_open}"
            )
        self._destination.warn_of_any(f"{self._relation} {still_open}", "kept a version open")
        return gone.count

    def _pass_over_outdated(self) -> int:
        """An increment or a window that comes again tells of the past, unlike the whole input."""
        request, dialect = self._job.request, self._dialect
        if request.is_whole or request.options.updated_at is None:
            return 0
        column = column_named(request.options.updated_at, self._job.rows.columns)
        name, order = dialect.quote(column.name), dialect.in_time_order
        held = order(f"_t.{name}")
        is_later = f"{held} > {order(f'_s.{name}')}"
        if is_moment(column.type or ""):
            is_later += f" AND {held} <= {order(dialect.moment(latest_plausible_time()))}"
        later = (
            f"SELECT 1 FROM {self._relation} AS _t WHERE {self._matching.same_key} AND {is_later}"
        )
        count = self._destination.count(f"{INCOMING} AS _s WHERE EXISTS ({later})")
        if count:
            dialect.delete_temporary(INCOMING, f"EXISTS ({later})")
            self._destination.stage.notify(history_faults.outdated_notice(count, request.options))
        return count

    def _start_after_last_change(self) -> None:
        """Put off each new version that would overlap an earlier one of its key."""
        dialect, matching, order = self._dialect, self._matching, self._dialect.in_time_order
        keys = ", ".join(f"_t.{dialect.quote(key.name)}" for key in matching.keys)
        last_change = order(f"coalesce(_t.{self._valid_to}, _t.{self._valid_from})")
        columns = [*matching.keys, self._start]
        dialect.create_temporary(LAST_TIMES, self._table, columns, matching.keys)
        overlapping = self._transport.change(
            f"INSERT INTO {LAST_TIMES} ({dialect.column_list(columns)}) "
            f"SELECT {keys}, max({last_change}) "
            f"FROM {INCOMING} AS _s JOIN {self._relation} AS _t ON {matching.same_key} "
            f"WHERE {last_change} >= {order(f'_s.{self._valid_from}')} GROUP BY {keys}"
        )
        if overlapping:
            dialect.prepare_joins(LAST_TIMES, matching.keys)
            start = {self._start.name: self._run_start_or_after(f"_s.{self._valid_from}")}
            dialect.update_from(INCOMING, LAST_TIMES, start, matching.same_key)
            notice = history_faults.late_start_notice(overlapping, self._job.request.options)
            self._destination.stage.notify(notice)

    def _run_start_or_after(self, time: str) -> str:
        """SQL for the start of the run, or for the moment after `time` if that is not earlier."""
        order = self._dialect.in_time_order
        start = self._dialect.moment(self._job.request.started_at)
        after = self._dialect.just_after(time)
        return f"CASE WHEN {order(time)} >= {order(start)} THEN {after} ELSE {start} END"

    def _close_changed(self) -> None:
        self._dialect.allow_updates(self._table)
        end = {self._end.name: f"_s.{self._valid_from}"}
        self._dialect.update_from(self._relation, INCOMING, end, self._matching.condition)

    def _insert(self) -> None:
        """Only beside no open version, even if a trigger has kept one from being closed."""
        matching, columns = self._matching, self._job.rows.columns
        self._destination.warn_of_any(matching.matched, "kept a version open")
        values = ", ".join(f"_s.{self._dialect.quote(column.name)}" for column in columns)
        self._dialect.insert(self._table, columns, f"SELECT {values} FROM {matching.unmatched}")
        self._destination.warn_of_any(matching.unmatched, "kept out {count:,} of the rows")
