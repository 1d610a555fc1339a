"""The connector. What needs psycopg is imported only to connect, since that is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pz_core.connectors.api import (
    Capture,
    Context,
    Fetched,
    Identity,
    Read,
    Refresh,
    SlotStatus,
    Stage,
)
from pz_core.connectors.databases.mirror_query import MirrorQuery
from pz_core.connectors.databases.postgres.names import table_identity
from pz_core.connectors.databases.postgres.options import PostgresOptions, PostgresReadOptions
from pz_core.connectors.databases.server import ServerDatabase
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn, column_named

if TYPE_CHECKING:
    from pz_core.connectors.databases.postgres.dialect import PostgresDialect


class Postgres(ServerDatabase[PostgresOptions, PostgresReadOptions, "PostgresDialect"]):
    connection_options = PostgresOptions
    read_options = PostgresReadOptions
    abilities = replace(ServerDatabase.abilities, captures_changes=True)
    scheme = "postgresql"
    has_row_versions = True

    @contextmanager
    def connect(
        self, context: Context, *, writes: bool, replicates: bool = False
    ) -> Iterator["PostgresDialect"]:
        from pz_core.connectors.databases.postgres.dialect import PostgresDialect
        from pz_core.connectors.databases.postgres.transport import open_transport

        with open_transport(
            self.options, self.project_dir, context, writes=writes, replicates=replicates
        ) as transport:
            yield PostgresDialect(transport)

    def table_identity(self, table: Table) -> Identity:
        identity = table_identity(table, self.options.user)
        return replace(identity, name=f"{self.options.database}/{identity.name}")

    def read(self, request: Read[PostgresReadOptions], stage: Stage) -> None:
        with self.connect(stage, writes=False) as dialect:
            query = self.source_query(dialect, request)
            self._fetch(dialect, query, request.options.columns, request, stage)

    def fetch_everything(
        self,
        dialect: "PostgresDialect",
        query: MirrorQuery,
        read: Read[PostgresReadOptions],
        stage: Stage,
    ) -> None:
        by = self._partition_column(dialect, read)
        self._fetch(dialect, query.rows(also=[by] if by else []), query.types, read, stage)

    def _fetch(
        self,
        dialect: "PostgresDialect",
        query: SourceQuery,
        declared: dict[str, str] | None,
        request: Read[PostgresReadOptions],
        stage: Stage,
    ) -> None:
        from pz_core.connectors.databases.postgres.parallel_read import fetch_in_parts, split

        by = self._partition_column(dialect, request) if query.limit is None else None
        if by is None:
            dialect.fetch(query, declared, stage)
            return
        conditions = split(dialect, query, by, self._parts(request.options))
        connect = partial(self.connect, stage, writes=False)
        fetch_in_parts(dialect, connect, query, conditions, declared, stage)

    def _parts(self, options: PostgresReadOptions) -> int:
        return min(options.partitions, self.options.max_concurrency or options.partitions)

    def _partition_column(
        self, dialect: "PostgresDialect", request: Read[PostgresReadOptions]
    ) -> TableColumn | None:
        """None if it is read in one part. It need not be among the declared columns."""
        if self._parts(request.options) == 1:
            return None
        _, every_column = self.source(dialect, request)
        return column_named(request.options.partition_column or "", every_column)

    # Change capture.

    def fetch_changes(self, request: Refresh[PostgresReadOptions], stage: Stage) -> Fetched:
        if request.sync.mode != "cdc":
            return super().fetch_changes(request, stage)
        from pz_core.connectors.databases.postgres.cdc.capture import LogReader

        def query_of(dialect: "PostgresDialect", keys: list[str]) -> MirrorQuery:
            source = self.source_query(dialect, request.read)
            return self.mirror_query(dialect, request.read, source, keys, cursor=None)

        reader = LogReader(
            request=request,
            stage=stage,
            connect=partial(self.connect, stage),
            query_of=query_of,
            fetch_everything=partial(self.fetch_everything, read=request.read, stage=stage),
        )
        return reader.read_changes(request.held) if request.held else reader.load_in_full()

    def confirm_changes(
        self, request: Refresh[PostgresReadOptions], fetched: Fetched, context: Context
    ) -> Capture | None:
        from pz_core.connectors.databases.postgres.cdc.capture import confirm

        if fetched.capture is None:
            return None
        return confirm(fetched.capture, partial(self.connect, context), context)

    def check_capture(self, request: Refresh[PostgresReadOptions]) -> None:
        from pz_core.connectors.databases.postgres.cdc.capture import checked_table

        with self.connect(Context(), writes=False) as dialect:
            checked_table(dialect, request)

    def pending_fingerprint(self, request: Refresh[PostgresReadOptions]) -> str:
        from pz_core.connectors.databases.postgres.cdc.status import pending_fingerprint

        with self.connect(Context(stopping=request.read.stopping), writes=True) as dialect:
            return pending_fingerprint(dialect, request)

    def slot_status(self, request: Refresh[PostgresReadOptions]) -> SlotStatus:
        from pz_core.connectors.databases.postgres.cdc.status import slot_status

        with self.connect(Context(), writes=False) as dialect:
            return slot_status(dialect, request)

    def all_slots(self) -> list[SlotStatus]:
        from pz_core.connectors.databases.postgres.cdc.status import all_slots

        with self.connect(Context(), writes=False) as dialect:
            return all_slots(dialect)

    def drop_slot(self, name: str) -> bool:
        from pz_core.connectors.databases.postgres.cdc.slots import Slot

        with self.connect(Context(), writes=True) as dialect, dialect.transport.transaction():
            slot = Slot(dialect, name)
            slot.take_turn()
            return slot.drop()
