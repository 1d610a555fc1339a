"""What SQLite's SQL needs of a connection, through any driver."""

from abc import abstractmethod

from pz_core.connectors.databases.transport import Transport


class SqliteSession(Transport):
    @abstractmethod
    def total_changes(self) -> int:
        """How many rows this connection has changed, also through triggers."""

    @abstractmethod
    def tables_read_by(self, query: str) -> list[str]:
        """Includes those below a view."""

    @abstractmethod
    def can_run(self, query: str) -> bool:
        """False if it names what is not there, as a broken view does."""
