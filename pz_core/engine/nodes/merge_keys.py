"""Leaves one row for each key in what a merge is given."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.recency import is_plausible
from pz_core.engine.staging.samples import take_sample
from pz_core.errors import Code, ConnectorError, counted
from pz_core.graph import SinkNode
from pz_core.state.records import is_cursor_type

_SHOWN_KEYS = 5
_NEWEST = "__pz_newest"


def one_row_for_each_key(sink: SinkNode, stage: Stage, redacted: frozenset[str]) -> str:
    """The relation to merge. Among rows of one key, that with the greatest cursor wins."""
    db, relation = stage.db, stage.relation
    columns = sql.columns_of(db, relation)
    keys = [find_column(key, [column.name for column in columns]) for key in sink.options.keys]
    _refuse_null_keys(db, relation, keys)
    repeated = _repeated_keys(db, relation, keys, redacted)
    if not repeated:
        return relation

    cursor_names = {each.column.lower() for each in sink.filters}
    cursors = [c.name for c in columns if c.name.lower() in cursor_names and is_cursor_type(c.type)]
    order = [*_by_updated_at(sink, columns), *(f"{sql.identifier(name)} DESC" for name in cursors)]
    shared = f"({', '.join(keys)})"
    if order:
        newest_first = ", ".join(order)
        db.execute(
            f"CREATE OR REPLACE TEMP TABLE {_NEWEST} AS SELECT DISTINCT * FROM (FROM {relation} "
            f"QUALIFY rank() OVER (PARTITION BY {_listed(keys)} ORDER BY {newest_first}) = 1)"
        )
        repeated = _repeated_keys(db, _NEWEST, keys, redacted)
        if not repeated:
            return _NEWEST
        shared += " and cursor"
    raise ConnectorError(
        Code.DUPLICATE_KEY,
        f"several rows have the same {shared}: {', '.join(repeated)}",
        f"pick one in SQL: QUALIFY row_number() OVER (PARTITION BY {', '.join(keys)} "
        "ORDER BY ...) = 1",
    )


def _by_updated_at(sink: SinkNode, columns: Sequence[sql.Column]) -> list[str]:
    """Before the cursor, as between two increments. A NULL comes first, and is then refused."""
    if sink.options.updated_at is None or not sink.is_incremental:
        return []
    name = find_column(sink.options.updated_at, [column.name for column in columns])
    time = sql.identifier(name)
    return [f"{is_plausible(time, dict(columns)[name])} DESC NULLS FIRST", f"{time} DESC"]


def _refuse_null_keys(db: sql.Database, relation: str, keys: Sequence[str]) -> None:
    for key in keys:
        query = f"SELECT count(*) - count({sql.identifier(key)}) FROM {relation}"
        if nulls := sql.fetch_value(db, query):
            message = f"the key '{key}' is NULL in {counted(nulls, 'row')}"
            raise ConnectorError(Code.NULL_KEY, message, "filter them out, or choose other keys")


def _repeated_keys(
    db: sql.Database, relation: str, keys: Sequence[str], redacted: frozenset[str]
) -> list[str]:
    """The first few, as they are shown."""
    query = (
        f"(SELECT {_listed(keys)} FROM {relation} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL)"
    )
    sample = take_sample(db, query, _SHOWN_KEYS, redacted)
    return [f"({', '.join(map(str, row))})" for row in sample.rows]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(sql.identifier, names))
