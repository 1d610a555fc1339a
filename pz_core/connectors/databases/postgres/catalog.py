"""What Postgres says of a table. Its catalog is open to a user who has no right to the rows."""

from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.postgres.types import duckdb_type
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES
from pz_core.connectors.databases.tables import ForeignKey, Table, TableColumn

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

_INSTEAD_OF_INSERT = 64 | 4
"""Bits of a trigger's type."""

_READ_BY_VIEW = """
    SELECT d.refobjid, true FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    WHERE r.ev_class = family.oid AND r.ev_type = '1'
      AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> family.oid"""
_CHILDREN = "SELECT inhrelid, family.is_below_view FROM pg_inherits WHERE inhparent = family.oid"

# Each step takes off one domain or one array. A domain over an array is left whole within an array.
_COLUMNS = """{family},
    unwrapped(attnum, type, typmod, is_array, has_default, depth) AS (
        SELECT attnum, atttypid, atttypmod, false, false, 0 FROM pg_attribute
        WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
               CASE typtype WHEN 'd' THEN typtypmod ELSE typmod END, is_array OR typtype <> 'd',
               has_default OR (typdefault IS NOT NULL AND NOT is_array), depth + 1
        FROM unwrapped JOIN pg_type ON pg_type.oid = type
        WHERE CASE typcategory WHEN 'A' THEN NOT is_array AND typstorage <> 'p'
              ELSE typtype = 'd' END
    ),
    filled AS (
        SELECT attname, bool_or(attidentity = 'a') AS is_always
        FROM family JOIN pg_attribute ON attrelid = family.oid
        WHERE atthasdef OR attidentity <> '' GROUP BY attname
    )
    SELECT DISTINCT ON (u.attnum) a.attname, format_type(u.type, u.typmod), u.is_array,
           t.typcategory, u.has_default OR filled.attname IS NOT NULL, filled.is_always IS TRUE,
           has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    FROM unwrapped u JOIN pg_type t ON t.oid = u.type
    JOIN pg_attribute a ON a.attrelid = {oid} AND a.attnum = u.attnum
    LEFT JOIN filled USING (attname)
    ORDER BY u.attnum, u.depth DESC"""

_TRAITS = """{family}
    SELECT format('%I.%I', nspname, relname),
           row_security_active(c.oid) OR (relkind = 'v' AND NOT EXISTS (
               SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & {instead} = {instead}
           )),
           EXISTS (
               SELECT FROM family JOIN pg_class part USING (oid)
               WHERE part.relhasrules OR row_security_active(part.oid)
                  OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = part.oid AND NOT tgisinternal)
           )
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {oid}"""

_KEY_COLUMNS = """ARRAY(
    SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS key(attnum, place)
    JOIN pg_attribute USING (attnum) WHERE attrelid = {oid} ORDER BY place)"""

_FOREIGN_KEYS = """{family}
    SELECT child_schema.nspname, child.relname, {child_columns},
           parent_schema.nspname, parent.relname, {parent_columns}, confdeltype, confupdtype,
           conrelid IN (SELECT oid FROM family WHERE NOT is_below_view),
           is_below_view, row_security_active(conrelid)
    FROM family JOIN pg_constraint ON contype = 'f' AND confrelid = family.oid
    JOIN pg_class child ON child.oid = conrelid
    JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
    JOIN pg_class parent ON parent.oid = confrelid
    JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
    -- A key is repeated for each partition of either table, and the first covers the rest.
    WHERE NOT EXISTS (
        SELECT FROM pg_constraint above JOIN family ON family.oid = above.confrelid
        WHERE above.oid = pg_constraint.conparentid
    ) ORDER BY 1, 2"""


class Traits(NamedTuple):
    row_type: str
    refuses_copy: bool
    """It is a view, or has row-level security."""
    may_discard_rows: bool


def _oid_of(dialect: AnyDialect, table: Table) -> str:
    return f"to_regclass({sql.literal(dialect.relation(table))})::oid"


