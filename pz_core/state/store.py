"""One project's state. Each method is one transaction."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pz_core.sql import Column
from pz_core.state.backend import Backend, Execute, damaged
from pz_core.state.records import Change, Intent, Position, delivery_name

M = TypeVar("M", bound=BaseModel)
Positions = dict[tuple[str, str], Position]
"""By sink and source."""

KEPT_CHANGES = 1000
_KEPT_DELIVERIES = 100
_RETRIES_WITHIN = timedelta(days=30)
_POLL_SECONDS = 0.05
_ROW = "project = ? AND sink = ? AND source = ?"
_SLOT = "project = ? AND slot = ?"


class State:
    def __init__(self, backend: Backend, project: str) -> None:
        self.backend = backend
        self.project = project

    def lock(self, slot: str, on_wait: Callable[[], None], sleep: Callable[[float], None]) -> None:
        self._take(f"{self.project}\n{slot}", on_wait, sleep)

    def unlock(self, slot: str) -> None:
        self.backend.unlock(f"{self.project}\n{slot}")

    @contextmanager
    def writing(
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

    def close(self) -> None:
        self.backend.close()

    def positions(self) -> Positions:
        rows = self._read("SELECT sink, source, body FROM positions WHERE project = ?")
        return {(sink, source): self._parse(Position, body) for sink, source, body in rows}

    def set_positions(
        self, positions: Mapping[tuple[str, str], Position | None], cause: str
    ) -> None:
        with self.backend.transaction(writes=True) as execute:
            for (sink, source), position in positions.items():
                self._move(execute, sink, source, position, cause)

    def adopt_once(self, mark: str, positions: Positions) -> None:
        """Give positions to sinks that have none, unless `mark` shows that this was done."""
        with self.backend.transaction(writes=True) as execute:
            if execute(
                "INSERT INTO marks VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1",
                self.project,
                mark,
            ):
                for (sink, source), position in positions.items():
                    if not execute(
                        f"SELECT 1 FROM history WHERE {_ROW}", self.project, sink, source
                    ):
                        self._move(execute, sink, source, position, mark)

    def has_mark(self, mark: str) -> bool:
        return bool(self._read("SELECT 1 FROM marks WHERE project = ? AND name = ?", mark))

    def put_in_doubt(self, sink: str, sources: Iterable[str]) -> None:
        """Say that these positions may not match the sink's rows, until each is set again."""
        with self.backend.transaction(writes=True) as execute:
            for source in sources:
                mark = _doubt_mark(sink, source)
                execute(
                    "INSERT INTO marks VALUES (?, ?) ON CONFLICT DO NOTHING", self.project, mark
                )

    def is_in_doubt(self, sink: str, source: str) -> bool:
        return self.has_mark(_doubt_mark(sink, source))

    def history(self) -> list[Change]:
        rows = self._read(
            "SELECT sink, source, number, body, cause, changed_at, undone FROM history "
            "WHERE project = ? ORDER BY source, sink, number"
        )
        return [
            Change(
                sink,
                source,
                int(number),
                self._parse(Position, body) if body else None,
                cause,
                at,
                bool(int(undone)),
            )
            for sink, source, number, body, cause, at, undone in rows
        ]

    def roll_back(self, sink: str, source: str) -> bool:
        """Undo the last change that still stands. False if there is none."""
        row = (self.project, sink, source)
        with self.backend.transaction(writes=True) as execute:
            last = f"FROM history WHERE {_ROW} AND undone = 0 ORDER BY number DESC LIMIT 1"
            for number, previous in execute(f"SELECT number, previous {last}", *row):
                execute(f"UPDATE history SET undone = 1 WHERE {_ROW} AND number = ?", *row, number)
                self._put(execute, row, previous)
                return True
        return False

    def open_intent(self, slot: str) -> Intent | None:
        rows = self._read(f"SELECT body FROM intents WHERE {_SLOT}", slot)
        return self._parse(Intent, rows[0][0]) if rows else None

    def open_intents(self) -> list[Intent]:
        rows = self._read("SELECT body FROM intents WHERE project = ? ORDER BY slot")
        return [self._parse(Intent, body) for (body,) in rows]

    def record_intent(self, intent: Intent) -> None:
        with self.backend.transaction(writes=True) as execute:
            body = intent.model_dump_json()
            execute("INSERT INTO intents VALUES (?, ?, ?)", self.project, intent.slot, body)

    def resolve(self, intent: Intent, *, committed: bool) -> None:
        slot = (self.project, intent.slot)
        with self.backend.transaction(writes=True) as execute:
            execute(f"DELETE FROM intents WHERE {_SLOT}", *slot)
            if not committed:
                return
            for source, position in intent.moves.items():
                self._move(execute, intent.sink, source, position, f"run {intent.run_id}")
            name, now = delivery_name(intent.run_id, intent.scope), datetime.now(UTC)
            execute(
                "INSERT INTO deliveries VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(*slot, name, _text(now)),
            )
            # A position keeps a retry from repeating rows. Without one, only this record does.
            kept_since = now if intent.moves else now - _RETRIES_WITHIN
            newest = (
                f"FROM deliveries WHERE {_SLOT} ORDER BY delivered_at DESC LIMIT {_KEPT_DELIVERIES}"
            )
            execute(
                f"DELETE FROM deliveries WHERE {_SLOT} AND delivered_at < ? "
                f"AND run_id NOT IN (SELECT run_id {newest})",
                *(*slot, _text(kept_since), *slot),
            )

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
                "INSERT INTO shapes VALUES (?, ?, ?) "
                "ON CONFLICT (project, source) DO UPDATE SET body = excluded.body",
                *(self.project, source, json.dumps(columns)),
            )

    def _move(
        self, execute: Execute, sink: str, source: str, position: Position | None, cause: str
    ) -> None:
        row, body = (self.project, sink, source), position.model_dump_json() if position else None
        execute(
            "DELETE FROM marks WHERE project = ? AND name = ?",
            self.project,
            _doubt_mark(sink, source),
        )
        [(previous,)] = execute(f"SELECT max(body) FROM positions WHERE {_ROW}", *row)
        if previous == body:
            return
        self._put(execute, row, body)
        [(last,)] = execute(f"SELECT coalesce(max(number), 0) FROM history WHERE {_ROW}", *row)
        change = (last + 1, previous, body, cause, _text(datetime.now(UTC)))
        execute("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)", *row, *change)
        execute(f"DELETE FROM history WHERE {_ROW} AND number <= ?", *row, last + 1 - KEPT_CHANGES)

    def _put(self, execute: Execute, row: tuple[str, str, str], body: str | None) -> None:
        execute(f"DELETE FROM positions WHERE {_ROW}", *row)
        if body is not None:
            execute("INSERT INTO positions VALUES (?, ?, ?, ?)", *row, body)

    def _read(self, query: str, *values: str) -> list[tuple[str, ...]]:
        with self.backend.transaction(writes=False) as execute:
            return execute(query, self.project, *values)

    def _parse(self, model: type[M], body: str) -> M:
        try:
            return model.model_validate_json(body)
        except ValidationError:
            what = model.__name__.lower()
            raise damaged(self.backend.label, f"a stored {what} cannot be read") from None


def _doubt_mark(sink: str, source: str) -> str:
    return f"in doubt\n{sink}\n{source}"


def _text(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")
