"""Decides which of the fetched rows enter a mirror, and under which columns.

Under `deletes: ignore` the mirror has rows that the source has lost, so it cannot simply follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pz_core import sql
from pz_core.connectors.api import FILE, Fetched, LoadInFull, Stage, Sync
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.differences import rows_differ, same_key
from pz_core.connectors.values.times import is_moment
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.mirrors.bounds import require_orderable
from pz_core.engine.mirrors.columns import misfit_among, under, widened
from pz_core.engine.mirrors.keys import is_among
from pz_core.errors import ConnectorError


@dataclass(frozen=True, kw_only=True)
class News:
    """In each method, `held` is a relation of the mirror's rows."""

    stage: Stage
    """Its relation has the fetched rows."""
    fetched: Fetched
    sync: Sync
    declared: list[str]
    was_bounded: bool

    @property
    def _rows(self) -> StagedRows:
        return StagedRows(self.stage.db, self.stage.relation)

    @cached_property
    def cursor(self) -> str | None:
        """If it says which of two rows is the newer."""
        if not (self.sync.cursor and self.sync.keeps_deleted):
            return None
        cursor = column_named(self.sync.cursor, self._rows.columns)
        if self._rows.has_value_in(cursor):
            require_orderable(cursor, self.sync)
        return cursor.name

    def drop_rows_replaced_since(self, held: str) -> None:
        """Among those of a file that is read again."""
        columns = self.columns_for_both(held)
        keys = [column_named(key, columns) for key in self.fetched.match_by]
        own = ", ".join(f"{sql.identifier(key.name)}::{key.type}" for key in keys)
        self.stage.db.execute(
            f"DELETE FROM {self.stage.relation} WHERE {is_among(self.fetched.read_again)} "
            f"AND ({own}) IN (SELECT {own} FROM {held}) "
            f"AND ({own}, {FILE}) NOT IN (SELECT {own}, {FILE} FROM {held})"
        )

    def columns_for_both(self, held: str) -> tuple[sql.Column, ...]:
        rows = StagedRows(self.stage.db, held)
        if self.sync.keeps_deleted:
            known = {folded(column.name) for column in rows.columns}
            if self.was_bounded and any(
                folded(name) not in known for name, _ in self._rows.columns
            ):
                raise LoadInFull("it has a new column, which older rows may have too")
            return widened(self._rows, rows, self.declared)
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
        # A read of everything gives each row as it is now. A file may tell of any time.
        if self.cursor and (self.was_bounded or FILE in dict(columns)):
            cursor = sql.identifier(self.cursor)
            is_no_news += (
                f" OR (_s.{cursor} < _t.{cursor} AND {self._is_past(f'_t.{cursor}', columns)})"
            )
        matching = f"{same_key(self.fetched.match_by)} AND ({is_no_news})"
        return f"FROM {rows} AS _s ANTI JOIN {held} AS _t ON {matching}"

    def _is_past(self, cursor: str, columns: Sequence[sql.Column]) -> str:
        """A time that is yet to come was a mistake, which an earlier one may well correct."""
        assert self.cursor is not None
        is_time = is_moment(column_named(self.cursor, columns).type)
        return f"{cursor} <= now() + INTERVAL 1 DAY" if is_time else "true"
