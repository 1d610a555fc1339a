"""Drops and retypes columns by making the table anew, since SQLite cannot alter a type."""

from pz_core import sql
from pz_core.connectors.databases.definitions import altered_definition, is_about_dropped, mentions
from pz_core.connectors.databases.dialect import Dialect
from pz_core.connectors.databases.foreign_keys import HARMLESS_ACTIONS
from pz_core.connectors.databases.sqlite.catalog import name_of
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.tables import TRIAL, Alteration, Table, grouped
from pz_core.errors import Code, ConnectorError


def alter_columns(dialect: Dialect[SqliteSession], table: Table, alteration: Alteration) -> None:
    transport, relation = dialect.transport, dialect.relation(table)
    for key in dialect.foreign_keys_to(table):
        if key.on_delete not in HARMLESS_ACTIONS:
            message = f"SQLite would have to make {table} anew, which changes rows of {key.child}"
            hint = "change its columns yourself, with foreign_keys off"
            raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)

    name = sql.literal(name_of(table))
    parts = transport.execute(
        "SELECT type, sql FROM sqlite_master "
        f"WHERE tbl_name = {name} COLLATE NOCASE AND sql IS NOT NULL ORDER BY rowid"
    )
    create_table = next((text for kind, text in parts if kind == "table"), None)
    if create_table is None:
        message = f"{table} is a view, whose columns cannot be changed"
        raise ConnectorError(Code.SCHEMA_CHANGED, message, "change the view yourself")
    definition = altered_definition(create_table, alteration)
    listed = ", ".join(map(sql.identifier, definition.stored_columns))
    indexes = [
        text for kind, text in parts if kind == "index" and not is_about_dropped(text, alteration)
    ]
    counter = []
    if "AUTOINCREMENT" in definition.body.upper():  # It must not give out a deleted id again.
        counted = f"FROM sqlite_sequence WHERE name = {name} COLLATE NOCASE"
        for own, last in transport.execute(f"SELECT name, seq {counted}"):
            counter.append(f"INSERT INTO sqlite_sequence VALUES ({sql.literal(own)}, {last})")
    for statement in (
        "PRAGMA defer_foreign_keys = ON",
        f"CREATE TEMPORARY TABLE {TRIAL} AS SELECT {listed} FROM {relation}",
        f"DROP TABLE {relation}",
        f"CREATE TABLE {relation} {definition.body}",
        *counter,
        f"INSERT INTO {relation} ({listed}) SELECT * FROM {TRIAL}",
        f"DROP TABLE {TRIAL}",
        *indexes,
        *(text for kind, text in parts if kind == "trigger"),
    ):
        transport.execute(statement)


def unique_keys(dialect: Dialect[SqliteSession], table: Table) -> list[list[str]]:
    indexes = f'(SELECT name FROM pragma_index_list({sql.literal(name_of(table))}) WHERE "unique")'
    plain = dialect.transport.execute(
        f"SELECT i.name, c.name FROM {indexes} AS i, pragma_index_info(i.name) AS c "
        "WHERE c.name NOTNULL"
    )
    # Only an index's own text names the columns within an expression.
    texts = dialect.transport.execute(
        f"SELECT sql FROM sqlite_master WHERE type = 'index' AND sql NOTNULL AND name IN {indexes}"
    )
    names = [column.name for column in dialect.describe(table) or ()]
    return grouped(plain) + [[name for name in names if mentions(text, name)] for (text,) in texts]


def working_views(transport: SqliteSession) -> set[str]:
    views = transport.execute("SELECT name FROM sqlite_master WHERE type = 'view'")
    return {
        name
        for (name,) in views
        if transport.can_run(f"SELECT * FROM {sql.identifier(name)} LIMIT 0")
    }


def views_quoting(transport: SqliteSession, table: Table, alteration: Alteration) -> list[str]:
    """They would not fail, since SQLite takes the quoted name of no column for a text."""
    quoted = [sql.identifier(column.name).lower() for column in alteration.dropped]
    return [
        name
        for name, text in transport.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'view'"
        )
        if name_of(table).lower() in text.lower() and any(each in text.lower() for each in quoted)
    ]
