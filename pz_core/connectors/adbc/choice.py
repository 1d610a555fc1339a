"""Chooses the SQL for a connection, by what its driver says of itself."""

from collections.abc import Callable, Mapping

from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.dialect import AnyAdbcDialect
from pz_core.connectors.adbc.drivers import SNOWFLAKE_TIMESTAMPS
from pz_core.connectors.adbc.leftovers import Leftovers
from pz_core.connectors.adbc.postgres import PostgresDialect
from pz_core.connectors.adbc.sqlite import SqliteDialect
from pz_core.connectors.adbc.vendors import VENDORS, Vendor
from pz_core.errors import Code, ConnectorError

OWN_DIALECTS: Mapping[str, Callable[[Connection], AnyAdbcDialect]] = {
    "postgresql": PostgresDialect,
    "sqlite": SqliteDialect,
}


def dialect_for(connection: Connection, leftovers: Leftovers) -> AnyAdbcDialect:
    name = connection.names.vendor.lower()
    if name not in connection.names.driver.lower():
        name = ""  # As through Flight SQL, which has neither that driver's options nor its faults.
    if name in OWN_DIALECTS:
        return OWN_DIALECTS[name](connection)
    if name == "snowflake" and SNOWFLAKE_TIMESTAMPS not in connection.settings:
        message = "this driver would give a wrong time for a year after 2262"
        hint = f"add `{SNOWFLAKE_TIMESTAMPS}: nanoseconds_error_on_overflow` to `options`"
        raise ConnectorError(Code.BAD_OPTION, message, hint)
    from pz_core.connectors.adbc.standard_writes import StandardDialect  # It loads sqlglot.

    return StandardDialect(connection, VENDORS.get(name, Vendor()), leftovers)
