"""What Postgres says of a table. Its catalog is open to a user who has no right to the rows."""

from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.databases.destination import Reference
from pz_core.connectors.databases.postgres.types import duckdb_type
from pz_core.connectors.databases.session import Session, Table, TableColumn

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
    SELECT attname::text FROM unnest({0}) WITH ORDINALITY AS key(attnum, place)
    JOIN pg_attribute USING (attnum) WHERE attrelid = {1} ORDER BY place)"""

_REFERENCES = """{family}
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

_UNIDENTIFIED = """{family}
    SELECT c.oid::regclass::text FROM family JOIN pg_class c USING (oid)
    WHERE NOT is_below_view AND relkind = 'r' AND relreplident = 'd'
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
      AND EXISTS (
          SELECT FROM pg_publication p, pg_get_publication_tables(p.pubname::text) AS published
          WHERE p.pub{event} AND (published.relid = c.oid
              OR published.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))
      )"""


class Traits(NamedTuple):
    row_type: str
    refuses_copy: bool
    """It is a view, or has row-level security."""
    may_discard_rows: bool


def oid_of(session: Session, table: Table) -> str:
    return f"to_regclass({sql.literal(session.relation(table))})::oid"


def family_of(session: Session, table: Table, *, with_children: bool = True) -> str:
    """A WITH clause for `family`: the table, its partitions and heirs, and what a view reads."""
    steps = f"{_READ_BY_VIEW} UNION ALL {_CHILDREN}" if with_children else _READ_BY_VIEW
    return (
        f"WITH RECURSIVE family(oid, is_below_view) AS (SELECT {oid_of(session, table)}, false "
        f"UNION SELECT below.* FROM family, LATERAL ({steps}) AS below)"
    )


def columns(session: Session, table: Table) -> list[TableColumn] | None:
    """Each has the type that lies under its domains, since that is what rounds or cuts a value."""
    oid, family = oid_of(session, table), family_of(session, table, with_children=False)
    if session.execute(f"SELECT {oid}") == [(None,)]:
        return None
    found = []
    for row in session.execute(_COLUMNS.format(family=family, oid=oid)):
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


def traits(session: Session, table: Table) -> Traits:
    family, oid = family_of(session, table), oid_of(session, table)
    [row] = session.execute(_TRAITS.format(family=family, oid=oid, instead=_INSTEAD_OF_INSERT))
    return Traits(*row)


def references(session: Session, table: Table) -> list[Reference]:
    query = _REFERENCES.format(
        family=family_of(session, table),
        child_columns=_KEY_COLUMNS.format("conkey", "conrelid"),
        parent_columns=_KEY_COLUMNS.format("confkey", "confrelid"),
    )
    return [
        Reference(
            child=Table(row[0], row[1]),
            child_columns=row[2],
            parent=Table(row[3], row[4]),
            parent_columns=row[5],
            on_delete=_ACTIONS[row[6]],
            on_update=_ACTIONS[row[7]],
            is_own=row[8],
            is_below_view=row[9],
            hides_rows=row[10],
        )
        for row in session.execute(query)
    ]


def lacking_replica_identity(session: Session, table: Table, event: str) -> list[str]:
    """The parts of the table that publish each `event`, delete or update, and have no key."""
    query = _UNIDENTIFIED.format(family=family_of(session, table), event=event)
    return [name for (name,) in session.execute(query)]
