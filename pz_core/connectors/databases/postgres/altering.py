"""Drops and retypes columns in place."""

from pz_core import sql
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.postgres.catalog import family_of
from pz_core.connectors.databases.postgres.types import duckdb_type
from pz_core.connectors.databases.tables import Alteration, Table, TableColumn, grouped
from pz_core.connectors.values.numbers import is_number

_VIEWS = """{family}
    SELECT ev_class::regclass::text FROM family
    JOIN pg_attribute ON attrelid = family.oid AND attname IN ({names})
    JOIN pg_depend ON refclassid = 'pg_class'::regclass
     AND (refobjid, refobjsubid) = (attrelid, attnum) AND classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite r ON r.oid = objid WHERE NOT is_below_view"""

# Only its dependencies name the columns within an index's expressions.
_UNIQUE_KEYS = """
    SELECT indexrelid, attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
    WHERE indisunique AND indrelid = to_regclass({table}) AND (
        attnum = ANY (indkey) OR (indrelid, attnum) IN (
            SELECT refobjid, refobjsubid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = indexrelid
        )
    )"""


def alter_columns(dialect: AnyDialect, table: Table, alteration: Alteration) -> None:
    changes = [f"DROP COLUMN {dialect.quote(column.name)}" for column in alteration.dropped]
    for column, native in alteration.retyped.items():
        name = dialect.quote(column.name)
        changes.append(f"ALTER COLUMN {name} TYPE {native} USING {_cast(name, column, native)}")
    dialect.transport.execute(f"ALTER TABLE {dialect.relation(table)} {', '.join(changes)}")


def _cast(name: str, column: TableColumn, native: str) -> str:
    """By way of text, which every type has a cast to and from, and which keeps a float's digits."""
    if is_number(duckdb_type(native) or ""):
        if column.native == "boolean":
            return f"{name}::int::{native}"
        return f"{name}::text::numeric::{native}"
    if native == "jsonb" and column.native.endswith("[]"):
        return f"to_jsonb({name})"
    return f"{name}::text::{native}"


def unique_keys(dialect: AnyDialect, table: Table) -> list[list[str]]:
    return grouped(
        dialect.transport.execute(_UNIQUE_KEYS.format(table=sql.literal(dialect.relation(table))))
    )


def views_using(dialect: AnyDialect, table: Table, alteration: Alteration) -> list[str]:
    """Postgres lets neither a drop nor a new type through."""
    columns = [*alteration.dropped, *alteration.retyped]
    if not columns:
        return []
    names = ", ".join(sql.literal(column.name) for column in columns)
    query = _VIEWS.format(family=family_of(dialect, table), names=names)
    return [name for (name,) in dialect.transport.execute(query)]
