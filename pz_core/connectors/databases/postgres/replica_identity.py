"""Postgres updates and deletes in a published table only if that has a replica identity."""

from typing import Literal

from pz_core.connectors.databases.dialect import Dialect
from pz_core.connectors.databases.postgres import catalog
from pz_core.connectors.databases.postgres.session import PostgresSession
from pz_core.connectors.databases.tables import Table
from pz_core.errors import Code, ConnectorError

_UNDEFINED_FUNCTION = "42883"
_UNIDENTIFIED = """{family}
    SELECT c.oid::regclass::text FROM family JOIN pg_class c USING (oid)
    WHERE NOT is_below_view AND relkind = 'r' AND relreplident = 'd'
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
      AND EXISTS (
          SELECT FROM pg_publication p, pg_get_publication_tables(p.pubname::text) AS published
          WHERE p.pub{event} AND (published.relid = c.oid
              OR published.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))
      )"""


def ensure_replica_identity(
    dialect: Dialect[PostgresSession],
    table: Table,
    traits: catalog.Traits,
    event: Literal["update", "delete"],
) -> None:
    """Have each part of the table that publishes `event` and has no key identify rows in full."""
    transport = dialect.transport
    query = _UNIDENTIFIED.format(family=catalog.family_of(dialect, table), event=event)
    for (part,) in transport.execute(query):
        alter = f"ALTER TABLE {part} REPLICA IDENTITY FULL"
        is_comparable = _has_comparable_rows(transport, traits.row_type)
        if not is_comparable or transport.execute_if_allowed(alter) is None:
            message = f"{part} is in a publication and has no key, so Postgres allows no {event}"
            hint = f"have its owner add a primary key, or run {alter}"
            raise ConnectorError(Code.REFUSED, message, hint)
        transport.context.notify(f"set REPLICA IDENTITY FULL on {part}, which is in a publication")


def _has_comparable_rows(transport: PostgresSession, row_type: str) -> bool:
    """Whether a subscriber could find a row by all its columns. It stops at one such as json."""
    query = f"SELECT DISTINCT * FROM (SELECT (NULL::{row_type}).* LIMIT 0) AS t"
    return transport.execute_unless(_UNDEFINED_FUNCTION, query) is not None
