"""A temporary table, for rows that are queried more than once."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from pz_core.connectors.api import Stage


@contextmanager
def scratch_table(stage: Stage, query: str) -> Iterator[str]:
    """The name of a table that holds the query's rows until the block ends."""
    name = f"__pz_{uuid.uuid4().hex}"
    stage.db.execute(f"CREATE TEMP TABLE {name} AS {query}")
    try:
        yield name
    finally:
        with suppress(duckdb.Error):
            stage.db.execute(f"DROP TABLE {name}")
