"""Keeps secrets out of the names that DuckDB makes up for columns with no alias."""

from collections.abc import Collection, Sequence

from pz_core import sql
from pz_core.connectors.values.columns import distinct_names
from pz_core.parsing.query import Query
from pz_core.secrets import MASK, Scrubber


def masked_names(names: Sequence[str], query: Query, secrets: Collection[str]) -> list[str]:
    """`names` with secrets masked, except in those that the user wrote.

    DuckDB names a column with no alias after the text of its expression.
    """
    if query.shown == query.sql:
        return list(names)
    scrubber = Scrubber(secrets)
    masked = []
    for name in names:
        if not name.isidentifier() and sql.identifier(name) not in query.sql:
            name = scrubber.text(name)
            for secret in secrets:  # A short one is known only where it is a whole constant.
                name = name.replace(sql.literal(secret), sql.literal(MASK))
        masked.append(name)
    return distinct_names(masked)


def mask_column_names(db: sql.Database, table: str, query: Query, secrets: Collection[str]) -> None:
    names = [column.name for column in sql.columns_of(db, table)]
    for old, new in zip(names, masked_names(names, query, secrets), strict=True):
        if old != new:
            renaming = f"{sql.identifier(old)} TO {sql.identifier(new)}"
            db.execute(f"ALTER TABLE {table} RENAME COLUMN {renaming}")
