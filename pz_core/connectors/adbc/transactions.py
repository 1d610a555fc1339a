"""The transport of a database whose definitions may commit, or that has no transactions at all."""

from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.adbc.transport import AdbcTransport


class LateTransport(AdbcTransport):
    """Its transaction begins only once every table is defined and the rows are loaded.

    If the driver has none, the changes wait for `commit`, which makes them one after the other.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._waiting: list[str] | None = None
        self.is_half_done = False
        """Some of the changes that waited may have been made, and others not."""

    @property
    def lacks_transactions(self) -> bool:
        """Known after `begin_changes`."""
        return self._waiting is not None

    def begin(self) -> None:
        """Not yet: Snowflake would commit at each definition, and BigQuery refuse it."""

    def begin_changes(self) -> None:
        try:
            self.connection.begin()
        except DriverError as error:
            if not error.is_unsupported:
                raise
            self._waiting = []

    def change(self, statement: str) -> int:
        if self._waiting is None:
            return super().change(statement)
        self._waiting.append(statement)
        return -1

    def commit(self) -> None:
        if self.connection.in_transaction:
            super().commit()
        for statement in self._waiting or ():
            self.is_half_done = True
            self.connection.update(statement)
        self.is_half_done = False
