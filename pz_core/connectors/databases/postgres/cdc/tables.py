"""What the catalog says of a captured table, and of each of its partitions."""

from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import digest
from pz_core.connectors.databases.postgres.catalog import family_of
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.connectors.databases.tables import Table
from pz_core.frozen import Frozen

_PARTS = """{family}
    SELECT c.oid, relnamespace::regnamespace::text || '.' || quote_ident(relname),
           relkind::text, relispartition, relpersistence = 'p',
           relreplident::text, relfilenode, row_security_active(c.oid),
           ARRAY(
               SELECT attname::text
               FROM pg_index, unnest(indkey) WITH ORDINALITY AS k(attnum, place)
               JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
               WHERE indrelid = c.oid AND indimmediate AND indisvalid AND place <= indnkeyatts
                 AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
               ORDER BY place
           )
    FROM family JOIN pg_class c USING (oid) WHERE NOT is_below_view
    ORDER BY c.oid <> to_regclass({name}), c.oid"""

# A row's xmin changes also if it is changed and changed back, which hides what came in between.
_ALTERATIONS = """
    SELECT xmin::text FROM pg_attribute WHERE attrelid IN ({oids}) AND attnum > 0
    UNION ALL
    SELECT xmin::text FROM pg_inherits WHERE inhrelid IN ({oids})
    UNION ALL
    SELECT xmin::text FROM pg_index WHERE indrelid IN ({oids}) AND (indisprimary OR indisreplident)
    ORDER BY 1"""
_PUBLISHING = """
    SELECT p.oid::text || ' ' || p.xmin FROM pg_publication p WHERE pubname = {publication}
    UNION ALL
    SELECT r.oid::text FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
    WHERE pubname = {publication} AND prrelid IN ({oids})"""
_PUBLISHED_SCHEMAS = """
    SELECT n.oid::text FROM pg_publication p JOIN pg_publication_namespace n ON pnpubid = p.oid
    WHERE pubname = {publication}
    UNION ALL
    SELECT d.xmin::text FROM pg_depend d, pg_publication p
    WHERE pubname = {publication} AND NOT puballtables AND classid = 'pg_class'::regclass
      AND objid IN ({oids}) AND refclassid = 'pg_namespace'::regclass"""


class Part(NamedTuple):
    oid: int
    name: str
    """As SQL spells it."""
    kind: str
    is_partition: bool
    is_logged: bool
    identity: str
    file: int
    """It changes with a TRUNCATE, and with a rewrite of which the log says nothing."""
    has_policy: bool
    key: list[str]
    """The columns of its replica identity's index, or else of its primary key."""

    @property
    def is_partitioned(self) -> bool:
        return self.kind == "p"


class Captured(Frozen):
    table: Table
    parts: list[Part]
    """The table itself comes first."""

    @property
    def root(self) -> Part:
        return self.parts[0]

    @property
    def leaves(self) -> list[Part]:
        return [part for part in self.parts if not part.is_partitioned]


def captured_table(dialect: PostgresDialect, table: Table) -> Captured | None:
    name = sql.literal(dialect.relation(table))
    found = dialect.transport.execute(_PARTS.format(family=family_of(dialect, table), name=name))
    return Captured(table, [Part(*row) for row in found]) if found else None


def shape_of(dialect: PostgresDialect, table: Table, publication: str) -> str:
    """A digest of all that can change the table's rows with no message in the log."""
    captured = captured_table(dialect, table)
    if captured is None:
        return ""
    # A partition may be published through a table above it.
    above = f"SELECT relid::oid FROM pg_partition_ancestors({captured.root.oid})"
    oids = [part.oid for part in captured.parts]
    oids += [oid for (oid,) in dialect.transport.execute(above)]
    names = {"publication": sql.literal(publication), "oids": ", ".join(map(str, oids))}
    publishing = dialect.transport.execute(_PUBLISHING.format(**names))
    if dialect.server_version() >= 15:
        publishing += dialect.transport.execute(_PUBLISHED_SCHEMAS.format(**names))
    parts = [(part.oid, part.file) for part in captured.parts]
    alterations = dialect.transport.execute(_ALTERATIONS.format(**names))
    return digest([dialect.definition(table), parts, alterations, sorted(publishing)])
