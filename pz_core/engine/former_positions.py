"""Keeps a sink's position true while it is written in full, in case it goes back to increments."""

from pz_core import sql
from pz_core.engine.increments import is_cursor_type
from pz_core.state.records import Position


def position_after_full_write(
    db: sql.Database, former: Position, source: str | None, written: str
) -> Position | None:
    """The greatest cursor that was read, or that was written if that is lower.

    `source` and `written` are relations. None makes the sink start from the beginning.
    """
    read = _greatest(db, source, former.cursor) if source else None
    if read is None:
        return None
    kept = _greatest(db, written, former.cursor)
    if kept is None or kept.rank[0] != read.rank[0]:
        return read
    return min(kept, read, key=lambda position: position.rank)


def _greatest(db: sql.Database, relation: str, cursor: str) -> Position | None:
    types = {name.lower(): type_ for name, type_ in sql.columns_of(db, relation)}
    type_ = types.get(cursor.lower(), "")
    if not is_cursor_type(type_):
        return None
    column = sql.identifier(cursor)
    finite = f"{column}::VARCHAR NOT LIKE '%infinity'"
    value = sql.fetch_value(db, f"SELECT max({column})::VARCHAR FROM {relation} WHERE {finite}")
    return None if value is None else Position(cursor=cursor, type=type_, value=value)
