"""The table in which a write leaves its token, so that a later run can tell that it committed."""

from datetime import UTC, datetime, timedelta

from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import Table

_NAME = "_pz_deliveries"
_COLUMNS = {"token": "CHAR(32)", "table_name": "TEXT", "delivered_at": "CHAR(20)"}
_TOKENS_KEPT = timedelta(days=400)


class Deliveries:
    """The tokens of one destination. They are kept in that destination's schema."""

    def __init__(self, dialect: AnyDialect, destination: Table) -> None:
        self._dialect = dialect
        self._transport = dialect.transport
        self._destination = destination
        self._table = dialect.table_beside(destination, _NAME)
        self._relation = dialect.relation(self._table)

    def create_if_missing(self) -> None:
        if not self._exists():
            self._dialect.create(self._table, _COLUMNS, keys=["token"])

    def rehearse(self) -> None:
        """Raise if the user could not record a token."""
        if self._exists():
            self._dialect.rehearse(self._insert_statement("rehearsal"))
        else:
            self._dialect.rehearse_create(self._table, _COLUMNS, keys=["token"])

    def record(self, token: str) -> None:
        self._drop_old_tokens()
        self._transport.execute(self._insert_statement(token))

    def contains(self, token: str) -> bool:
        if not self._exists():
            return False
        found = self._transport.execute_if_allowed(
            f"SELECT 1 FROM {self._relation} WHERE token = {self._dialect.constant(token)}"
        )
        if found is None:  # A user who may only insert can still ask the primary key.
            return self._transport.is_duplicate(self._insert_statement(token))
        return bool(found)

    def _exists(self) -> bool:
        return self._dialect.describe(self._table) is not None

    def _insert_statement(self, token: str) -> str:
        values = [token, self._destination.name, f"{datetime.now(UTC):%FT%TZ}"]
        constants = ", ".join(map(self._dialect.constant, values))
        return f"INSERT INTO {self._relation} VALUES ({constants})"

    def _drop_old_tokens(self) -> None:
        name = self._dialect.constant(self._destination.name)
        oldest = self._dialect.constant(f"{datetime.now(UTC) - _TOKENS_KEPT:%F}")
        # Deleted by key, since a search within a DELETE would lock other tables' tokens in MySQL.
        old = self._transport.execute_if_allowed(
            f"SELECT token FROM {self._relation} "
            f"WHERE table_name = {name} AND delivered_at < {oldest} LIMIT 100"
        )
        if old:
            tokens = ", ".join(self._dialect.constant(token) for (token,) in old)
            self._transport.execute_if_allowed(
                f"DELETE FROM {self._relation} WHERE token IN ({tokens})"
            )
