"""What the state needs of the place that it is kept in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from pz_core.errors import Code, Problem, PzError

VERSION = 1

# Plain enough for SQLite and Postgres alike. Positions and intents are JSON.
TABLES = {
    "meta": "key TEXT PRIMARY KEY, value TEXT NOT NULL",
    "positions": "project TEXT, sink TEXT, source TEXT, body TEXT NOT NULL, "
    "PRIMARY KEY (project, sink, source)",
    "history": "project TEXT, sink TEXT, source TEXT, number BIGINT, previous TEXT, body TEXT, "
    "cause TEXT, changed_at TEXT, undone INTEGER, PRIMARY KEY (project, sink, source, number)",
    "intents": "project TEXT, slot TEXT, body TEXT NOT NULL, PRIMARY KEY (project, slot)",
    "deliveries": "project TEXT, slot TEXT, run_id TEXT, delivered_at TEXT, "
    "PRIMARY KEY (project, slot, run_id)",
    "shapes": "project TEXT, source TEXT, body TEXT NOT NULL, PRIMARY KEY (project, source)",
    "marks": "project TEXT, name TEXT, PRIMARY KEY (project, name)",
}

Execute = Callable[..., list[tuple[Any, ...]]]
"""Takes a statement with `?` marks, and a value for each."""


class Backend(Protocol):
    label: str

    def transaction(self, *, writes: bool) -> AbstractContextManager[Execute]:
        """Durable once the block ends. Reading creates nothing."""

    def try_lock(self, name: str) -> bool:
        """The lock is held until `unlock`, `close`, or the death of the process."""

    def unlock(self, name: str) -> None: ...

    def confirm_locks(self) -> None:
        """Raises if the locks may have passed to someone else."""

    def close(self) -> None: ...


def create_tables(execute: Execute) -> None:
    for name, columns in TABLES.items():
        execute(f"CREATE TABLE {name} ({columns})")
    execute("INSERT INTO meta VALUES ('version', ?)", str(VERSION))


def require_version(execute: Execute, label: str) -> None:
    found = [value for (value,) in execute("SELECT value FROM meta WHERE key = 'version'")]
    if not found or not found[0].isdigit():
        raise damaged(label, "it has no version")
    if int(found[0]) > VERSION:
        message = f"the state in {label} has version {found[0]}, and this pz knows {VERSION}"
        raise PzError(Problem(code=Code.BAD_STATE, message=message, hint="upgrade pz-dagster"))


def damaged(label: str, reason: str) -> PzError:
    hint = (
        "restore it from a backup. Or move it away and put each position back with "
        "`pz state set`; a sink with no position loads its whole source again"
    )
    message = f"the state in {label} is damaged: {reason}"
    return PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))
