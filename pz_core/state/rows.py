"""The statements that several of the state's transactions share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pz_core.frozen import Frozen
from pz_core.state.backend import Execute, damaged
from pz_core.state.records import Intent, Position

M = TypeVar("M", bound=BaseModel)

KEPT_CHANGES = 1000
MOVE = "move to "
"""How the cause begins of a change that gave a sink the position of another address."""
POSITION = "project = ? AND sink = ? AND source = ?"
SLOT = "project = ? AND slot = ?"
ADD_MARK = "INSERT INTO marks (project, name) VALUES (?, ?) ON CONFLICT DO NOTHING"


class ProjectRows(Frozen):
    """One project's rows, within one transaction."""

    execute: Execute
    project: str
    label: str
    """The backend's, for errors."""

    def insert(self, table: str, **values: object) -> None:
        """By name, so that a migration can add a column."""
        row = {"project": self.project, **values}
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES {placeholders(row)}"
        self.execute(statement, *row.values())

    def move(
        self, sink: str, source: str, position: Position | None, cause: str, *, always: bool = False
    ) -> None:
        """Set a position, end any doubt about it, and record it if it differs, or `always`."""
        execute, row = self.execute, (self.project, sink, source)
        body = position.model_dump_json() if position else None
        mark = doubt_mark(sink, source)
        execute("DELETE FROM marks WHERE project = ? AND name = ?", self.project, mark)
        [(previous,)] = execute(f"SELECT max(body) FROM positions WHERE {POSITION}", *row)
        if previous == body and not always:
            return
        self.put(sink, source, body)
        [(last,)] = execute(f"SELECT coalesce(max(number), 0) FROM history WHERE {POSITION}", *row)
        self.insert(
            "history",
            sink=sink,
            source=source,
            number=last + 1,
            previous=previous,
            body=body,
            cause=cause,
            changed_at=time_text(datetime.now(UTC)),
            undone=0,
        )
        forgotten = last + 1 - KEPT_CHANGES
        execute(f"DELETE FROM history WHERE {POSITION} AND number <= ?", *row, forgotten)

    def put(self, sink: str, source: str, body: str | None) -> None:
        self.execute(f"DELETE FROM positions WHERE {POSITION}", self.project, sink, source)
        if body is not None:
            self.insert("positions", sink=sink, source=source, body=body)

    def put_in_doubt(self, sink: str, sources: Iterable[str]) -> None:
        for source in sources:
            self.execute(ADD_MARK, self.project, doubt_mark(sink, source))

    def intent(self, slot: str) -> Intent | None:
        rows = self.execute(f"SELECT body FROM intents WHERE {SLOT}", self.project, slot)
        return parse(Intent, rows[0][0], self.label) if rows else None

    def add_intent(self, intent: Intent) -> None:
        self.insert("intents", slot=intent.slot, body=intent.model_dump_json())

    def remove_intent(self, slot: str) -> None:
        self.execute(f"DELETE FROM intents WHERE {SLOT}", self.project, slot)


def parse(model: type[M], body: str, label: str) -> M:
    try:
        return model.model_validate_json(body)
    except ValidationError:
        raise damaged(label, f"a stored {model.__name__.lower()} cannot be read") from None


def placeholders(values: Iterable[object]) -> str:
    return f"({', '.join('?' for _ in values)})"


def doubt_mark(sink: str, source: str) -> str:
    return f"in doubt\n{sink}\n{source}"


def time_text(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")
