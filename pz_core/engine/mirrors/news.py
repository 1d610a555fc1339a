"""Decides which of the fetched rows enter a mirror, and under which columns.

Under `deletes: ignore` the mirror has rows that the source has lost, so it cannot simply follow.
"""

from collections.abc import Sequence
from functools import cached_property

from pz_core import sql
from pz_core.connectors.api import FILE, Fetched, LoadInFull, Stage, Sync
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.differences import rows_differ, same_key
from pz_core.connectors.values.recency import is_plausible
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.mirrors.bounds import require_orderable
from pz_core.engine.mirrors.columns import misfit_among, refuse_to_respell_keys, under, widened
from pz_core.engine.mirrors.keys import is_among
from pz_core.errors import ConnectorError, counted
from pz_core.frozen import Frozen


class News(Frozen, kw_only=True):
    """In each method, `held` is a relation of the mirror's rows."""

    stage: Stage
    """Its relation has the fetched rows."""
    fetched: Fetched
    sync: Sync
    declared: list[str]
    was_bounded: bool
    """Only the rows past a cursor were asked for."""
    is_fresh: bool
    """The source may then correct a cursor of its own that was too great."""

    @property
    def _rows(self) -> StagedRows:
        return StagedRows(self.stage.db, self.stage.relation)

    @cached_property
    def cursor(self) -> sql.Column | None:
        """If it says which of two rows is the newer."""
        if not (self.sync.cursor and self.sync.keeps_deleted):
            return None
        cursor = column_named(self.sync.cursor, self._rows.columns)
        if self._rows.has_value_in(cursor):
            require_orderable(cursor, self.sync)
        return cursor

    def drop_rows_replaced_since(self, held: str) -> None:
        """Among those of a file that is read again."""
        columns = self.columns_for_both(held)
        keys = [column_named(key, columns) for key in self.fetched.match_by]
        own = ", ".join(f"{sql.identifier(key.name)}::{key.type}" for key in keys)
        files = self.fetched.read_again
        now, former = (sql.literal(list(names)) for names in (files.keys(), files.values()))
        named = f"(SELECT unnest({now}) AS __pz_now, unnest({former}) AS {FILE})"
        own_versions = f"SELECT {own}, __pz_now FROM {held} JOIN {named} USING ({FILE})"
        self.stage.db.execute(
            f"DELETE FROM {self.stage.relation} WHERE {is_among(files)} "
            f"AND ({own}) IN (SELECT {own} FROM {held}) "
            f"AND ({own}, {FILE}) NOT IN ({own_versions})"
        )

    def columns_for_both(self, held: str) -> tuple[sql.Column, ...]:
        rows = StagedRows(self.stage.db, held)
        if self.sync.keeps_deleted:
            known = {folded(column.name) for column in rows.columns}
            if self.was_bounded and any(
                folded(name) not in known for name, _ in self._rows.columns
            ):
                raise LoadInFull("it has a new column, which older rows may have too")
            columns = widened(self._rows, rows, self.declared)
            refuse_to_respell_keys(self.fetched.key_names, rows, columns)
            return columns
        if name := misfit_among(self._rows, rows.columns):
            raise LoadInFull(f"the column '{name}' is new, or has another type")
        return tuple(rows.columns)

    def query(self, columns: Sequence[sql.Column], held: str) -> str:
        """The fetched rows, less those that come again as they were, or in an older state."""
        try:
            rows = under(columns, self.stage.relation, self.stage)
        except ConnectorError:
            if self.sync.keeps_deleted:
                raise
            raise LoadInFull("a new value needs another type") from None
        if not (self.fetched.key_names and (self.sync.keeps_deleted or self.sync.lookback)):
            return f"FROM {rows}"
        compared = [column for column in columns if column.name not in self.fetched.unseen]
        is_no_news = f"NOT ({rows_differ(compared)})"
        same = same_key(self.fetched.match_by)
        if is_outdated := self._is_outdated(columns):
            pairs = f"FROM {rows} AS _s SEMI JOIN {held} AS _t ON {same} AND {is_outdated}"
            if count := sql.fetch_value(self.stage.db, f"SELECT count(*) {pairs}"):
                what = f"{counted(count, 'row')} with an older '{self.sync.cursor}'"
                self.stage.notify(f"passed over {what} than its key has")
            is_no_news += f" OR {is_outdated}"
        return f"FROM {rows} AS _s ANTI JOIN {held} AS _t ON {same} AND ({is_no_news})"

    def _is_outdated(self, columns: Sequence[sql.Column]) -> str | None:
        """A condition on a fetched row `_s` and the mirror's `_t`. None if no row can be."""
        is_from_files = FILE in dict(columns)
        if self.cursor is None or self.fetched.is_current or (self.is_fresh and not is_from_files):
            return None
        cursor = column_named(self.cursor.name, columns)
        fetched, held = (f"{row}.{sql.identifier(cursor.name)}" for row in ("_s", "_t"))
        conditions = [f"{fetched} < {held}", is_plausible(held, cursor.type)]
        if self.is_fresh:
            conditions.append(f"_s.{FILE} <> _t.{FILE}")
        return f"({' AND '.join(conditions)})"
