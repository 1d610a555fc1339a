"""The table in which a write leaves its token, so that a later run can tell that it committed."""

from datetime import UTC, datetime, timedelta

from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.session import Session, Table

DELIVERIES = "_pz_deliveries"
_COLUMNS = [("token", "CHAR(32)"), ("table_name", "TEXT"), ("delivered_at", "CHAR(20)")]
_TOKENS_KEPT = timedelta(days=400)


def deliveries_of(table: Table) -> Table:
    return table._replace(name=DELIVERIES)


def prepare_deliveries(deliveries: Destination[Session]) -> None:
    if deliveries.session.describe(deliveries.table) is None:
        deliveries.create(_COLUMNS, ["token"])


def record_delivery(session: Session, table: Table, token: str) -> None:
    _drop_old_tokens(session, table)
    session.execute(_insertion(session, table, token))


def was_delivered(session: Session, table: Table, token: str) -> bool:
    with session.transaction(table):
        if session.describe(deliveries_of(table)) is None:
            return False
        deliveries = session.relation(deliveries_of(table))
        found = session.execute_if_allowed(
            f"SELECT 1 FROM {deliveries} WHERE token = {session.constant(token)}"
        )
        if found is None:  # A user who may only insert can still ask the primary key.
            return session.is_duplicate(_insertion(session, table, token))
        return bool(found)


def _insertion(session: Session, table: Table, token: str) -> str:
    values = map(session.constant, [token, table.name, f"{datetime.now(UTC):%FT%TZ}"])
    return f"INSERT INTO {session.relation(deliveries_of(table))} VALUES ({', '.join(values)})"


def _drop_old_tokens(session: Session, table: Table) -> None:
    deliveries, name = session.relation(deliveries_of(table)), session.constant(table.name)
    oldest = session.constant(f"{datetime.now(UTC) - _TOKENS_KEPT:%F}")
    # By key, since a search within a DELETE would lock other tables' rows in MySQL.
    old = session.execute_if_allowed(
        f"SELECT token FROM {deliveries} "
        f"WHERE table_name = {name} AND delivered_at < {oldest} LIMIT 100"
    )
    if old:
        tokens = ", ".join(session.constant(token) for (token,) in old)
        session.execute_if_allowed(f"DELETE FROM {deliveries} WHERE token IN ({tokens})")
