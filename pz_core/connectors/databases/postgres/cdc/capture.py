"""Feeds a mirror from a slot, which moves only past what the mirror has committed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cache

from pydantic import BaseModel

from pz_core.connectors.api import (
    Cancelled,
    Capture,
    Context,
    Fetched,
    Held,
    LoadInFull,
    Refresh,
    Stage,
    digest,
    slot_name,
)
from pz_core.connectors.databases.mirror_query import MirrorQuery
from pz_core.connectors.databases.postgres import read
from pz_core.connectors.databases.postgres.cdc.messages import Decoder
from pz_core.connectors.databases.postgres.cdc.prerequisites import Prerequisites
from pz_core.connectors.databases.postgres.cdc.replay import UNCHANGED_PLACES, Replay, old_key
from pz_core.connectors.databases.postgres.cdc.slots import (
    Slot,
    SlotState,
    end_of_log,
    lsn_number,
    lsn_text,
)
from pz_core.connectors.databases.postgres.cdc.spool import Spool
from pz_core.connectors.databases.postgres.cdc.tables import Captured, captured_table, shape_of
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.connectors.databases.postgres.options import PostgresReadOptions
from pz_core.connectors.databases.postgres.texts import text_columns
from pz_core.connectors.databases.tables import Table, TableColumn, no_such_table
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

CaptureRequest = Refresh[PostgresReadOptions]
Connect = Callable[..., AbstractContextManager[PostgresDialect]]
"""The connector's `connect`, with its context given."""


class Position(BaseModel):
    slot: str
    lsn: str
    """The mirror has every transaction that committed before this."""
    shape: str
    server_start: str = ""
    last_change: str = ""
    """Where the last of them that changed the table ends. A sensor goes by this."""

    @property
    def fingerprint(self) -> str:
        return digest([self.shape, self.last_change])


def publication_of(request: CaptureRequest) -> str:
    return request.read.options.publication or slot_name(request.connection)


def checked_table(dialect: PostgresDialect, request: CaptureRequest) -> Captured:
    """Raises with all that keeps its changes from being captured."""
    table = Table.named(request.read.entity)
    captured = captured_table(dialect, table)
    if captured is None:
        raise no_such_table(table)
    Prerequisites(
        dialect=dialect,
        captured=captured,
        publication=publication_of(request),
        slot=request.slot,
        declared=list(request.read.options.columns or ()),
    ).require()
    return captured


def why_slot_is_lost(state: SlotState | None, position: Position) -> str | None:
    """None if it still has every change that the mirror lacks."""
    if state is None:
        return "is gone"
    if state.is_lost:
        return "has lost the log that it needs"
    if state.confirmed is None or lsn_number(state.confirmed) > lsn_number(position.lsn):
        return "has been moved past the mirror, as by another project or target"
    return None


def why_server_is_doubted(slot: Slot, position: Position) -> str | None:
    """None unless it may have lost changes that the mirror has."""
    [(end,)] = slot.dialect.transport.execute("SELECT pg_current_wal_flush_lsn()::text")
    if lsn_number(end) < lsn_number(position.lsn):
        return "the server has been set back to an earlier time"
    if _server_start(slot.dialect) != position.server_start and slot.is_behind(position.lsn):
        return "the server has restarted, and may have been set back"
    return None


