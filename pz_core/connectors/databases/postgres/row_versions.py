"""Tells which rows of a table have changed by `xmin`, the transaction that wrote each."""

from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.postgres.catalog import family_of
from pz_core.connectors.databases.tables import Marker, RowSums, Table, where

# One transaction may fill two tables, of which one then takes the other's place.
ROW_VERSION = Marker("((tableoid::bigint << 32) | xmin::text::bigint)", "bigint", "BIGINT")

# A type's labels and fields can be changed with no row rewritten.
_DEFINITION = """{family},
    columns AS (
        SELECT attrelid, attnum, attname, atttypid, atttypmod, attgenerated
        FROM family JOIN pg_attribute ON attrelid = family.oid
        WHERE attnum > 0 AND NOT attisdropped
    ),
    types(oid) AS (
        SELECT atttypid FROM columns
        UNION
        SELECT part FROM types JOIN pg_type t USING (oid), LATERAL (
            VALUES (typelem), (typbasetype)
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
            UNION ALL SELECT rngsubtype FROM pg_range r
            WHERE t.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)
        ) AS parts(part)
    )
    SELECT c::text FROM columns c
    UNION ALL
    SELECT (e.oid, e.xmin, enumlabel)::text FROM types JOIN pg_enum e ON enumtypid = types.oid
    UNION ALL
    SELECT (attrelid, attnum, attisdropped)::text
    FROM types JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid
    UNION ALL
    SELECT (adnum, pg_get_expr(adbin, adrelid))::text
    FROM columns JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attgenerated <> ''
    UNION ALL
    SELECT md5(ev_action::text) FROM family JOIN pg_rewrite ON ev_class = family.oid
    ORDER BY 1"""

# While it is detached, a partition can lose a column, and get it back with another default.
_DROPPED_COLUMNS = """{family}
    SELECT attrelid, attnum FROM family JOIN pg_attribute ON attrelid = family.oid
    WHERE attisdropped ORDER BY 1, 2"""

# A server that was set up anew, or recovered to an earlier time, gives out the same ids again.
_SERVER = "SELECT system_identifier, timeline_id FROM pg_control_system(), pg_control_checkpoint()"

_STORES_ITS_ROWS = """{family}
    SELECT bool_and(relkind IN ('r', 'p', 'm')), bool_or(row_security_active(oid))
    FROM family JOIN pg_class USING (oid) WHERE NOT is_below_view"""


def definition(dialect: AnyDialect, table: Table) -> object:
    """All that can change a table's values, and leave each row's version as it was."""
    family = family_of(dialect, table, with_children=False)
    columns = dialect.transport.execute(_DEFINITION.format(family=family))
    dropped = dialect.transport.execute(_DROPPED_COLUMNS.format(family=family_of(dialect, table)))
    return [dialect.transport.execute_if_allowed(_SERVER), columns, dropped]


def has_row_versions(dialect: AnyDialect, table: Table) -> bool:
    """A view and a foreign table have none."""
    stores_rows, _ = _traits(dialect, table)
    return stores_rows


def sums(dialect: AnyDialect, table: Table, condition: str | None) -> RowSums | None:
    """None if the user may not read `xmin`, or if a policy could show other rows the next time."""
    stores_rows, has_policy = _traits(dialect, table)
    if has_policy or not stores_rows:
        return None
    found = dialect.transport.execute_if_allowed(
        "SELECT count(*), coalesce(sum(hashtextextended(xmin::text, tableoid::bigint)), 0) "
        f"FROM {dialect.relation(table)}{where(condition)}"
    )
    return RowSums(*map(int, found[0])) if found else None


def _traits(dialect: AnyDialect, table: Table) -> tuple[bool, bool]:
    query = _STORES_ITS_ROWS.format(family=family_of(dialect, table))
    [(stores_rows, has_policy)] = dialect.transport.execute(query)
    return stores_rows, has_policy
