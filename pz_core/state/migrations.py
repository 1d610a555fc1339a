"""The state's tables, as the steps that build them. A state's version is how many it has had.

A new state takes every step, and an older one takes the rest when it is first opened, in one
transaction. To change the format, add a step at the end; a released step never changes. A step
only adds, so that a run of the release before, if it is still going, can finish.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field

from pz_core.errors import Code, Problem, PzError
from pz_core.frozen import Frozen
from pz_core.state.backend import Execute, damaged


class Migration(Frozen, kw_only=True):
    """Its SQL must be plain enough for SQLite and Postgres alike."""

    new_tables: Mapping[str, str] = field(default_factory=dict)
    """The column definitions of each, by name."""
    statements: Sequence[str] = ()
    """These run once the tables are made."""


MIGRATIONS = [
    Migration(
        # A `body` or a `previous` is JSON.
        new_tables={
            "meta": "key TEXT PRIMARY KEY, value TEXT NOT NULL",
            "positions": "project TEXT, sink TEXT, source TEXT, body TEXT NOT NULL, "
            "PRIMARY KEY (project, sink, source)",
            "history": "project TEXT, sink TEXT, source TEXT, number BIGINT, previous TEXT, "
            "body TEXT, cause TEXT, changed_at TEXT, undone INTEGER, "
            "PRIMARY KEY (project, sink, source, number)",
            "intents": "project TEXT, slot TEXT, body TEXT NOT NULL, PRIMARY KEY (project, slot)",
            "deliveries": "project TEXT, slot TEXT, run_id TEXT, delivered_at TEXT, "
            "PRIMARY KEY (project, slot, run_id)",
            "shapes": "project TEXT, source TEXT, body TEXT NOT NULL, "
            "PRIMARY KEY (project, source)",
            "marks": "project TEXT, name TEXT, PRIMARY KEY (project, name)",
        }
    ),
    Migration(
        # The positions of a state that had no addresses belong to the first that is met.
        new_tables={
            "sink_addresses": "project TEXT, sink TEXT, address TEXT, in_force INTEGER, "
            "body TEXT NOT NULL, PRIMARY KEY (project, sink, address)"
        }
    ),
]


def current_version() -> int:
    return len(MIGRATIONS)


def tables_after(version: int) -> dict[str, str]:
    """Those that a state of this version has yet to get, each as it is first created."""
    pending = MIGRATIONS[version:]
    return {name: columns for step in pending for name, columns in step.new_tables.items()}


def all_tables() -> dict[str, str]:
    return tables_after(0)


def stored_version(execute: Execute, label: str) -> int:
    """Raises if the state has none, or is newer than this code."""
    found = [value for (value,) in execute("SELECT value FROM meta WHERE key = 'version'")]
    if not found or not found[0].isdigit() or int(found[0]) == 0:
        raise damaged(label, "it has no version")
    if int(found[0]) > current_version():
        message = (
            f"the state in {label} has version {found[0]}, and this pz knows {current_version()}"
        )
        raise PzError(Problem(code=Code.BAD_STATE, message=message, hint="upgrade pz-dagster"))
    return int(found[0])


def migrate(execute: Execute, version: int) -> None:
    """Take a state from `version` to the current one. With 0, this creates it.

    The caller has a transaction that keeps out anyone else who would do the same.
    """
    if version == current_version():
        return
    for step in MIGRATIONS[version:]:
        for name, columns in step.new_tables.items():
            execute(f"CREATE TABLE {name} ({columns})")
        for statement in step.statements:
            execute(statement)
    execute(
        "INSERT INTO meta VALUES ('version', ?) "
        "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        str(current_version()),
    )
