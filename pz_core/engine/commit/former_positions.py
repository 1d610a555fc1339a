"""Keeps a sink's position true while it is written in full, in case it goes back to increments."""

from collections.abc import Mapping

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.planning.plan import Plan
from pz_core.errors import Code
from pz_core.graph import SinkNode, SourceNode
from pz_core.state.records import Moves, Position, is_cursor_type
from pz_core.state.state import State


class FormerPositions:
    """Those of the planned sinks that have stopped being incremental."""

    def __init__(self, plan: Plan, state: State) -> None:
        self._graph = plan.graph
        self._by_sink: dict[str, dict[str, Position]] = {}
        full = {sink.name for sink in plan.all(SinkNode) if not sink.is_incremental}
        if not full:
            return
        positions = state.positions()
        for intent in state.open_intents():
            positions |= {(intent.sink, name): new for name, new in intent.moves.items() if new}
        for (sink, source), position in positions.items():
            if sink in full:
                self._by_sink.setdefault(sink, {})[source] = position

    def has_source(self, source: SourceNode) -> bool:
        return any(source.full_name in sources for sources in self._by_sink.values())

    def has_sink(self, sink: SinkNode) -> bool:
        return sink.name in self._by_sink

    def renewed(self, sink: SinkNode, relations: Mapping[str, str], stage: Stage) -> Moves:
        """The positions that writing `stage.relation` sets.

        `relations` has the relation of each source whose rows reach the sink, by its node's name.
        """
        former = self._by_sink.get(sink.name)
        if not former:
            return {}
        if sink.partitioning:  # One window says nothing of how far the others go.
            for source_name, position in former.items():
                _warn_of_unknown_extent(source_name, position, stage)
            return {}
        # Any other write keeps the rows up to the former position.
        replaces = sink.holds_only_last_write
        # A source that it no longer reads has no rows left in a sink that is replaced.
        moves: Moves = dict.fromkeys(former) if replaces else {}
        for source in self._graph.all(SourceNode, relations):
            if old := former.get(source.full_name):
                read = relations[source.name]
                moves[source.full_name] = _after_full_write(
                    old, source, read, stage, replaces=replaces
                )
        # Its rows may come from the same data under another name.
        for source_name in sorted(former.keys() - moves.keys()):
            _warn_of_unknown_extent(source_name, former[source_name], stage)
        if replaces:
            return moves
        # A position that only stays is not set, since that would end any doubt about it.
        return {name: new for name, new in moves.items() if new != former[name]}


def _after_full_write(
    former: Position, source: SourceNode, read: str, stage: Stage, *, replaces: bool
) -> Position | None:
    """The position in the source's relation `read` that matches the rows of `stage.relation`.

    None means that the sink is left with no rows of that source.
    """
    greatest = _greatest(stage.db, read, former.cursor)
    written = _count(stage.db, stage.relation)
    if greatest is None or written == 0:
        return None if replaces else former
    if not replaces and greatest.rank <= former.rank:
        return former
    shown = None  # The greatest cursor among the written rows, if they have that column.
    if _has_cursor_unchanged(stage, read, greatest):
        shown = _greatest(stage.db, stage.relation, former.cursor)
    has_every_row = written == _count(stage.db, read) and shown in (None, greatest)
    if has_every_row or (replaces and shown == greatest):
        return greatest
    # What is shown is only a guess, since the column may come from another table.
    taken = former
    if replaces:
        taken = shown or greatest
    _warn_of_unknown_extent(source.full_name, taken, stage)
    return taken


def _has_cursor_unchanged(stage: Stage, read: str, position: Position) -> bool:
    """A column of the cursor's name may as well hold its day, or its time in another zone."""
    if _type_of(stage.db, stage.relation, position.cursor) != position.type:
        return False
    values = f"SELECT {sql.identifier(position.cursor)} FROM"
    return _count(stage.db, f"({values} {stage.relation} EXCEPT {values} {read})") == 0


def _warn_of_unknown_extent(source_name: str, taken: Position, stage: Stage) -> None:
    message = (
        f"this sink has a position in {source_name}, and its rows do not show how far they "
        f"go in '{taken.cursor}'; the position is taken to be {taken.value}"
    )
    hint = (
        f"if it is to be incremental again, check that with `pz state show {source_name}`; "
        f"if not, run `pz state clear {source_name} --sink SINK`"
    )
    stage.warn(Code.BAD_CURSOR, message, hint)


def _type_of(db: sql.Database, relation: str, column: str) -> str:
    types = {name.lower(): type_ for name, type_ in sql.columns_of(db, relation)}
    return types.get(column.lower(), "")


def _count(db: sql.Database, relation: str) -> int:
    return int(sql.fetch_value(db, f"SELECT count(*) FROM {relation}"))


def _greatest(db: sql.Database, relation: str, cursor: str) -> Position | None:
    type_ = _type_of(db, relation, cursor)
    if not is_cursor_type(type_):
        return None
    column = sql.identifier(cursor)
    finite = f"{column}::VARCHAR NOT LIKE '%infinity'"
    value = sql.fetch_value(db, f"SELECT max({column})::VARCHAR FROM {relation} WHERE {finite}")
    return None if value is None else Position(cursor=cursor, type=type_, value=value)
