"""What MySQL says of a table. It shows a user only the tables on which that user has a right."""

import re
from itertools import groupby
from typing import Any

import pymysql

from pz_core.connectors.databases.destination import Reference
from pz_core.connectors.databases.mysql import driver, types
from pz_core.connectors.databases.session import Session, Table, TableColumn
from pz_core.errors import Code, ConnectorError

ROW_NUMBER = "_pz_row"
"""The primary key of a table that has none of its own, where the server requires one."""
NOT_GRANTED = (1044, 1142, 1143, 1227, 1345, 1356)

_AS_SHOWN = """column_name, column_type, collation_name, is_nullable, column_key,
    NULLIF(column_default, 'NULL'), extra, privileges, column_comment"""
_NAME = r"`((?:[^`]|``)+)`"
_WIDE_GRANT = re.compile(r"GRANT (?P<rights>[A-Z_, ]+) ON (?:\*|`(?P<schemas>.+?)`)\.\* TO ")
_ON_COLUMNS = {"ALL PRIVILEGES", "SELECT", "INSERT", "UPDATE", "REFERENCES"}
# MariaDB shows a reader the columns of a foreign key, but not its actions.
_REFERENCES = """
    SELECT k.table_schema, k.table_name, k.constraint_name, r.delete_rule, r.update_rule,
           k.column_name, k.referenced_column_name
    FROM information_schema.key_column_usage k
    LEFT JOIN information_schema.referential_constraints r
      ON r.constraint_schema = k.table_schema AND r.table_name = k.table_name
     AND r.constraint_name = k.constraint_name
    WHERE k.referenced_table_schema = {schema} AND k.referenced_table_name = {name}
    ORDER BY 1, 2, 3, k.ordinal_position"""


def entry(session: Session, table: Table, listing: str = "tables") -> str:
    """What follows FROM in a query for the table's rows in a table of information_schema."""
    schema = session.constant(table.schema) if table.schema else "DATABASE()"
    name = session.constant(table.name)
    return f"information_schema.{listing} WHERE table_schema = {schema} AND table_name = {name}"


def columns(session: Session, table: Table) -> list[TableColumn]:
    """Unlike SELECT *, this has the invisible ones, and needs no right to read."""
    relation = session.relation(table)
    rows = session.execute_if_allowed(f"SHOW FULL COLUMNS FROM {relation}")
    if rows is None:  # It is denied to a user who may insert into a whole database, and not read.
        session.execute(f"SHOW CREATE TABLE {relation}")  # Raises if it is missing or forbidden.
        listing = entry(session, table, "columns")
        rows = session.execute(f"SELECT {_AS_SHOWN} FROM {listing} ORDER BY ordinal_position")
    return [types.defined_column(row) for row in rows if not _is_row_number(row)]


def _is_row_number(shown: tuple[Any, ...]) -> bool:
    name, *_, extra, _, _ = shown
    return bool(name == ROW_NUMBER and "INVISIBLE" in extra)


def base_tables(session: Session, table: Table) -> list[Table] | None:
    """The table itself, or those that a view reads. None if the user may not see a definition."""
    views = session.execute(f"SELECT view_definition FROM {entry(session, table, 'views')}")
    if not views:
        found = session.execute(f"SELECT table_schema, table_name FROM {entry(session, table)}")
        return [Table(*row) for row in found]
    [(definition,)] = views
    if not definition:
        return None
    tables: list[Table] = []
    # The server stores a definition with each table's name in full and in quotes.
    for names in dict.fromkeys(re.findall(rf"{_NAME}\.{_NAME}", definition)):
        read = Table(*(name.replace("``", "`") for name in names))
        is_itself = read.name == table.name and table.schema in (None, read.schema)
        below = [] if is_itself else base_tables(session, read)
        if below is None:
            return None
        tables += below
    return tables


def require_transactions(session: Session, table: Table) -> None:
    below = base_tables(session, table) or []
    if len(below) == 1:  # Of a view of several tables, it is not known which one is written.
        [table] = below
    lacking = "SELECT engine FROM information_schema.engines WHERE transactions <> 'YES'"
    query = f"SELECT engine FROM {entry(session, table)} AND engine IN ({lacking})"
    if found := session.execute(query):
        message = f"{table} is a {found[0][0]} table, in which a failed write cannot be undone"
        raise ConnectorError(Code.REFUSED, message, f"run ALTER TABLE {table} ENGINE = InnoDB")


def references(session: Session, table: Table) -> list[Reference]:
    is_view = bool(session.execute(f"SELECT 1 FROM {entry(session, table, 'views')}"))
    found = []
    for parent in base_tables(session, table) or ():
        schema, name = session.constant(parent.schema or ""), session.constant(parent.name)
        rows = session.execute(_REFERENCES.format(schema=schema, name=name))
        for key, parts in groupby(rows, lambda row: row[:5]):
            child, pairs = Table(key[0], key[1]), [row[5:] for row in parts]
            found.append(
                Reference(
                    child=child,
                    child_columns=[own for own, _ in pairs],
                    parent=parent,
                    parent_columns=[referenced for _, referenced in pairs],
                    on_delete=key[3],
                    on_update=key[4],
                    is_own=child == parent and not is_view,
                    is_below_view=is_view,
                )
            )
    return found


def shows_every_reference(session: Session, table: Table) -> bool:
    """Whether `references` has all those from tables of the same database."""
    tables = base_tables(session, table)
    if not tables:
        return False
    return all(_sees_database(session, each) or _has_no_index(session, each) for each in tables)


def _sees_database(session: Session, table: Table) -> bool:
    """Only a user with a right to all of a database is told that it lacks a table."""
    if not _may_use_columns(session, table.schema or ""):
        return False
    missing = session.relation(table._replace(name="_pz_no_such_table"))
    try:
        return session.execute_if_allowed(f"SHOW CREATE TABLE {missing}") is not None
    except pymysql.Error as error:
        if driver.number_of(error) != driver.NO_SUCH_TABLE:
            raise
        return True


def _may_use_columns(session: Session, schema: str) -> bool:
    """A right such as CREATE shows a database's tables, and in MySQL not their keys."""
    for (grant,) in session.execute("SHOW GRANTS"):
        found = _WIDE_GRANT.match(grant)
        if found and not _ON_COLUMNS.isdisjoint(found["rights"].split(", ")):
            pattern = (found["schemas"] or "%").replace("``", "`")
            like = f"SELECT {session.constant(schema)} LIKE {session.constant(pattern)}"
            if session.execute(f"{like} ESCAPE 0x5C") == [(1,)]:
                return True
    return False


def _has_no_index(session: Session, table: Table) -> bool:
    """A foreign key needs one on the columns that it refers to."""
    return session.execute_if_allowed(f"SHOW INDEX FROM {session.relation(table)}") == []