class LogReader(Frozen, kw_only=True):
    request: CaptureRequest
    stage: Stage
    connect: Connect
    query_of: Callable[[PostgresDialect, list[str]], MirrorQuery]
    """For a table with these keys."""
    fetch_everything: Callable[[PostgresDialect, MirrorQuery], None]

    @property
    def _table(self) -> Table:
        return Table.named(self.request.read.entity)

    def _shape(self, dialect: PostgresDialect) -> str:
        return shape_of(dialect, self._table, publication_of(self.request))

    def load_in_full(self) -> Fetched:
        """Make the slot anew, and read the table as it was at that very point."""
        with self.connect(writes=False) as dialect:
            checked_table(dialect, self.request)
        with ExitStack() as on_failure:
            # Opened first, since the old slot is to stay if no new one can be made.
            with self.connect(writes=True, replicates=True) as replication:
                had_slot = self._drop_slot()
                on_failure.callback(self._drop_unused_slot)
                fetched = self._load_under_new_slot(replication, had_slot=had_slot)
            on_failure.pop_all()
        return fetched

    def _drop_slot(self) -> bool:
        with self.connect(writes=True) as dialect, dialect.transport.transaction():
            slot = Slot(dialect, self.request.slot)
            slot.take_turn()
            return slot.drop()

    def _load_under_new_slot(self, replication: PostgresDialect, *, had_slot: bool) -> Fetched:
        [(_, lsn, snapshot, _)] = replication.transport.execute(
            f'CREATE_REPLICATION_SLOT "{self.request.slot}" LOGICAL pgoutput EXPORT_SNAPSHOT'
        )
        with self.connect(writes=False) as dialect:
            dialect.transport.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
            query = self.query_of(dialect, checked_table(dialect, self.request).root.key)
            self.fetch_everything(dialect, query)
            shape, started = self._shape(dialect), _server_start(dialect)
        if not had_slot:
            self.stage.notify(
                f"made the slot {self.request.slot}. The server keeps its log until the next run, "
                "so drop it with `pz cdc drop` once it is no longer read"
            )
        last_change = lsn if had_slot else ""
        position = Position(
            slot=self.request.slot,
            lsn=lsn,
            shape=shape,
            server_start=started,
            last_change=last_change,
        )
        capture = Capture(slot=position.slot, position=lsn)
        return replace(_fetched(query, position, capture), is_everything=True)

    def _drop_unused_slot(self) -> None:
        with suppress(ConnectorError, Cancelled), self.connect(writes=True) as dialect:
            Slot(dialect, self.request.slot).drop()

    def read_changes(self, held: Held) -> Fetched:
        earlier = Position.model_validate_json(held.position)
        with self.connect(writes=True) as dialect:
            captured = checked_table(dialect, self.request)
            until = end_of_log(dialect, self.request.read.options.poll_idle_timeout)
            dialect.transport.begin()
            slot = Slot(dialect, self.request.slot)
            slot.take_turn()
            self._require_unbroken(dialect, slot, earlier)
            started = _server_start(dialect)
            if reason := why_server_is_doubted(slot, earlier):
                raise LoadInFull(reason)
            slot.decode_in_memory()
            slot.advance_to(earlier.lsn)  # The last run may have died before it could.

            query = self.query_of(dialect, captured.root.key)
            names = [column.name for column in query.source.columns]
            decoder = Decoder(captured, names)
            messages = f"SELECT data FROM {slot.changes(publication_of(self.request), until)}"
            has_changes = self._stage_changes(query, messages, decoder, held)
            self._require_unbroken(dialect, slot, earlier)

        lsn = lsn_text(max(lsn_number(until), decoder.last_commit))
        last_change = lsn_text(decoder.last_own_commit) if has_changes else earlier.last_change
        position = earlier.model_copy(
            update={"lsn": lsn, "server_start": started, "last_change": last_change}
        )
        capture = Capture(
            slot=position.slot,
            position=lsn,
            inserts=decoder.inserts,
            updates=decoder.updates,
            deletes=decoder.deletes,
        )
        return replace(
            _fetched(query, position, capture), has_rows=has_changes, has_gone=has_changes
        )

    def _require_unbroken(self, dialect: PostgresDialect, slot: Slot, earlier: Position) -> None:
        if reason := why_slot_is_lost(slot.state(), earlier):
            self.stage.warn(
                Code.MIRROR,
                f"the slot {slot.name} {reason}",
                "nothing is lost but time. Give each mirror a slot of its own, and run it before "
                "max_slot_wal_keep_size is reached",
            )
            raise LoadInFull("its slot cannot be used")
        if self._shape(dialect) != earlier.shape:
            raise LoadInFull("it was truncated, rewritten or altered, or its publication was")

    def _stage_changes(
        self, query: MirrorQuery, messages: str, decoder: Decoder, held: Held
    ) -> bool:
        """False if there are none."""
        markers = query.key_markers
        hidden = [TableColumn(name, each.native, each.type) for name, each in markers.items()]
        hidden += [column._replace(name=old_key(column.name)) for column in hidden]
        hidden.append(TableColumn(UNCHANGED_PLACES, "text", "VARCHAR"))
        declared = None
        if query.declared:
            declared = {**query.declared, **{each.name: each.type or "" for each in hidden}}
        columns = text_columns([*query.source.columns, *hidden], declared)

        path = self.stage.scratch_file()
        with path.open("wb") as file, ExitStack() as connections:
            server = cache(lambda: connections.enter_context(self.connect(writes=False)).transport)
            spool = Spool(path, file, columns, server)

            def take(batch: list[bytes]) -> None:
                spool.add([cells for cells in map(decoder.cells, batch) if cells])

            assert isinstance(query.dialect, PostgresDialect)
            query.dialect.transport.copy_values_out(messages, take)
            csv = spool.finish()
        if not csv.rows:
            return False

        with self.stage.aside() as changes:
            try:
                read.stage_files([csv], columns, declared, changes)
            except ConnectorError:
                # A later change may have corrected it. If not, the full read says where it is.
                raise LoadInFull("the log has a value that does not fit its column") from None
            names = list(query.declared or [column.name for column in query.source.columns])
            replay = Replay(
                stage=self.stage,
                held=held,
                changes=changes.relation,
                names=names,
                keys=list(markers),
            )
            replay.run(self.request.gone, spool.unchanged_places)
        return True


def _server_start(dialect: PostgresDialect) -> str:
    """A server that is restored from a copy of its disk shows no other sign of that."""
    query = "SELECT extract(epoch FROM pg_postmaster_start_time())::text"
    return str(dialect.transport.execute(query)[0][0])


def confirm(capture: Capture, connect: Connect, context: Context) -> Capture:
    """Let the server forget what the mirror has. If that fails, the next run does it."""
    try:
        with connect(writes=True) as dialect, dialect.transport.transaction():
            slot = Slot(dialect, capture.slot)
            slot.take_turn()
            slot.advance_to(capture.position)
            slot.release_log()
            state = slot.state()
    except ConnectorError as error:
        if not context.stopping.is_set():  # A cancel cuts the connection on purpose.
            message = f"the slot {capture.slot} keeps its log until the next run"
            problem = error.problems[0]
            context.warn(Code.MIRROR, f"{message}: {problem.message}", problem.hint)
        return capture
    return replace(capture, retained_bytes=state.retained_bytes if state else 0)


def _fetched(query: MirrorQuery, position: Position, capture: Capture) -> Fetched:
    return Fetched(
        position=position.model_dump_json(),
        match_by=list(query.key_markers),
        key_names=[key.name for key in query.keys],
        fingerprint=position.fingerprint,
        capture=capture,
    )
