"""A replication slot: where it stands, what it holds, and how it is moved."""

import time
from datetime import timedelta
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_POLL_SECONDS = 0.005

_SLOTS = """
    SELECT slot_name::text, confirmed_flush_lsn::text,
           coalesce(pg_current_wal_insert_lsn() - restart_lsn, 0)::bigint,
           wal_status = 'lost' OR restart_lsn IS NULL,
           plugin IS NOT DISTINCT FROM 'pgoutput' AND database = current_database()
    FROM pg_replication_slots WHERE {condition} ORDER BY 1"""


class SlotState(NamedTuple):
    name: str
    confirmed: str | None
    """None while it is being made."""
    retained_bytes: int
    is_lost: bool
    """The server has removed log that it needs."""
    is_own: bool
    """It is of `pgoutput`, and of this database."""


def lsn_number(lsn: str) -> int:
    high, low = lsn.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(number: int) -> str:
    return f"{number >> 32:X}/{number & 0xFFFFFFFF:X}"


def slots_where(dialect: PostgresDialect, condition: str) -> list[SlotState]:
    rows = dialect.transport.execute(_SLOTS.format(condition=condition))
    return [SlotState(*row) for row in rows]


class Slot(Frozen):
    dialect: PostgresDialect
    name: str

    def state(self) -> SlotState | None:
        """Raises if the name is taken by a slot that pz must leave alone."""
        found = slots_where(self.dialect, f"slot_name = {self._constant}")
        if found and not found[0].is_own:
            message = f"the slot {self.name} belongs to another database or another program"
            hint = "name another, as in sync: { mode: cdc, slot: pz_other }"
            raise ConnectorError(Code.CANNOT_MIRROR, message, hint)
        return found[0] if found else None

    def take_turn(self) -> None:
        """Until the transaction ends. Postgres refuses a second reader, such as a sensor."""
        self.dialect.lock(f"slot {self.name}")

    def decode_in_memory(self) -> None:
        """A transaction that spills to the disk takes twice as long. A chosen limit stays."""
        self.dialect.transport.execute(
            "SELECT set_config(name, '256MB', true) FROM pg_settings "
            "WHERE name = 'logical_decoding_work_mem' AND source = 'default'"
        )

    def is_behind(self, lsn: str) -> bool:
        condition = f"slot_name = {self._constant} AND confirmed_flush_lsn < '{lsn}'"
        return bool(slots_where(self.dialect, condition))

    def advance_to(self, lsn: str) -> None:
        self.dialect.transport.execute(
            f"SELECT pg_replication_slot_advance(slot_name, '{lsn}') FROM pg_replication_slots "
            f"WHERE slot_name = {self._constant} AND confirmed_flush_lsn < '{lsn}'"
        )

    def release_log(self) -> None:
        """The server frees the log behind a slot only when it passes over that once more."""
        self.dialect.transport.execute(
            "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) "
            f"FROM pg_replication_slots WHERE slot_name = {self._constant}"
        )

    def drop(self) -> bool:
        if self.state() is None:
            return False
        self.dialect.transport.execute(f"SELECT pg_drop_replication_slot({self._constant})")
        return True

    def changes(self, publication: str, until: str, most: int | None = None) -> str:
        """SQL for its messages up to there, with `lsn` and `data`. It leaves them in the slot."""
        names = sql.literal(sql.identifier(publication))
        return (
            f"pg_logical_slot_peek_binary_changes({self._constant}, '{until}', "
            f"{sql.literal(most)}, 'proto_version', '1', 'publication_names', {names})"
        )

    @property
    def _constant(self) -> str:
        return sql.literal(self.name)


def end_of_log(dialect: PostgresDialect, patience: timedelta) -> str:
    """A point past all that has committed. It must be asked outside any transaction.

    A slot gives only what is on the disk, and a commit need not wait for that.
    """
    transport = dialect.transport
    ends = "SELECT pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text"
    [(written, flushed)] = transport.execute(ends)
    if written != flushed:
        # The commit of a transaction that has an id makes the server write all before it.
        transport.execute("SELECT pg_current_xact_id()")
    deadline = time.monotonic() + patience.total_seconds()
    while lsn_number(flushed) < lsn_number(written) and time.monotonic() < deadline:
        transport.context.sleep(_POLL_SECONDS)
        [(_, flushed)] = transport.execute(ends)
    return str(flushed)
