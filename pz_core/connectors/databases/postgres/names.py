"""The limit that Postgres sets on a name, and which names are one table."""

from pz_core.connectors.api import Identity
from pz_core.connectors.databases.tables import Table

LONGEST_NAME_BYTES = 63


def as_kept(name: str) -> str:
    """The name as Postgres keeps it: a long one is cut, with no error."""
    return name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")


def table_identity(table: Table, user: str | None) -> Identity:
    """What tells the table from the others in its database."""
    schema = table.schema or "public"
    kept_schema, kept_name = as_kept(schema), as_kept(table.name)
    return Identity(
        f"{kept_schema}.{kept_name}",
        cut_off=schema.removeprefix(kept_schema) + table.name.removeprefix(kept_name),
        # Each user can have a default schema of their own.
        variant=None if table.schema else user,
    )
