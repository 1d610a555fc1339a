"""Finds a table's changes by comparing each row's key and version with a mirror's.

All of it happens in one snapshot, so deletes are seen, and so are rows that have committed late.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from pz_core import sql
from pz_core.connectors.api import Fetched, Held, LoadInFull, Refresh, Stage, digest
from pz_core.connectors.databases.mirror_query import VERSION, MirrorQuery
from pz_core.connectors.databases.tables import Marker, RowSums, Table
from pz_core.connectors.values.differences import same_key
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_FEW_ROWS = 50_000


class Position(BaseModel, defer_build=True):
    definition: str
    """A digest of what can change a value, and leave its row's version as it was."""
    sums: RowSums | None
    """While the table has these, no row has changed, and none need be listed."""


def compare(
    query: MirrorQuery,
    table: Table | None,
    request: Refresh[Any],
    stage: Stage,
    fetch_everything: Callable[[MirrorQuery], None],
) -> Fetched:
    """`table` is None for a source that is a query."""
    dialect, cursor, bounds = query.dialect, query.cursor, request.read.bounds
    if cursor:
        version: Marker | None = dialect.marker(cursor)
        sums = dialect.value_sums(replace(query.source, columns=[*query.keys, cursor]))
    else:
        assert table is not None
        version = dialect.row_version(table)
        sums = dialect.row_sums(table, (), None)
    if version is None:
        message = f"{table} is no plain table, so it cannot tell which rows have changed"
        hint = "name a column that changes with its row, as in `cursor: updated_at`"
        raise ConnectorError(Code.CANNOT_MIRROR, message, hint)

    query = replace(query, version=version)
    definition = [query.source.columns, query.keys, table and dialect.definition(table)]
    recent = None
    if bounds and cursor:  # A database that cannot compare the cursor gives every row.
        recent = dialect.source_condition(bounds, cursor) or "1 = 1"
    return _Comparison(
        query=query,
        request=request,
        stage=stage,
        position=Position(definition=digest(definition), sums=sums),
        recent=recent,
        fetch_everything=fetch_everything,
    ).run()


class _Comparison(Frozen, kw_only=True):
    query: MirrorQuery
    request: Refresh[Any]
    stage: Stage
    position: Position
    """That of the table as it is now."""
    recent: str | None
    """A condition on the rows that are fetched again for `lookback`."""
    fetch_everything: Callable[[MirrorQuery], None]

    def run(self) -> Fetched:
        held = self.request.held
        names = [key.name for key in self.query.keys]
        # A row that the source has lost may come back with its key in another type or spelling.
        match_by = names if self.request.sync.keeps_deleted else list(self.query.key_markers)
        position = self.position.model_dump_json()
        fetched = Fetched(position=position, match_by=match_by, key_names=names)
        if held is None:
            self.fetch_everything(self.query)
            return replace(fetched, is_everything=True)

        earlier = Position.model_validate_json(held.position)
        if earlier.definition != self.position.definition:
            raise LoadInFull("its columns have changed, or it is another table or server")
        if self.position.sums and earlier.sums == self.position.sums and not self.recent:
            return replace(fetched, has_rows=False)
        with self.stage.aside() as listing:
            self.query.dialect.fetch(self.query.listing(), None, listing)
            return self._differences(fetched, held, listing.relation)

    def _differences(self, fetched: Fetched, held: Held, listing: str) -> Fetched:
        db, markers = self.stage.db, list(self.query.key_markers)
        keys = ", ".join(markers)
        either_key = ", ".join(f"coalesce(_s.{key}, _t.{key}) AS {key}" for key in markers)
        differing = (
            f"SELECT {either_key}, _s.is_listed "
            f"FROM (SELECT *, true AS is_listed FROM {listing}) AS _s "
            f"FULL JOIN (SELECT {keys}, {VERSION}, true AS is_held FROM {held.open()}) AS _t "
            f"ON {same_key(markers)} "
            f"WHERE (_s.is_listed AND _t.is_held) IS NULL "
            f"OR _s.{VERSION} IS DISTINCT FROM _t.{VERSION}"
        )
        count = sql.fetch_value(db, f"SELECT count(*) FROM {listing}")
        with scratch_table(self.stage, differing) as different:
            has_rows = self._fetch(f"SELECT {keys} FROM {different} WHERE is_listed", count)
            if self.request.sync.keeps_deleted:
                return replace(fetched, has_rows=has_rows)
            # The changed keys go too, so that it shows in the count if one of them is not fetched.
            db.execute(f"CREATE TABLE {self.request.gone} AS SELECT {keys} FROM {different}")
        has_gone = sql.fetch_value(db, f"SELECT EXISTS (FROM {self.request.gone})")
        if not has_gone and count != held.count:
            raise LoadInFull("a key is there twice")
        return replace(fetched, has_rows=has_rows, has_gone=has_gone, source_count=count)

    def _fetch(self, keys: str, count: int) -> bool:
        """Stage the rows of these keys, and the recent ones. False if there is neither kind."""
        dialect, db = self.query.dialect, self.stage.db
        wanted = sql.fetch_value(db, f"SELECT count(*) FROM ({keys})")
        if wanted > max(count // 2, _FEW_ROWS):
            raise LoadInFull("most of its rows have changed")
        conditions = [self.recent] if self.recent else []
        if wanted:
            texts = db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({keys}) ORDER BY ALL").fetchall()
            if any(None in key for key in texts):
                raise LoadInFull("a key is NULL")
            conditions.append(dialect.has_key_among(self.query.keys, texts))
        condition = " OR ".join(conditions)
        if len(condition.encode()) > dialect.longest_condition():
            raise LoadInFull("more rows have changed than one query can name")
        if condition:
            dialect.fetch(self.query.rows(condition), self.query.types, self.stage)
        return bool(condition)
