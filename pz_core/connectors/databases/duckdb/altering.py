"""Drops and retypes columns by making the table anew, since any index forbids an ALTER."""

import duckdb

from pz_core import sql
from pz_core.connectors.databases.definitions import altered_definition, is_about_dropped, mentions
from pz_core.connectors.databases.dialect import Dialect
from pz_core.connectors.databases.duckdb.transport import DuckDbTransport
from pz_core.connectors.databases.tables import TRIAL, Alteration, Table
from pz_core.connectors.values.candidates import conversion


def alter_columns(dialect: Dialect[DuckDbTransport], table: Table, alteration: Alteration) -> None:
    transport, relation = dialect.transport, dialect.relation(table)
    is_own = transport.is_about(table)
    found = transport.execute(f"SELECT sql, comment FROM duckdb_tables() WHERE {is_own}")
    if not found:
        raise duckdb.InvalidInputException(f"{table} is a view, whose columns cannot be changed")
    [(create_table, comment)] = found
    definition = altered_definition(create_table, alteration)
    comments = transport.execute(
        f"SELECT column_name, comment FROM duckdb_columns() WHERE {is_own} AND comment NOTNULL"
    )
    indexes = transport.execute(f"SELECT sql FROM duckdb_indexes() WHERE {is_own}")

    values = {name: sql.identifier(name) for name in definition.stored_columns}
    for column, type_ in alteration.retyped.items():
        converter = conversion(column.native, type_, nearest=False)
        values[column.name] = converter.value_of(values[column.name])
    listed = ", ".join(map(sql.identifier, values))
    transport.execute(f"CREATE TEMP TABLE {TRIAL} AS FROM {relation}")
    with transport.inside_file():  # The definitions name sequences and types as the file does.
        transport.execute(f"DROP TABLE {relation}")
        transport.execute(f"CREATE TABLE {relation} {definition.body}")
        transport.execute(
            f"INSERT INTO {relation} ({listed}) SELECT {', '.join(values.values())} FROM {TRIAL}"
        )
        for (create_index,) in indexes:
            if not is_about_dropped(create_index, alteration):
                transport.execute(create_index)
    transport.execute(f"DROP TABLE {TRIAL}")

    transport.execute(f"COMMENT ON TABLE {relation} IS {sql.literal(comment)}")
    for name, text in comments:
        if name in values:
            column_name = f"{relation}.{sql.identifier(name)}"
            transport.execute(f"COMMENT ON COLUMN {column_name} IS {sql.literal(text)}")


def unique_keys(dialect: Dialect[DuckDbTransport], table: Table) -> list[list[str]]:
    transport = dialect.transport
    is_own = transport.is_about(table)
    constraints = transport.execute(
        f"SELECT constraint_column_names FROM duckdb_constraints() WHERE {is_own} "
        "AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
    )
    indexes = transport.execute(f"SELECT sql FROM duckdb_indexes() WHERE {is_own} AND is_unique")
    columns = dialect.describe(table) or []
    indexed = [[c.name for c in columns if mentions(text, c.name)] for (text,) in indexes]
    return [names for (names,) in constraints] + indexed


def working_views(transport: DuckDbTransport) -> set[str]:
    working = set()
    for schema, name in transport.execute(
        "SELECT schema_name, view_name FROM duckdb_views() "
        f"WHERE database_name = '{transport.catalog}' AND NOT internal"
    ):
        view = f"{transport.catalog}.{sql.identifier(schema)}.{sql.identifier(name)}"
        # Unlike a query that fails, this leaves the transaction as it is.
        plan = f"json_serialize_plan({sql.literal(f'FROM {view}')})"
        if transport.execute(f"SELECT {plan} ->> 'error'") == [("false",)]:
            working.add(name)
    return working
