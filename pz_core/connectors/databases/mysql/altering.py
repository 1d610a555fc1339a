"""Drops and retypes columns so that no value is lost before the write's commit.

MySQL commits each definition at once. So a column is dropped afterwards, and is retyped beforehand
only if that keeps all its values.
"""

from collections.abc import Sequence
from functools import partial

import pymysql

from pz_core.connectors.api import digest
from pz_core.connectors.databases.definitions import column_definition, mentions, unique_constraints
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.mysql import catalog, new_tables
from pz_core.connectors.databases.tables import Alteration, Table, TableColumn
from pz_core.connectors.values.reshape import cannot_retype
from pz_core.errors import Code

_TRIAL_COPY = Table(None, "_pz_trial_copy")


def alter_columns(dialect: AnyDialect, table: Table, alteration: Alteration) -> None:
    alter = f"ALTER TABLE {dialect.relation(table)}"
    create_table = _create_table(dialect, table)
    changes = []
    for column, native in alteration.retyped.items():
        name = dialect.quote(column.name)
        _, rest = column_definition(create_table, column.name)
        rest = rest.replace(f"CHECK (json_valid({name}))", "")  # This is MariaDB's type JSON.
        changes.append(f"MODIFY {name} {native} {rest}")
    for column in alteration.dropped:
        if not column.is_nullable:  # The rows have no value for it.
            native, _ = column_definition(create_table, column.name)
            changes.append(f"MODIFY {dialect.quote(column.name)} {native} NULL")
    if changes:
        dialect.transport.execute(f"{alter} {', '.join(changes)}")
    if alteration.dropped:
        drops = [f"DROP COLUMN {dialect.quote(column.name)}" for column in alteration.dropped]
        # Before a successor takes the table's name.
        drop = partial(_drop_columns, dialect, f"{alter} {', '.join(drops)}")
        dialect.transport.after_commit.insert(0, drop)


def unique_keys(dialect: AnyDialect, table: Table) -> list[list[str]]:
    """From its definition, which unlike the catalog names the columns within an expression."""
    names = [column.name for column in dialect.describe(table) or ()]
    keys = unique_constraints(_create_table(dialect, table))
    return [[name for name in names if mentions(key, name)] for key in keys]


def _create_table(dialect: AnyDialect, table: Table) -> str:
    [(_, text, *_)] = dialect.transport.execute(f"SHOW CREATE TABLE {dialect.relation(table)}")
    return str(text)


def _drop_columns(dialect: AnyDialect, statement: str) -> None:
    try:
        dialect.transport.execute(statement)
    except pymysql.MySQLError as error:
        message = (
            f"the rows are written, but a column could not be dropped after all: {error.args[-1]}"
        )
        dialect.transport.context.warn(Code.SCHEMA_CHANGED, message, "drop it yourself")


def trial_copy(dialect: AnyDialect, table: Table, columns: Sequence[TableColumn]) -> Table:
    listed = dialect.column_list(columns)
    new_tables.create_temporary(dialect, _TRIAL_COPY.name, table, columns, keys=())
    dialect.transport.execute(
        f"INSERT INTO {_TRIAL_COPY.name} ({listed}) SELECT {listed} FROM {dialect.relation(table)}"
    )
    return _TRIAL_COPY


def empty_successor(dialect: AnyDialect, table: Table) -> Table:
    """Grants and views go by the table's name, so they hold for its successor."""
    if dialect.foreign_keys_to(table) or catalog.has_triggers_or_references(dialect, table):
        reason = "some do not fit the new type, and a new table would lack its triggers and keys"
        raise cannot_retype(reason, str(table))
    successor = Table(table.schema, f"_pz_new_{digest(table.name)}")
    retired = dialect.relation(Table(table.schema, f"_pz_old_{digest(table.name)}"))
    old, new = dialect.relation(table), dialect.relation(successor)
    dialect.transport.execute(f"DROP TABLE IF EXISTS {new}, {retired}")  # From a killed write.
    dialect.transport.execute(f"CREATE TABLE {new} LIKE {old}")
    dialect.transport.after_commit += [
        partial(dialect.transport.execute, f"RENAME TABLE {old} TO {retired}, {new} TO {old}"),
        partial(dialect.transport.execute, f"DROP TABLE {retired}"),
    ]
    return successor


def views_using(dialect: AnyDialect, table: Table, alteration: Alteration) -> list[str]:
    """The server stores a definition with each name in quotes, and with a `*` spelt out."""
    of_table = f".{dialect.quote(table.name)}".lower()
    columns = [f".{dialect.quote(column.name)}".lower() for column in alteration.dropped]
    if not columns:
        return []
    views = dialect.transport.execute(
        "SELECT table_name, lower(view_definition) FROM information_schema.views "
        "WHERE table_schema NOT IN ('sys', 'mysql')"
    )
    schema = table.schema or dialect.transport.execute("SELECT DATABASE()")[0][0]
    in_full = dialect.quote(schema).lower() + of_table
    return [name for name, text in views if in_full in text and any(c in text for c in columns)]
