"""What MySQL says of a table. It shows a user only the tables on which that user has a right."""

import re
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.mysql import driver, types
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES
from pz_core.connectors.databases.tables import ForeignKey, Table, TableColumn
from pz_core.connectors.databases.transport import Rows
from pz_core.errors import Code, ConnectorError

ROW_NUMBER = "_pz_row"
"""The primary key of a table that has none of its own, where the server requires one."""

# What SHOW FULL COLUMNS gives, from information_schema.
_AS_SHOWN = """column_name, column_type, collation_name, is_nullable, column_key,
    NULLIF(column_default, 'NULL'), extra, privileges, column_comment"""
_NAME = r"`((?:[^`]|``)+)`"
_WIDE_GRANT = re.compile(r"GRANT (?P<rights>[A-Z_, ]+) ON (?:\*|`(?P<schemas>.+?)`)\.\* TO ")
_RIGHTS_TO_COLUMNS = {"ALL PRIVILEGES", "SELECT", "INSERT", "UPDATE", "REFERENCES"}
# MariaDB shows a reader the columns of a foreign key, but not its actions.
_FOREIGN_KEYS = """
    SELECT k.table_schema, k.table_name, k.constraint_name, r.delete_rule, r.update_rule,
           k.column_name, k.referenced_column_name
    FROM information_schema.key_column_usage k
    LEFT JOIN information_schema.referential_constraints r
      ON r.constraint_schema = k.table_schema AND r.table_name = k.table_name
     AND r.constraint_name = k.constraint_name
    WHERE k.referenced_table_schema = {schema} AND k.referenced_table_name = {name}
    ORDER BY 1, 2, 3, k.ordinal_position"""


class _KeyColumn(NamedTuple):
    """A row of `_FOREIGN_KEYS`."""

    schema: str
    table: str
    key_name: str
    on_delete: str | None
    on_update: str | None
    child_column: str
    parent_column: str


def _look_up(dialect: AnyDialect, table: Table, fields: str, listing: str, also: str = "") -> Rows:
    """These fields of the table's rows in one listing of information_schema."""
    schema = dialect.constant(table.schema) if table.schema else "DATABASE()"
    return dialect.transport.execute(
        f"SELECT {fields} FROM information_schema.{listing} "
        f"WHERE table_schema = {schema} AND table_name = {dialect.constant(table.name)} {also}"
    )


def columns(dialect: AnyDialect, table: Table) -> list[TableColumn] | None:
    """The table's columns, with the invisible ones. This needs no right to read them."""
    with driver.ignoring(driver.NO_SUCH_TABLE, driver.NO_SUCH_DATABASE):
        shown = [types.ShownColumn(*row) for row in _show_columns(dialect, table)]
        return [types.column_of_table(column) for column in shown if not _is_row_number(column)]
    return None


def _show_columns(dialect: AnyDialect, table: Table) -> Rows:
    relation = dialect.relation(table)
    rows = dialect.transport.execute_if_allowed(f"SHOW FULL COLUMNS FROM {relation}")
    if rows is not None:
        return rows
    # That is denied to a user who may insert into a whole database, and not read.
    dialect.transport.execute(f"SHOW CREATE TABLE {relation}")  # Raises if missing or forbidden.
    return _look_up(dialect, table, _AS_SHOWN, "columns", "ORDER BY ordinal_position")


def _is_row_number(column: types.ShownColumn) -> bool:
    return column.name == ROW_NUMBER and "INVISIBLE" in column.extra


def primary_key(dialect: AnyDialect, table: Table) -> list[str]:
    is_primary = "AND constraint_name = 'PRIMARY' ORDER BY ordinal_position"
    return [
        name for (name,) in _look_up(dialect, table, "column_name", "key_column_usage", is_primary)
    ]


def change_times(dialect: AnyDialect, table: Table) -> list[datetime | None] | None:
    """When the table was last updated, and when it was created. None unless it is large."""
    # MySQL 8 would answer from a cache that is up to a day old. MariaDB skips the comment.
    dialect.transport.execute("SET sql_notes = 1 /*!80003 , information_schema_stats_expiry = 0 */")
    for size, *times in _look_up(dialect, table, "data_length, update_time, create_time", "tables"):
        if size and size > SMALL_TABLE_BYTES:
            return times
    return None


def expressions(dialect: AnyDialect, table: Table) -> list[object]:
    """Those of its generated columns or, for a view, of it and of all that it reads."""
    found: list[object] = []
    for (definition,) in _look_up(dialect, table, "view_definition", "views"):
        if not definition:
            dialect.transport.context.warn(
                Code.MIRROR,
                f"this user may not see how the view {table} is defined, so pz misses any change",
                "grant it SHOW VIEW, or run with --full-refresh after such a change",
            )
        found.append(definition)
        for read in _read_by(table, definition or ""):
            found += expressions(dialect, read)
    generated = "AND generation_expression <> '' ORDER BY 1"
    return found + _look_up(dialect, table, "generation_expression", "columns", generated)


