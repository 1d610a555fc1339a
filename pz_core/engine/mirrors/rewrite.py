"""Makes a mirror's next contents from its earlier ones and from what was fetched."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import FILE, HIDDEN, Fetched, LoadInFull, RowChanges, Stage, Sync
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.mirrors.columns import under, warn_of_respelling
from pz_core.engine.mirrors.counts import count_by_key, count_without_keys
from pz_core.engine.mirrors.keys import (
    keep_newest_of_each_key,
    require_one_row_for_each_key,
)
from pz_core.engine.mirrors.news import News
from pz_core.engine.mirrors.parts import Parts
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import SourceNode
from pz_core.store.mirrors import Contents, unless_among
from pz_core.store.results import Rows
from pz_core.store.tables import is_small

_LARGEST_SHARE_OF_CHANGES = 0.5
"""Beyond this, writing the base anew costs less than reading past them each time."""


class Rewrite(Frozen, kw_only=True):
    source: SourceNode
    news: News
    gone: str
    earlier: Contents | None
    parts: Parts
    open: Callable[[Rows], str]
    redacted: frozenset[str]

    @property
    def _sync(self) -> Sync:
        return self.news.sync

    @property
    def _stage(self) -> Stage:
        return self.news.stage

    @property
    def _fetched(self) -> Fetched:
        return self.news.fetched

    @property
    def _rows(self) -> StagedRows:
        return StagedRows(self._stage.db, self._stage.relation)

    @property
    def _match_by(self) -> tuple[str, ...]:
        return tuple(self._fetched.match_by)

    def run(self) -> tuple[Contents, RowChanges]:
        """Raises `LoadInFull` if the changes do not go with the mirror."""
        fetched, earlier = self._fetched, self.earlier
        if earlier and not fetched.has_rows and not fetched.has_gone:
            return earlier, RowChanges(fetched=0, total=earlier.count)
        if earlier and not fetched.has_rows:
            self._stage.create_empty(dict(earlier.base.rows.columns))
        fetched_count = self._count(self._stage.relation)
        self._settle_keys()
        if earlier is None or (fetched.is_everything and not self._sync.keeps_deleted):
            contents, changes = self._replace_all()
        else:
            contents, changes = self._apply(earlier)
        return contents, replace(changes, fetched=fetched_count, total=contents.count)

    def _settle_keys(self) -> None:
        earlier = self.earlier
        if not self._fetched.key_names:
            return
        if earlier and self._fetched.read_again and self._has_same_keys(earlier):
            self.news.drop_rows_replaced_since(self.open(earlier.rows(with_hidden=True)))
        if self._sync.keeps_deleted:
            keep_newest_of_each_key(self._stage, self._fetched, self.news.cursor)
        require_one_row_for_each_key(
            self._stage, self._match_by, self._fetched.key_names, self.redacted
        )

    def _has_same_keys(self, earlier: Contents) -> bool:
        theirs = [*earlier.match_by, *earlier.key_names]
        ours = [*self._match_by, *self._fetched.key_names]
        return list(map(folded, theirs)) == list(map(folded, ours))

    def _replace_all(self) -> tuple[Contents, RowChanges]:
        columns, earlier = self._rows.columns, self.earlier
        changes = RowChanges(inserted=self._count(self._stage.relation))
        if earlier and self._has_same_keys(earlier):
            held = self.open(earlier.rows(with_hidden=True))
            changes = self._changes(held, self._stage.relation)
        base = self.parts.keep_fetched()
        contents = Contents(
            version=uuid.uuid4().hex,
            columns=self._visible(columns),
            match_by=self._match_by,
            key_names=tuple(self._fetched.key_names),
            count=base.count,
            base=base,
        )
        return contents, changes

    def _apply(self, earlier: Contents) -> tuple[Contents, RowChanges]:
        if not self._has_same_keys(earlier):
            message = f"the mirror of {self.source.full_name} knows its rows by other keys"
            hint = "put the `keys` back, or select it and use --full-refresh, which drops its rows"
            raise ConnectorError(Code.MIRROR, message, hint)
        as_stored = self.open(earlier.rows(with_hidden=True))
        columns = self.news.columns_for_both(as_stored)
        held = under(columns, as_stored, self._stage)
        with (
            scratch_table(self._stage, self.news.query(columns, held)) as new,
            scratch_table(self._stage, self._values_that_go(new)) as going,
        ):
            if columns != earlier.base.rows.columns:
                self._warn_of_respelling(as_stored, columns)
            count = self._count(f"{held} SEMI JOIN {going} USING ({self._listed})")
            count = earlier.count - count + self._count(new)
            if self._fetched.source_count not in (None, count):
                raise LoadInFull("its changes do not add up to the rows that the source has")
            old = f"(FROM {held} SEMI JOIN {going} USING ({self._listed}))"
            changes = self._changes(old, new)
            contents = earlier.model_copy(
                update={"count": count, "columns": self._visible(columns)}
            )
            if columns != earlier.base.rows.columns or self._count(going):
                contents = self._written(contents, columns, held, new, going)

        # Without keys, the counts do not show a change of order.
        may_have_moved = not self._fetched.key_names and contents.files() != earlier.files()
        if changes.is_nothing and contents.columns == earlier.columns and not may_have_moved:
            return contents, changes
        return contents.model_copy(update={"version": uuid.uuid4().hex}), changes

    def _warn_of_respelling(self, as_stored: str, columns: Sequence[sql.Column]) -> None:
        staying = as_stored
        if FILE in dict(columns):
            staying = f"(FROM {as_stored} ANTI JOIN {self._stage.relation} USING ({FILE}))"
        warn_of_respelling(StagedRows(self._stage.db, staying), columns, self._stage)

    def _values_that_go(self, new: str) -> str:
        query = f"SELECT DISTINCT {self._listed} FROM {new}"
        if self._fetched.has_gone:
            query += f" UNION SELECT {self._listed} FROM {self.gone}"
        return query

    def _written(
        self, contents: Contents, columns: tuple[sql.Column, ...], held: str, new: str, going: str
    ) -> Contents:
        base, added, removed = contents.base, contents.added, contents.removed
        changed = (added.count if added else 0) + self._count(new)
        dead = base.count + changed - contents.count
        if (
            columns != base.rows.columns
            or self._fetched.is_out_of_order
            or is_small(base.count, columns)
            or max(changed, dead) > base.count * _LARGEST_SHARE_OF_CHANGES
        ):
            query = f"FROM {held} {unless_among(going, self._match_by)} UNION ALL FROM {new}"
            if self._fetched.is_out_of_order:
                numbered = f"SELECT *, row_number() OVER () AS __pz_place FROM ({query})"
                query = f"SELECT * EXCLUDE __pz_place FROM ({numbered}) ORDER BY {FILE}, __pz_place"
            base = self.parts.keep(query)
            return contents.model_copy(update={"base": base, "added": None, "removed": None})

        all_added = f"FROM {new}"
        if added:
            still_there = f"FROM {self.open(added.rows)} {unless_among(going, self._match_by)}"
            all_added = f"{still_there} UNION ALL {all_added}"
        all_removed = f"FROM {going} SEMI JOIN {self.open(base.rows)} USING ({self._listed})"
        if removed:
            all_removed += f" UNION FROM {self.open(removed.rows)}"
        parts = {
            "added": self.parts.keep_any(all_added),
            "removed": self.parts.keep_any(all_removed),
        }
        return contents.model_copy(update=parts)

    def _changes(self, old: str, new: str) -> RowChanges:
        db = self._stage.db
        before, after = sql.columns_of(db, old), sql.columns_of(db, new)
        compared = [
            c for c in self._visible(after) if c in before and c.name not in self._fetched.unseen
        ]
        keys = self._match_by if self._fetched.key_names else self._sync.keys
        key_columns = [column_named(key, after) for key in keys]
        if key_columns and all(column in before for column in key_columns):
            return count_by_key(db, old, new, [column.name for column in key_columns], compared)
        return count_without_keys(db, old, new, compared)

    def _visible(self, columns: Sequence[sql.Column]) -> tuple[sql.Column, ...]:
        """A mirror that is data also keeps the columns that are no longer declared."""
        visible = [column for column in columns if not column.name.startswith(HIDDEN)]
        if declared := self.source.options.staged_columns:
            return tuple(column_named(name, visible) for name in declared)
        return tuple(visible)

    @property
    def _listed(self) -> str:
        return ", ".join(map(sql.identifier, self._match_by))

    def _count(self, rows: str) -> int:
        return int(sql.fetch_value(self._stage.db, f"SELECT count(*) FROM {rows}"))
