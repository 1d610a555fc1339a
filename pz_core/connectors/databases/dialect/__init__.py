"""The SQL that a database speaks. Each module here has one side of it."""

from pz_core.connectors.databases.dialect.guards import Guards
from pz_core.connectors.databases.dialect.reads import Reads
from pz_core.connectors.databases.dialect.spelling import T, are_times
from pz_core.connectors.databases.dialect.table_definitions import TableDefinitions
from pz_core.connectors.databases.dialect.writes import Writes
from pz_core.connectors.databases.transport import Transport

__all__ = ["AnyDialect", "Dialect", "T", "are_times"]


class Dialect(Reads[T], TableDefinitions[T], Writes[T], Guards):
    """Words the statements for one connection, and runs them through its transport.

    Wherever a method takes `rows`, that is a DuckDB subquery on `stage.db`: the rows to be written,
    under the names and DuckDB types of the table's columns.
    """


AnyDialect = Dialect[Transport]
