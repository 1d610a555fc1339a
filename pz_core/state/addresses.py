"""Keeps each address that a sink has had, with the positions that belong to it.

The positions, doubts and intent of the address in force stay in their own tables. Those of any
other address are parked in its row.
"""

from datetime import UTC, datetime

from pz_core.frozen import Frozen
from pz_core.state.records import Destination, Intent, Position
from pz_core.state.rows import MOVE, ProjectRows, doubt_mark, parse

_SINK = "project = ? AND sink = ?"
_PARKED = {"positions", "in_doubt", "intent"}


class SinkAddresses(Frozen):
    rows: ProjectRows
    sink: str

    def in_force(self, unless_known: Destination) -> Destination:
        """With what the other tables hold of it."""
        positions = self._positions()
        held = {
            "positions": positions,
            "in_doubt": self._sources_in_doubt(),
            "intent": self.rows.intent(self.sink),
        }
        if stored := self._stored():
            return stored[0].model_copy(update=held)
        expects_rows = bool(positions) and self._was_last_moved_by_a_run()
        return unless_known.model_copy(update={**held, "expects_rows": expects_rows})

    def former(self) -> list[Destination]:
        return self._stored()[1:]

    def switch(self, chosen: Destination, unless_known: Destination) -> None:
        former = self.in_force(unless_known)
        if chosen == former and self._stored():
            return
        self._put(former, in_force=False)
        self._put(chosen, in_force=True)
        for source in sorted({*former.positions, *former.in_doubt, *chosen.positions}):
            position = chosen.positions.get(source)
            # Recorded even if the value is the same, since a rollback must stop here.
            is_elsewhere = chosen.address != former.address
            self.rows.move(self.sink, source, position, MOVE + chosen.shown, always=is_elsewhere)
        self.rows.put_in_doubt(self.sink, chosen.in_doubt)
        self.rows.remove_intent(self.sink)
        if chosen.intent:
            self.rows.add_intent(chosen.intent)

    def note_delivery(self, intent: Intent) -> None:
        if stored := self._stored():
            self._put(stored[0].after(intent, datetime.now(UTC)), in_force=True)

    def note_full_write(self, intent: Intent) -> None:
        """It leaves no token, and a copy that holds an earlier one may lack its rows."""
        if stored := self._stored():
            written = stored[0].after(intent, datetime.now(UTC))
            self._put(written.model_copy(update={"last_token": None}), in_force=True)

    def put_in_doubt(self, place: Destination) -> None:
        """The positions at this address, if they stand for rows that were delivered."""
        present = self.in_force(unless_known=place)
        if present.address == place.address and present.expects_rows:
            self.rows.put_in_doubt(self.sink, present.positions)
        for parked in self.former():
            if parked.address == place.address and parked.expects_rows:
                in_doubt = {"in_doubt": tuple(parked.positions)}
                self._put(parked.model_copy(update=in_doubt), in_force=False)

    def expect_no_rows(self) -> None:
        if stored := self._stored():
            self._put(stored[0].model_copy(update={"expects_rows": False}), in_force=True)

    def _stored(self) -> list[Destination]:
        """The one in force comes first."""
        query = f"SELECT body FROM sink_addresses WHERE {_SINK} ORDER BY in_force DESC, address"
        return [parse(Destination, body, self.rows.label) for (body,) in self._execute(query)]

    def _positions(self) -> dict[str, Position]:
        found = self._execute(f"SELECT source, body FROM positions WHERE {_SINK}")
        return {source: parse(Position, body, self.rows.label) for source, body in found}

    def _sources_in_doubt(self) -> tuple[str, ...]:
        query = "SELECT name FROM marks WHERE project = ? ORDER BY name"
        marks = [mark for (mark,) in self.rows.execute(query, self.rows.project)]
        prefix = doubt_mark(self.sink, source="")
        return tuple(mark.removeprefix(prefix) for mark in marks if mark.startswith(prefix))

    def _was_last_moved_by_a_run(self) -> bool:
        last = f"FROM history WHERE {_SINK} AND undone = 0 ORDER BY changed_at DESC LIMIT 1"
        return any(cause.startswith("run ") for (cause,) in self._execute(f"SELECT cause {last}"))

    def _put(self, destination: Destination, *, in_force: bool) -> None:
        address = destination.address
        self._execute(f"DELETE FROM sink_addresses WHERE {_SINK} AND address = ?", address)
        self.rows.insert(
            "sink_addresses",
            sink=self.sink,
            address=address,
            in_force=int(in_force),
            body=destination.model_dump_json(exclude=_PARKED if in_force else None),
        )

    def _execute(self, statement: str, *values: str) -> list[tuple[str, ...]]:
        return self.rows.execute(statement, self.rows.project, self.sink, *values)
