"""What a connection to Postgres does in the same way through any driver."""

from abc import abstractmethod

from pz_core.connectors.databases import failures
from pz_core.connectors.databases.transport import Rows, Transport

# Local to the transaction, so that they hold behind a pooler and leave it as it was.
SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL DateStyle = 'ISO'",
    "SET LOCAL IntervalStyle = 'postgres'",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL standard_conforming_strings = on",
    "SET LOCAL array_nulls = on",
    "SET LOCAL bytea_output = hex",
    "SET LOCAL jit = off",  # It takes a tenth of a second over each question to the catalog.
)
_INSUFFICIENT_PRIVILEGE = "42501"
# A data exception, and the two ways in which hstore reports a text that it cannot parse.
_FAILED_CAST = ("22", "42601", "XX000")


class PostgresSession(Transport):
    @abstractmethod
    def diagnose(self, error: Exception) -> tuple[str, str]:
        """The SQLSTATE and the server's message. Both are empty for an error that has none."""

    def execute_if_allowed(self, statement: str) -> Rows | None:
        return self.execute_unless(_INSUFFICIENT_PRIVILEGE, statement)

    def execute_unless(self, sqlstate: str, statement: str) -> Rows | None:
        """As `execute`, but None if it fails with this SQLSTATE. The transaction then goes on."""
        self.execute("SAVEPOINT pz_attempt")
        rows = None
        try:
            rows = self.execute(statement)
        except Exception as error:
            found, _ = self.diagnose(error)
            if found != sqlstate:
                raise
            self.execute("ROLLBACK TO pz_attempt")
        self.execute("RELEASE pz_attempt")
        return rows

    def execute_casts(self, query: str, column_name: str) -> Rows:
        """Run a query that casts a column's values. One that fails is blamed on that column."""
        try:
            return self.execute(query)
        except Exception as error:
            sqlstate, message = self.diagnose(error)
            if not sqlstate.startswith(_FAILED_CAST):
                raise
            raise failures.misfit(f"{message}, in the column '{column_name}'") from None

    def is_duplicate(self, insert: str) -> bool:
        self.execute("SAVEPOINT pz_attempt")
        added = self.change(f"{insert} ON CONFLICT DO NOTHING")
        self.execute("ROLLBACK TO pz_attempt")
        return added == 0
