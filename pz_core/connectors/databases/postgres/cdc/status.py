"""Looks at a slot, and changes nothing: for a sensor, and for `pz cdc status`."""

from pz_core.connectors.api import ABSENT, SlotStatus, digest
from pz_core.connectors.databases.postgres.cdc.capture import (
    CaptureRequest,
    Position,
    checked_table,
    publication_of,
    why_server_is_doubted,
    why_slot_is_lost,
)
from pz_core.connectors.databases.postgres.cdc.slots import Slot, lsn_number, slots_where
from pz_core.connectors.databases.postgres.cdc.tables import captured_table, shape_of
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.connectors.databases.tables import Table
from pz_core.errors import ConnectorError

_MOST_MESSAGES = 10_000
_MOST_IDLE_LOG_BYTES = 256 * 2**20
"""Only a run moves the slot, so it needs one now and then even if its table never changes."""

# A message begins with its kind. That of a change goes on with its table's id.
_PENDING = r"""
    WITH messages AS (SELECT lsn, xid, substr(data, 1, 5) AS head FROM {changes})
    SELECT count(*), max(lsn) FILTER (WHERE xid::text IN (
        SELECT xid::text FROM messages
        WHERE substr(head, 1, 1) IN ('I', 'U', 'D') AND substr(head, 2) IN ({oids})
    ))::text FROM messages"""


def pending_fingerprint(dialect: PostgresDialect, request: CaptureRequest) -> str:
    """It goes by where the table's last change is, whether that is pending or in the mirror."""
    table, publication = Table.named(request.read.entity), publication_of(request)
    captured = captured_table(dialect, table)
    if captured is None:
        return ABSENT
    dialect.transport.begin()
    slot = Slot(dialect, request.slot)
    slot.take_turn()
    state, shape = slot.state(), shape_of(dialect, table, publication)
    if request.held:
        position = Position.model_validate_json(request.held.position)
    elif state and state.confirmed:  # The store is out of this process's sight.
        position = Position(slot=slot.name, lsn=state.confirmed, shape=shape)
    else:
        return Position(slot=slot.name, lsn="", shape=shape).fingerprint

    [(until, hour)] = dialect.transport.execute(
        "SELECT pg_current_wal_flush_lsn()::text, date_trunc('hour', now())::text"
    )
    # With the hour, so that a sensor whose runs have all failed tries again.
    needs_a_run = digest([shape, position.lsn, hour])
    if shape != position.shape or why_slot_is_lost(state, position):
        return needs_a_run
    if why_server_is_doubted(slot, position):
        return needs_a_run
    if lsn_number(until) - lsn_number(position.lsn) > _MOST_IDLE_LOG_BYTES:
        return needs_a_run
    oids = ", ".join(rf"'\x{part.oid:08x}'" for part in captured.parts)
    changes = slot.changes(publication, until, _MOST_MESSAGES)
    [(count, last_change)] = dialect.transport.execute(_PENDING.format(changes=changes, oids=oids))
    if last_change and lsn_number(last_change) > lsn_number(position.lsn):
        return position.model_copy(update={"last_change": last_change}).fingerprint
    return needs_a_run if count >= _MOST_MESSAGES else position.fingerprint


def slot_status(dialect: PostgresDialect, request: CaptureRequest) -> SlotStatus:
    position = Position.model_validate_json(request.held.position) if request.held else None
    slot = Slot(dialect, request.slot)
    state = slot.state()
    fault = None
    try:
        checked_table(dialect, request)
    except ConnectorError as error:
        fault = " ".join(error.problems[0].message.split("\n"))
    if position and (reason := why_slot_is_lost(state, position)):
        fault = fault or f"the slot {reason}, so the next run loads in full"
    if position and (reason := why_server_is_doubted(slot, position)):
        fault = fault or f"{reason}, so the next run loads in full"
    if state and not position:
        fault = fault or "the slot has no mirror here, so the next run loads in full"
    return SlotStatus(
        slot=request.slot,
        confirmed=state.confirmed if state else None,
        stored=position.lsn if position else None,
        retained_bytes=state.retained_bytes if state else 0,
        fault=fault,
    )


def all_slots(dialect: PostgresDialect) -> list[SlotStatus]:
    return [
        SlotStatus(slot=each.name, confirmed=each.confirmed, retained_bytes=each.retained_bytes)
        for each in slots_where(dialect, "database = current_database()")
    ]
