"""What SQLite says of a table."""

import re
from itertools import groupby
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.sqlite.types import duckdb_type
from pz_core.connectors.databases.tables import ForeignKey, Table, TableColumn

_HIDDEN_IN_VIRTUAL_TABLE = 1
# A key that names no columns refers to the primary key.
_FOREIGN_KEYS = """
    SELECT m.name, k.id, k.on_delete, k.on_update, k."from",
           coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))
    FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k
    WHERE m.type = 'table' AND k."table" = {parent} COLLATE NOCASE ORDER BY 1, 2, k.seq"""


class Traits(NamedTuple):
    is_view: bool
    has_trigger: bool
    ignores_conflicts: bool
    """It has an ON CONFLICT IGNORE clause."""
    replaces_on_conflict: bool


class _KeyColumn(NamedTuple):
    """A row of `_FOREIGN_KEYS`."""

    child: str
    key_number: int
    on_delete: str
    on_update: str
    child_column: str
    parent_column: str | None


def name_of(table: Table) -> str:
    """The table's name in SQLite, which has no schemas, so that a dot is part of the name."""
    return str(table).removeprefix("main.")


def columns(transport: SqliteSession, table: Table) -> list[TableColumn] | None:
    rows = transport.execute(f"PRAGMA table_xinfo({sql.identifier(name_of(table))})")
    key_types = [native.upper() for _, _, native, _, _, in_key, _ in rows if in_key]
    found = []
    for _, name, native, _, default, in_key, hidden in rows:
        if hidden == _HIDDEN_IN_VIRTUAL_TABLE:
            continue
        is_generated = hidden != 0
        is_row_id = bool(in_key) and key_types == ["INTEGER"]
        has_default = default is not None or is_generated or is_row_id
        found.append(TableColumn(name, native, duckdb_type(native), has_default=has_default))
    return found or None


def traits(transport: SqliteSession, table: Table) -> Traits:
    name = sql.literal(name_of(table))
    query = f"SELECT type, sql FROM sqlite_master WHERE tbl_name = {name} COLLATE NOCASE"
    definitions: dict[str, str] = dict(transport.execute(query))

    def settles_conflicts_by(action: str) -> bool:
        clause = rf"(?i)\bON\s+CONFLICT\s+{action}\b"
        return re.search(clause, definitions.get("table", "")) is not None

    return Traits(
        is_view="view" in definitions,
        has_trigger="trigger" in definitions,
        ignores_conflicts=settles_conflicts_by("IGNORE"),
        replaces_on_conflict=settles_conflicts_by("REPLACE"),
    )


def foreign_keys_to(transport: SqliteSession, table: Table, *, is_view: bool) -> list[ForeignKey]:
    parents = [name_of(table)]
    if is_view:
        parents = transport.tables_read_by(f"SELECT * FROM {sql.identifier(name_of(table))}")
    found = []
    for parent in parents:
        rows = transport.execute(_FOREIGN_KEYS.format(parent=sql.literal(parent)))
        key_columns = [_KeyColumn(*row) for row in rows]
        for _, group in groupby(key_columns, lambda each: (each.child, each.key_number)):
            parts = list(group)
            first = parts[0]
            found.append(
                ForeignKey(
                    child=Table(None, first.child),
                    child_columns=[part.child_column for part in parts],
                    parent=Table(None, parent),
                    parent_columns=[part.parent_column or "rowid" for part in parts],
                    on_delete=first.on_delete,
                    on_update=first.on_update,
                    is_own=first.child.lower() == parent.lower() and not is_view,
                    is_below_view=is_view,
                )
            )
    return found
