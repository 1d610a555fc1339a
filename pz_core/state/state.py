"""One project's state. Each method is one transaction."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pz_core.sql import Column
from pz_core.state.backend import Backend, Execute, damaged
from pz_core.state.migrations import all_tables
from pz_core.state.records import Change, Destination, Intent, Position, Positions, delivery_name

M = TypeVar("M", bound=BaseModel)

KEPT_CHANGES = 1000
_KEPT_DELIVERIES = 100
_RETRIES_WITHIN = timedelta(days=30)
_POLL_SECONDS = 0.05
_ROW = "project = ? AND sink = ? AND source = ?"
_SLOT = "project = ? AND slot = ?"
_SINK = "project = ? AND sink = ?"
_KEPT_ELSEWHERE = {"positions", "in_doubt", "intent"}
_ADD_MARK = "INSERT INTO marks (project, name) VALUES (?, ?) ON CONFLICT DO NOTHING"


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
        return {(sink, source): self._parse(Position, body) for sink, source, body in rows}

    def set_positions(
        self,
        positions: Mapping[tuple[str, str], Position | None],
        cause: str,
        *,
        by_hand: bool = False,
    ) -> None:
        """One that is set `by_hand` holds even if its destination turns out not to exist."""
        with self.backend.transaction(writes=True) as execute:
            for (sink, source), position in positions.items():
                self._move(execute, sink, source, position, cause)
                if by_hand and (stored := self._stored_destinations(execute, sink)):
                    present = stored[0].model_copy(update={"expects_rows": False})
                    self._put_destination(execute, sink, present, in_force=True)

    def adopt_once(self, mark: str, positions: Positions) -> None:
        """Give positions to sinks that have none, unless `mark` shows that this was done."""
        with self.backend.transaction(writes=True) as execute:
            is_first_time = execute(f"{_ADD_MARK} RETURNING 1", self.project, mark)
            if not is_first_time:
                return
            for (sink, source), position in positions.items():
                if not execute(f"SELECT 1 FROM history WHERE {_ROW}", self.project, sink, source):
                    self._move(execute, sink, source, position, mark)

    def has_mark(self, mark: str) -> bool:
        return bool(self._read("SELECT 1 FROM marks WHERE project = ? AND name = ?", mark))

    def put_in_doubt(self, sink: str, sources: Iterable[str]) -> None:
        """Say that these positions may not match the sink's rows, until each is set again."""
        with self.backend.transaction(writes=True) as execute:
            for source in sources:
                execute(_ADD_MARK, self.project, _doubt_mark(sink, source))

    def is_in_doubt(self, sink: str, source: str) -> bool:
        return self.has_mark(_doubt_mark(sink, source))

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
                position=self._parse(Position, body) if body else None,
                cause=cause,
                changed_at=changed_at,
                undone=int(undone) == 1,
            )
            for sink, source, number, body, cause, changed_at, undone in rows
        ]

    def roll_back(self, sink: str, source: str) -> bool:
        """Undo the last change that still stands. False if there is none."""
        row = (self.project, sink, source)
        with self.backend.transaction(writes=True) as execute:
            last = f"FROM history WHERE {_ROW} AND undone = 0 ORDER BY number DESC LIMIT 1"
            found = execute(f"SELECT number, previous {last}", *row)
            if not found:
                return False
            [(number, previous)] = found
            execute(f"UPDATE history SET undone = 1 WHERE {_ROW} AND number = ?", *row, number)
            self._put(execute, row, previous)
            return True

    def open_intent(self, slot: str) -> Intent | None:
        rows = self._read(f"SELECT body FROM intents WHERE {_SLOT}", slot)
        return self._parse(Intent, rows[0][0]) if rows else None

    def open_intents(self) -> list[Intent]:
        rows = self._read("SELECT body FROM intents WHERE project = ? ORDER BY slot")
        return [self._parse(Intent, body) for (body,) in rows]

    def record_intent(self, intent: Intent) -> None:
        with self.backend.transaction(writes=True) as execute:
            body = intent.model_dump_json()
            _insert(execute, "intents", project=self.project, slot=intent.slot, body=body)

    def resolve(self, intent: Intent, *, committed: bool) -> None:
        """Close the intent. If its write committed, move its positions and record it."""
        with self.backend.transaction(writes=True) as execute:
            execute(f"DELETE FROM intents WHERE {_SLOT}", self.project, intent.slot)
            if committed:
                for source, position in intent.moves.items():
                    self._move(execute, intent.sink, source, position, f"run {intent.run_id}")
                self._record_delivery(execute, intent)
                if present := self._stored_destinations(execute, intent.sink):
                    delivered = present[0].after(intent, datetime.now(UTC))
                    self._put_destination(execute, intent.sink, delivered, in_force=True)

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
        with self.backend.transaction(writes=False) as execute:
            stored = self._stored_destinations(execute, sink)
            return [self._in_force(execute, sink, stored, unless_known), *stored[1:]]

    def former_destinations(self, sink: str) -> list[Destination]:
        with self.backend.transaction(writes=False) as execute:
            return self._stored_destinations(execute, sink)[1:]

    def switch_destination(self, sink: str, chosen: Destination, unless_known: Destination) -> None:
        """Put its positions in force, and keep those that were with their own address."""
        with self.backend.transaction(writes=True) as execute:
            stored = self._stored_destinations(execute, sink)
            former = self._in_force(execute, sink, stored, unless_known)
            if stored and chosen == former:
                return
            self._put_destination(execute, sink, former, in_force=False)
            self._put_destination(execute, sink, chosen, in_force=True)
            for source in sorted({*former.positions, *former.in_doubt, *chosen.positions}):
                position = chosen.positions.get(source)
                self._move(execute, sink, source, position, f"move to {chosen.shown}")
            for source in chosen.in_doubt:
                execute(_ADD_MARK, self.project, _doubt_mark(sink, source))
            execute(f"DELETE FROM intents WHERE {_SLOT}", self.project, sink)
            if chosen.intent:
                body = chosen.intent.model_dump_json()
                _insert(execute, "intents", project=self.project, slot=sink, body=body)

    def deliveries(self, slot: str) -> set[str]:
        return {
            name for (name,) in self._read(f"SELECT run_id FROM deliveries WHERE {_SLOT}", slot)
        }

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
                    write(f"INSERT INTO {table} VALUES {_marks(row)} ON CONFLICT DO NOTHING", *row)

    def _stored_destinations(self, execute: Execute, sink: str) -> list[Destination]:
        query = f"SELECT body FROM sink_addresses WHERE {_SINK} ORDER BY in_force DESC, address"
        return [self._parse(Destination, body) for (body,) in execute(query, self.project, sink)]

    def _in_force(
        self, execute: Execute, sink: str, stored: Sequence[Destination], unless_known: Destination
    ) -> Destination:
        """The sink's present destination, with what the other tables hold of it."""
        row = (self.project, sink)
        positions = execute(f"SELECT source, body FROM positions WHERE {_SINK}", *row)
        intents = execute(f"SELECT body FROM intents WHERE {_SLOT}", *row)
        marks = execute("SELECT name FROM marks WHERE project = ? ORDER BY name", self.project)
        doubt = _doubt_mark(sink, source="")
        held: dict[str, object] = {
            "positions": {source: self._parse(Position, body) for source, body in positions},
            "in_doubt": tuple(m.removeprefix(doubt) for (m,) in marks if m.startswith(doubt)),
            "intent": self._parse(Intent, intents[0][0]) if intents else None,
        }
        if stored:
            return stored[0].model_copy(update=held)
        last_change = f"FROM history WHERE {_SINK} AND undone = 0 ORDER BY changed_at DESC LIMIT 1"
        causes = execute(f"SELECT cause {last_change}", *row)
        held["expects_rows"] = bool(positions) and any(c.startswith("run ") for (c,) in causes)
        return unless_known.model_copy(update=held)

    def _put_destination(
        self, execute: Execute, sink: str, destination: Destination, *, in_force: bool
    ) -> None:
        address = destination.address
        execute(
            f"DELETE FROM sink_addresses WHERE {_SINK} AND address = ?", self.project, sink, address
        )
        _insert(
            execute,
            "sink_addresses",
            project=self.project,
            sink=sink,
            address=address,
            in_force=int(in_force),
            body=destination.model_dump_json(exclude=_KEPT_ELSEWHERE if in_force else None),
        )

    def _record_delivery(self, execute: Execute, intent: Intent) -> None:
        """Record which run made it, and forget the deliveries that no retry can ask about."""
        slot = (self.project, intent.slot)
        now = datetime.now(UTC)
        execute(
            "INSERT INTO deliveries (project, slot, run_id, delivered_at) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO NOTHING",
            *slot,
            delivery_name(intent.run_id, intent.scope),
            _text(now),
        )
        # A position keeps a retry from repeating rows. Without one, only this record does.
        kept_since = now if intent.moves else now - _RETRIES_WITHIN
        newest = (
            f"FROM deliveries WHERE {_SLOT} ORDER BY delivered_at DESC LIMIT {_KEPT_DELIVERIES}"
        )
        execute(
            f"DELETE FROM deliveries WHERE {_SLOT} AND delivered_at < ? "
            f"AND run_id NOT IN (SELECT run_id {newest})",
            *slot,
            _text(kept_since),
            *slot,
        )

    def _move(
        self, execute: Execute, sink: str, source: str, position: Position | None, cause: str
    ) -> None:
        """Set a position, end any doubt about it, and add the change to its history."""
        row = (self.project, sink, source)
        body = position.model_dump_json() if position else None
        mark = _doubt_mark(sink, source)
        execute("DELETE FROM marks WHERE project = ? AND name = ?", self.project, mark)
        [(previous,)] = execute(f"SELECT max(body) FROM positions WHERE {_ROW}", *row)
        if previous == body:
            return
        self._put(execute, row, body)
        [(last,)] = execute(f"SELECT coalesce(max(number), 0) FROM history WHERE {_ROW}", *row)
        _insert(
            execute,
            "history",
            project=self.project,
            sink=sink,
            source=source,
            number=last + 1,
            previous=previous,
            body=body,
            cause=cause,
            changed_at=_text(datetime.now(UTC)),
            undone=0,
        )
        execute(f"DELETE FROM history WHERE {_ROW} AND number <= ?", *row, last + 1 - KEPT_CHANGES)

    def _put(self, execute: Execute, row: tuple[str, str, str], body: str | None) -> None:
        execute(f"DELETE FROM positions WHERE {_ROW}", *row)
        if body is not None:
            project, sink, source = row
            _insert(execute, "positions", project=project, sink=sink, source=source, body=body)

    def _read(self, query: str, *values: str) -> list[tuple[str, ...]]:
        with self.backend.transaction(writes=False) as execute:
            return execute(query, self.project, *values)

    def _parse(self, model: type[M], body: str) -> M:
        try:
            return model.model_validate_json(body)
        except ValidationError:
            what = model.__name__.lower()
            raise damaged(self.backend.label, f"a stored {what} cannot be read") from None


def _insert(execute: Execute, table: str, **values: object) -> None:
    """By name, so that a migration can add a column."""
    execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES {_marks(values)}", *values.values())


def _marks(values: Iterable[object]) -> str:
    return f"({', '.join('?' for _ in values)})"


def _doubt_mark(sink: str, source: str) -> str:
    return f"in doubt\n{sink}\n{source}"


def _text(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")
