"""The connector. What needs PyMySQL is imported only to connect, since that is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pz_core.connectors.api import Context, Identity
from pz_core.connectors.databases.mysql.options import MySqlOptions
from pz_core.connectors.databases.options import QueryOptions
from pz_core.connectors.databases.server import ServerDatabase
from pz_core.connectors.databases.tables import Table

if TYPE_CHECKING:
    from pz_core.connectors.databases.mysql.dialect import MySqlDialect


class MySql(ServerDatabase[MySqlOptions, QueryOptions, "MySqlDialect"]):
    connection_options = MySqlOptions
    read_options = QueryOptions
    scheme = "mysql"

    @contextmanager
    def connect(self, context: Context, *, writes: bool) -> Iterator["MySqlDialect"]:
        from pz_core.connectors.databases.mysql.dialect import MySqlDialect
        from pz_core.connectors.databases.mysql.transport import open_transport

        with open_transport(self.options, self.project_dir, context, writes=writes) as transport:
            yield MySqlDialect(transport)

    def table_identity(self, table: Table) -> Identity:
        name = f"{table.schema or self.options.database}.{table.name}"
        return Identity(name.lower(), variant=name)  # Some servers ignore its case.
