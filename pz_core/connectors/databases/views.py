"""Keeps a change to a table's columns from breaking a view."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from pz_core.connectors.databases.tables import Table
from pz_core.errors import Code, ConnectorError


def refuse_to_break(views: Collection[str], table: Table) -> None:
    if views:
        raise ConnectorError(
            Code.SCHEMA_CHANGED,
            f"giving {table} the columns of the rows would break the view {min(views)}",
            "change or drop that view first, or keep the table's columns in the query",
        )


@contextmanager
def trying_views(working_views: Callable[[], set[str]], table: Table) -> Iterator[None]:
    """For a database that does not know what its views read, and can undo the block."""
    before = working_views()
    yield
    refuse_to_break(before - working_views(), table)