def _read_by(view: Table, definition: str) -> list[Table]:
    """The server stores a definition with each table's name in full and in quotes."""
    found = dict.fromkeys(re.findall(rf"{_NAME}\.{_NAME}", definition))
    named = [Table(*(name.replace("``", "`") for name in names)) for names in found]
    return [
        table
        for table in named
        if not (table.name == view.name and view.schema in (None, table.schema))
    ]


def _base_tables(dialect: AnyDialect, table: Table) -> list[Table] | None:
    """The table itself, or those that a view reads. None if the user may not see a definition."""
    views = _look_up(dialect, table, "view_definition", "views")
    if not views:
        found = _look_up(dialect, table, "table_schema, table_name", "tables")
        return [Table(*row) for row in found]
    [(definition,)] = views
    if not definition:
        return None
    tables: list[Table] = []
    for read in _read_by(table, definition):
        below = _base_tables(dialect, read)
        if below is None:
            return None
        tables += below
    return tables


def require_transactions(dialect: AnyDialect, table: Table) -> None:
    """Raise if the table's storage engine cannot roll back."""
    below = _base_tables(dialect, table) or []
    if len(below) == 1:  # Of a view of several tables, it is not known which one is written.
        [table] = below
    lacking = "SELECT engine FROM information_schema.engines WHERE transactions <> 'YES'"
    found = _look_up(dialect, table, "engine", "tables", f"AND engine IN ({lacking})")
    if found:
        (engine,) = found[0]
        message = f"{table} is a {engine} table, in which a failed write cannot be undone"
        raise ConnectorError(Code.REFUSED, message, f"run ALTER TABLE {table} ENGINE = InnoDB")


def foreign_keys_to(dialect: AnyDialect, table: Table) -> list[ForeignKey]:
    is_view = bool(_look_up(dialect, table, "1", "views"))
    found = []
    for parent in _base_tables(dialect, table) or []:
        query = _FOREIGN_KEYS.format(
            schema=dialect.constant(parent.schema or ""), name=dialect.constant(parent.name)
        )
        key_columns = [_KeyColumn(*row) for row in dialect.transport.execute(query)]
        for _, group in groupby(key_columns, lambda each: (each.schema, each.table, each.key_name)):
            parts = list(group)
            first = parts[0]
            child = Table(first.schema, first.table)
            found.append(
                ForeignKey(
                    child=child,
                    child_columns=[part.child_column for part in parts],
                    parent=parent,
                    parent_columns=[part.parent_column for part in parts],
                    on_delete=first.on_delete,
                    on_update=first.on_update,
                    is_own=child == parent and not is_view,
                    is_below_view=is_view,
                )
            )
    return found


def has_triggers_or_references(dialect: AnyDialect, table: Table) -> bool:
    """Whether it has any of what CREATE TABLE ... LIKE leaves out."""
    schema = dialect.constant(table.schema) if table.schema else "DATABASE()"
    triggers = dialect.transport.execute(
        f"SELECT 1 FROM information_schema.triggers WHERE event_object_schema = {schema} "
        f"AND event_object_table = {dialect.constant(table.name)}"
    )
    is_foreign = "AND referenced_table_name IS NOT NULL"
    return bool(triggers or _look_up(dialect, table, "1", "key_column_usage", is_foreign))


def shows_every_foreign_key(dialect: AnyDialect, table: Table) -> bool:
    """Whether `foreign_keys_to` finds all those from tables of the same database."""
    tables = _base_tables(dialect, table)
    if not tables:
        return False
    return all(_sees_database(dialect, each) or _has_no_index(dialect, each) for each in tables)


def _sees_database(dialect: AnyDialect, table: Table) -> bool:
    """Whether the user has a right to every table of the table's database."""
    if not _may_use_columns(dialect, table.schema or ""):
        return False
    # Only such a user is told that a table is missing. Any other is denied.
    missing = dialect.relation(Table(table.schema, "_pz_no_such_table"))
    with driver.ignoring(driver.NO_SUCH_TABLE):
        return dialect.transport.execute_if_allowed(f"SHOW CREATE TABLE {missing}") is not None
    return True


def _may_use_columns(dialect: AnyDialect, schema: str) -> bool:
    """Whether a grant on the whole database covers columns.

    A right such as CREATE shows a database's tables, and in MySQL not their keys.
    """
    for (grant,) in dialect.transport.execute("SHOW GRANTS"):
        found = _WIDE_GRANT.match(grant)
        if found and not _RIGHTS_TO_COLUMNS.isdisjoint(found["rights"].split(", ")):
            pattern = (found["schemas"] or "%").replace("``", "`")
            like = f"SELECT {dialect.constant(schema)} LIKE {dialect.constant(pattern)}"
            if dialect.transport.execute(f"{like} ESCAPE 0x5C") == [(1,)]:
                return True
    return False


def _has_no_index(dialect: AnyDialect, table: Table) -> bool:
    """Whether the table is known to have no index, without which no key can refer to it."""
    return dialect.transport.execute_if_allowed(f"SHOW INDEX FROM {dialect.relation(table)}") == []