def family_of(dialect: AnyDialect, table: Table, *, with_children: bool = True) -> str:
    """A WITH clause for `family`: the table, its partitions and heirs, and what a view reads."""
    steps = f"{_READ_BY_VIEW} UNION ALL {_CHILDREN}" if with_children else _READ_BY_VIEW
    return (
        f"WITH RECURSIVE family(oid, is_below_view) AS (SELECT {_oid_of(dialect, table)}, false "
        f"UNION SELECT below.* FROM family, LATERAL ({steps}) AS below)"
    )


def columns(dialect: AnyDialect, table: Table) -> list[TableColumn] | None:
    """The columns, each with the type under its domains, since that is what may change a value."""
    oid = _oid_of(dialect, table)
    family = family_of(dialect, table, with_children=False)
    if dialect.transport.execute(f"SELECT {oid}") == [(None,)]:
        return None
    found = []
    for row in dialect.transport.execute(_COLUMNS.format(family=family, oid=oid)):
        name, item, is_array, category, has_default, is_always, is_readable = row
        native = f"{item}[]" if is_array else item
        found.append(
            TableColumn(
                name,
                native,
                duckdb_type(native),
                has_default=has_default,
                is_readable=is_readable,
                is_updatable=not is_always,
                category=category,
            )
        )
    return found


def primary_key(dialect: AnyDialect, table: Table) -> list[str]:
    names = _KEY_COLUMNS.format(numbers="conkey", oid="conrelid")
    found = dialect.transport.execute(
        f"SELECT {names} FROM pg_constraint "
        f"WHERE contype = 'p' AND conrelid = {_oid_of(dialect, table)}"
    )
    return found[0][0] if found else []


def traits(dialect: AnyDialect, table: Table) -> Traits:
    query = _TRAITS.format(
        family=family_of(dialect, table), oid=_oid_of(dialect, table), instead=_INSTEAD_OF_INSERT
    )
    [row] = dialect.transport.execute(query)
    return Traits(*row)


def foreign_keys_to(dialect: AnyDialect, table: Table) -> list[ForeignKey]:
    query = _FOREIGN_KEYS.format(
        family=family_of(dialect, table),
        child_columns=_KEY_COLUMNS.format(numbers="conkey", oid="conrelid"),
        parent_columns=_KEY_COLUMNS.format(numbers="confkey", oid="confrelid"),
    )
    return [_foreign_key(*row) for row in dialect.transport.execute(query)]


def _foreign_key(
    child_schema: str,
    child: str,
    child_columns: list[str],
    parent_schema: str,
    parent: str,
    parent_columns: list[str],
    on_delete: str,
    on_update: str,
    is_own: bool,
    is_below_view: bool,
    hides_rows: bool,
) -> ForeignKey:
    """From a row of `_FOREIGN_KEYS`."""
    return ForeignKey(
        child=Table(child_schema, child),
        child_columns=child_columns,
        parent=Table(parent_schema, parent),
        parent_columns=parent_columns,
        on_delete=_ACTIONS[on_delete],
        on_update=_ACTIONS[on_update],
        is_own=is_own,
        is_below_view=is_below_view,
        hides_rows=hides_rows,
    )


def change_counters(dialect: AnyDialect, table: Table) -> list[list[int]] | None:
    """Those of the table or of each partition. None for a small table, and on a standby."""
    oid = _oid_of(dialect, table)
    parts = dialect.transport.execute(
        "SELECT pg_relation_size(relid), pg_relation_filenode(relid), n_tup_ins, n_tup_upd, "
        "n_tup_del FROM pg_stat_all_tables WHERE NOT pg_is_in_recovery() AND "
        f"(relid = {oid} OR relid IN (SELECT relid FROM pg_partition_tree({oid}))) ORDER BY relid"
    )
    is_large = sum(size for size, *_ in parts) > SMALL_TABLE_BYTES
    return [counters for _, *counters in parts] if is_large else None
