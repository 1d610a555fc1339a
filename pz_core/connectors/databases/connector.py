"""The read, the write and the settling that every database's connector inherits."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from pz_core.connectors.api import (
    C,
    Connector,
    Fetched,
    R,
    Read,
    Refresh,
    Stage,
    Survey,
    Write,
    WriteOptions,
    Written,
)
from pz_core.connectors.databases.deliveries import Deliveries
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.mirror import compare
from pz_core.connectors.databases.mirror_query import MirrorQuery
from pz_core.connectors.databases.rehearsal import rehearse_write
from pz_core.connectors.databases.tables import (
    SourceQuery,
    Table,
    TableColumn,
    column_named,
    no_such_table,
)
from pz_core.connectors.databases.write import write_table
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import OptionError

D = TypeVar("D", bound=AnyDialect)


class DatabaseConnector(Connector[C, R, WriteOptions], Generic[C, R, D]):
    probes_cheaply = True

    def connect(self, stage: Stage, /, *, writes: bool) -> AbstractContextManager[D]:
        """Open a transport for the length of a block, and give the dialect that speaks over it.

        An override should ask for a mere `Context`. Only DuckDB needs the stage, since its
        connection is the one to staging.
        """
        raise NotImplementedError

    def read(self, request: Read[R], stage: Stage) -> str | None:
        with self.connect(stage, writes=False) as dialect:
            dialect.fetch(self.source_query(dialect, request), request.options.columns, stage)
        return None

    def mirrored_table(self, request: Read[R]) -> Table | None:
        """None if it reads a query."""
        return Table.named(request.entity)

    @classmethod
    def require_mirroring(cls, options: R) -> None:
        assert options.sync is not None
        if options.sync.cursor is None:
            raise OptionError(
                "nothing in this database changes by itself when a row does",
                "name a column that does, as in sync: { mode: mirror, cursor: updated_at }",
            )

    def fetch_changes(self, request: Refresh[R], stage: Stage) -> Fetched:
        sync, read = request.sync, request.read
        with self.connect(stage, writes=False) as dialect:
            table = self.mirrored_table(read)
            source = self.source_query(dialect, replace(read, bounds=None))
            keys = list(sync.keys) or _primary_key(dialect, table)
            if not (sync.keeps_deleted and sync.cursor):
                query = self.mirror_query(dialect, read, source, keys, sync.cursor)
                fetch_everything = partial(self.fetch_everything, dialect, read=read, stage=stage)
                return compare(query, table, request, stage, fetch_everything)
            own_key = set(map(folded, dialect.primary_key(table) if table else []))
        self.read(read, stage)
        is_current = own_key == set(map(folded, keys))
        return Fetched(position="cursor", match_by=keys, key_names=keys, is_current=is_current)

    def mirror_query(
        self, dialect: D, read: Read[R], source: SourceQuery, keys: list[str], cursor: str | None
    ) -> MirrorQuery:
        # They need not be among the declared columns.
        wanted = dict.fromkeys([*keys, *filter(None, [cursor])], "")
        _, columns = self.source(dialect, replace(read, options=_declaring(read.options, wanted)))
        return MirrorQuery(
            dialect=dialect,
            source=source,
            declared=read.options.columns,
            keys=[column_named(key, columns) for key in keys],
            cursor=column_named(cursor, columns) if cursor else None,
        )

    def fetch_everything(self, dialect: D, query: MirrorQuery, read: Read[R], stage: Stage) -> None:
        dialect.fetch(query.rows(), query.types, stage)

    def source_query(self, dialect: D, request: Read[R]) -> SourceQuery:
        relation, columns = self.source(dialect, request)
        condition = None
        if request.bounds:
            bounded = column_named(request.bounds.column, columns)
            condition = dialect.source_condition(request.bounds, bounded)
        if request.options.columns:
            columns = [column_named(name, columns) for name in request.options.columns]
        limit = None
        if request.columns_only:
            limit = 0
        elif request.any_row and condition:
            limit = 1
        return SourceQuery(relation=relation, columns=columns, condition=condition, limit=limit)

    def source(self, dialect: D, request: Read[R]) -> tuple[str, list[TableColumn]]:
        """What goes after FROM, and its columns."""
        table = Table.named(request.entity)
        columns = dialect.describe_source(table, request.options.columns)
        if columns is None:
            raise no_such_table(table)
        return dialect.relation(table), columns

    def write(self, request: Write[WriteOptions], stage: Stage) -> Written:
        table = Table.named(request.entity)
        with self.connect(stage, writes=True) as dialect, dialect.transport.transaction():
            dialect.refuse_unsupported(request.options)
            dialect.take_turn(table)
            deliveries = Deliveries(dialect, table)
            # Tables are defined before any row changes, since MySQL commits at each definition.
            if request.tracked:
                deliveries.create_if_missing()
            changes, version = write_table(Destination(table, dialect, stage), request)
            if request.tracked:
                deliveries.record(request.token)
            stage.before_commit()
        address = self.address(request.entity, request.options)
        return Written(address=address, changes=changes, version=version)

    def count_rows(self, request: Write[WriteOptions], stage: Stage) -> int | None:
        with self.connect(stage, writes=False) as dialect:
            relation = dialect.relation(Table.named(request.entity))
            [(count,)] = dialect.transport.execute(f"SELECT count(*) FROM {relation}")
        return int(count)

    def check_write(self, request: Write[WriteOptions], stage: Stage) -> None:
        has_users = self.abilities.remote
        with self.connect(stage, writes=has_users) as dialect:
            dialect.refuse_unsupported(request.options)
            if has_users:
                dialect.transport.begin()
            destination = Destination(Table.named(request.entity), dialect, stage)
            rehearse_write(destination, request, has_users=has_users)

    def settle(self, request: Write[WriteOptions], receipt: str, stage: Stage) -> bool:
        table = Table.named(request.entity)
        with self.connect(stage, writes=True) as dialect, dialect.transport.transaction():
            dialect.take_turn(table)  # The write in question may still be committing.
            return Deliveries(dialect, table).contains(request.token)

    def survey(
        self, request: Write[WriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        table = Table.named(request.entity)
        # A user who may only insert finds a token by trying to.
        with self.connect(stage, writes=bool(tokens)) as dialect:
            if tokens:
                dialect.transport.begin()
            if dialect.describe(table) is None:
                return Survey(is_table=True, exists=False)
            if tokens is None:
                return Survey(is_table=True, exists=True)
            any_row = f"SELECT 1 FROM {dialect.relation(table)} LIMIT 1"
            is_empty = dialect.transport.execute_if_allowed(any_row) == []
            held = frozenset(filter(Deliveries(dialect, table).contains, tokens))
            return Survey(is_table=True, exists=True, is_empty=is_empty, tokens=held)


def _primary_key(dialect: AnyDialect, table: Table | None) -> list[str]:
    keys = dialect.primary_key(table) if table else []
    if not keys:
        hint = "name the columns that identify a row, as in sync: { mode: mirror, keys: [id] }"
        raise ConnectorError(
            Code.CANNOT_MIRROR, f"{table} has no primary key that pz can see", hint
        )
    return keys


def _declaring(options: R, columns: dict[str, str]) -> R:
    return options.model_copy(update={"columns": columns})
