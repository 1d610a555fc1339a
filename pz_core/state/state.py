"""One project's state. Each method is one transaction."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from pz_core.sql import Column
from pz_core.state.addresses import SinkAddresses
from pz_core.state.backend import Backend, Execute, damaged
from pz_core.state.migrations import all_tables
from pz_core.state.records import Change, Destination, Intent, Position, Positions, delivery_name
from pz_core.state.rows import (
    ADD_MARK,
    MOVE,
    POSITION,
    SLOT,
    ProjectRows,
    doubt_mark,
    parse,
    placeholders,
    time_text,
)

_KEPT_DELIVERIES = 100
_RETRIES_WITHIN = timedelta(days=30)
_POLL_SECONDS = 0.05


class State:
    def __init__(self, backend: Backend, project: str) -> None:
        self.backend = backend
        self.project = project

    def lock(self, slot: str, on_wait: Callable[[], None], sleep: Callable[[float], None]) -> None:
        """Wait until no other run holds the slot. If one does, `on_wait` is called once."""
        self._take(f"{self.project}\n{slot}", on_wait, sleep)

    def unlock(self, slot: str) -> None:
        self.backend.unlock(f"{self.project}\n{slot}")

    @contextmanager
    def entity_lock(
        self, identity: str, on_wait: Callable[[], None], sleep: Callable[[float], None]
    ) -> Iterator[None]:
        """Hold an entity against its other sinks, in every project that shares the backend."""
        name = f"\n{identity}"
        self._take(name, on_wait, sleep)
        try:
            yield
        finally:
            self.backend.unlock(name)

    def _take(self, name: str, on_wait: Callable[[], None], sleep: Callable[[float], None]) -> None:
        if not self.backend.try_lock(name):
            on_wait()
            while not self.backend.try_lock(name):
                sleep(_POLL_SECONDS)

    def confirm_locks(self) -> None:
        """Raises if they may have passed to someone else."""
        self.backend.confirm_locks()

    def close(self) -> None:
        self.backend.close()

    def positions(self) -> Positions:
        rows = self._read("SELECT sink, source, body FROM positions WHERE project = ?")
        return {
            (sink, source): parse(Position, body, self.backend.label) for sink, source, body in rows
        }

    def set_positions(
        self,
        positions: Mapping[tuple[str, str], Position | None],
        cause: str,
        *,
        by_hand: bool = False,
    ) -> None:
        """One that is set `by_hand` holds even if its destination turns out not to exist."""
        with self._rows(writes=True) as rows:
            for (sink, source), position in positions.items():
                rows.move(sink, source, position, cause)
                if by_hand:
                    SinkAddresses(rows, sink).expect_no_rows()

    def adopt_once(self, mark: str, positions: Positions) -> None:
        """Give positions to sinks that have none, unless `mark` shows that this was done."""
        with self._rows(writes=True) as rows:
            is_first_time = rows.execute(f"{ADD_MARK} RETURNING 1", self.project, mark)
            if not is_first_time:
                return
            for (sink, source), position in positions.items():
                row = (self.project, sink, source)
                if not rows.execute(f"SELECT 1 FROM history WHERE {POSITION}", *row):
                    rows.move(sink, source, position, mark)

    def add_mark(self, mark: str) -> None:
        with self._rows(writes=True) as rows:
            rows.execute(ADD_MARK, self.project, mark)

    def has_mark(self, mark: str) -> bool:
        return bool(self._read("SELECT 1 FROM marks WHERE project = ? AND name = ?", mark))

    def put_in_doubt(self, sink: str, sources: Iterable[str]) -> None:
        """Say that these positions may not match the sink's rows, until each is set again."""
        with self._rows(writes=True) as rows:
            rows.put_in_doubt(sink, sources)

    def put_destination_in_doubt(self, sink: str, place: Destination) -> None:
        """As `put_in_doubt`, for the positions at one address, whether or not they are in force."""
        with self._rows(writes=True) as rows:
            SinkAddresses(rows, sink).put_in_doubt(place)

    def is_in_doubt(self, sink: str, source: str) -> bool:
        return self.has_mark(doubt_mark(sink, source))

    def history(self) -> list[Change]:
        rows = self._read(
            "SELECT sink, source, number, body, cause, changed_at, undone FROM history "
            "WHERE project = ? ORDER BY source, sink, number"
        )
        return [
            Change(
                sink=sink,
                source=source,
                number=int(number),
                position=parse(Position, body, self.backend.label) if body else None,
                cause=cause,
                changed_at=changed_at,
                undone=int(undone) == 1,
            )
            for sink, source, number, body, cause, changed_at, undone in rows
        ]

    def roll_back(self, sink: str, source: str) -> bool:
        """Undo the last change that still stands. False if there is none at the present address."""
        row = (self.project, sink, source)
        with self._rows(writes=True) as rows:
            last = f"FROM history WHERE {POSITION} AND undone = 0 ORDER BY number DESC LIMIT 1"
            found = rows.execute(f"SELECT number, previous, cause {last}", *row)
            if not found:
                return False
            [(number, previous, cause)] = found
            if cause.startswith(MOVE):
                return False
            undo = f"UPDATE history SET undone = 1 WHERE {POSITION} AND number = ?"
            rows.execute(undo, *row, number)
            rows.put(sink, source, previous)
            return True

    def open_intent(self, slot: str) -> Intent | None:
        with self._rows(writes=False) as rows:
            return rows.intent(slot)

    def open_intents(self) -> list[Intent]:
        rows = self._read("SELECT body FROM intents WHERE project = ? ORDER BY slot")
        return [parse(Intent, body, self.backend.label) for (body,) in rows]

    def record_intent(self, intent: Intent) -> None:
        with self._rows(writes=True) as rows:
            rows.add_intent(intent)

    def resolve(self, intent: Intent, *, committed: bool) -> None:
        """Close the intent. If its write committed, move its positions and record it."""
        with self._rows(writes=True) as rows:
            rows.remove_intent(intent.slot)
            if committed:
                for source, position in intent.moves.items():
                    rows.move(intent.sink, source, position, f"run {intent.run_id}")
                self._record_delivery(rows.execute, intent)
                SinkAddresses(rows, intent.sink).note_delivery(intent)

    def record_full_write(self, intent: Intent) -> None:
        """Move the positions of a sink whose write has committed with no intent on record."""
        with self._rows(writes=True) as rows:
            for source, position in intent.moves.items():
                rows.move(intent.sink, source, position, f"run {intent.run_id}")
            SinkAddresses(rows, intent.sink).note_full_write(intent)

    def sinks_with_positions(self) -> set[str]:
        """Those that have or had one, at any address."""
        rows = self._read(
            "SELECT sink FROM positions WHERE project = ? "
            "UNION SELECT sink FROM sink_addresses WHERE project = ?",
            self.project,
        )
        return {sink for (sink,) in rows}

    def destinations(self, sink: str, unless_known: Destination) -> list[Destination]:
        """All that the sink has had. The first is the one whose positions are in force.

        Positions that have no address yet are taken to belong to `unless_known`.
        """
        with self._rows(writes=False) as rows:
            addresses = SinkAddresses(rows, sink)
            return [addresses.in_force(unless_known), *addresses.former()]

    def sinks_by_address(self) -> dict[str, set[str]]:
        """Those that have had each address, now or before."""
        sinks: dict[str, set[str]] = {}
        for address, sink in self._read(
            "SELECT address, sink FROM sink_addresses WHERE project = ?"
        ):
            sinks.setdefault(address, set()).add(sink)
        return sinks

    def former_destinations(self, sink: str) -> list[Destination]:
        with self._rows(writes=False) as rows:
            return SinkAddresses(rows, sink).former()

    def switch_destination(self, sink: str, chosen: Destination, unless_known: Destination) -> None:
        """Put its positions in force, and keep those that were with their own address."""
        with self._rows(writes=True) as rows:
            SinkAddresses(rows, sink).switch(chosen, unless_known)

    def deliveries(self, slot: str) -> set[str]:
        return {name for (name,) in self._read(f"SELECT run_id FROM deliveries WHERE {SLOT}", slot)}

    def shape(self, source: str) -> list[Column] | None:
        rows = self._read("SELECT body FROM shapes WHERE project = ? AND source = ?", source)
        try:
            return [Column(*column) for column in json.loads(rows[0][0])] if rows else None
        except (ValueError, TypeError):
            raise damaged(self.backend.label, f"the shape of {source} cannot be read") from None

    def accept_shape(self, source: str, columns: Sequence[Column]) -> None:
        with self.backend.transaction(writes=True) as execute:
            execute(
                "INSERT INTO shapes (project, source, body) VALUES (?, ?, ?) "
                "ON CONFLICT (project, source) DO UPDATE SET body = excluded.body",
                self.project,
                source,
                json.dumps(columns),
            )

    def copy_from(self, other: "State") -> None:
        """Add all that another backend holds for this project."""
        with (
            other.backend.transaction(writes=False) as read,
            self.backend.transaction(writes=True) as write,
        ):
            for table in all_tables().keys() - {"meta"}:
                for row in read(f"SELECT * FROM {table} WHERE project = ?", self.project):
                    values = placeholders(row)
                    write(f"INSERT INTO {table} VALUES {values} ON CONFLICT DO NOTHING", *row)

    def _record_delivery(self, execute: Execute, intent: Intent) -> None:
        """Record which run made it, and forget the deliveries that no retry can ask about."""
        slot = (self.project, intent.slot)
        now = datetime.now(UTC)
        execute(
            "INSERT INTO deliveries (project, slot, run_id, delivered_at) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO NOTHING",
            *slot,
            delivery_name(intent.run_id, intent.scope),
            time_text(now),
        )
        # A position keeps a retry from repeating rows. Without one, only this record does.
        kept_since = now if intent.moves else now - _RETRIES_WITHIN
        newest = f"FROM deliveries WHERE {SLOT} ORDER BY delivered_at DESC LIMIT {_KEPT_DELIVERIES}"
        execute(
            f"DELETE FROM deliveries WHERE {SLOT} AND delivered_at < ? "
            f"AND run_id NOT IN (SELECT run_id {newest})",
            *slot,
            time_text(kept_since),
            *slot,
        )

    @contextmanager
    def _rows(self, *, writes: bool) -> Iterator[ProjectRows]:
        with self.backend.transaction(writes=writes) as execute:
            yield ProjectRows(execute, self.project, self.backend.label)

    def _read(self, query: str, *values: str) -> list[tuple[str, ...]]:
        with self.backend.transaction(writes=False) as execute:
            return execute(query, self.project, *values)
