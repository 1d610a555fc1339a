"""Keeps a sink's position true while it is written in full, in case it goes back to increments."""

from pz_core import sql
from pz_core.compiler.graph import SourceNode
from pz_core.connectors.options import Strategy
from pz_core.connectors.stage import Stage
from pz_core.engine.increments import is_cursor_type
from pz_core.errors import Code
from pz_core.state.records import Position


def position_after_full_write(
    former: Position, source: SourceNode, read: str, strategy: Strategy, stage: Stage
) -> Position | None:
    """How far in the relation `read` the rows of `stage.relation` go. None means nowhere."""
    greatest = _greatest(stage.db, read, former.cursor)
    written, given = (_count(stage.db, relation) for relation in (stage.relation, read))
    if greatest and written == given:
        return greatest
    if strategy == "merge":  # The rows up to the former position are all still there.
        return former
    if greatest is None or written == 0:
        return None if strategy == "replace" else former
    kept = _greatest(stage.db, stage.relation, former.cursor)
    if kept and kept.rank[0] == greatest.rank[0]:
        return min(kept, greatest, key=lambda position: position.rank)
    message = (
        f"this sink has a position in {source.full_name}, and its rows have no '{former.cursor}' "
        f"to say how far they go; the position is taken to be {greatest.value}"
    )
    hint = (
        f"if it is to be incremental again, check that with `pz state show {source.full_name}`; "
        f"if not, run `pz state clear {source.full_name} --sink SINK`"
    )
    stage.warn(Code.BAD_CURSOR, message, hint)
    return greatest


def _count(db: sql.Database, relation: str) -> int:
    return int(sql.fetch_value(db, f"SELECT count(*) FROM {relation}"))


def _greatest(db: sql.Database, relation: str, cursor: str) -> Position | None:
    types = {name.lower(): type_ for name, type_ in sql.columns_of(db, relation)}
    type_ = types.get(cursor.lower(), "")
    if not is_cursor_type(type_):
        return None
    column = sql.identifier(cursor)
    finite = f"{column}::VARCHAR NOT LIKE '%infinity'"
    value = sql.fetch_value(db, f"SELECT max({column})::VARCHAR FROM {relation} WHERE {finite}")
    return None if value is None else Position(cursor=cursor, type=type_, value=value)
