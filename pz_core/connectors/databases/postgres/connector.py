"""The connector. What needs psycopg is imported only to connect, since that is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from pz_core.connectors.api import Context, Identity, Read, Stage
from pz_core.connectors.databases.postgres.names import as_kept
from pz_core.connectors.databases.postgres.options import PostgresOptions, PostgresReadOptions
from pz_core.connectors.databases.server import ServerDatabase
from pz_core.connectors.databases.tables import Table, column_named

if TYPE_CHECKING:
    from pz_core.connectors.databases.postgres.dialect import PostgresDialect


class Postgres(ServerDatabase[PostgresOptions, PostgresReadOptions, "PostgresDialect"]):
    connection_options = PostgresOptions
    read_options = PostgresReadOptions
    scheme = "postgresql"

    @contextmanager
    def connect(self, context: Context, *, writes: bool) -> Iterator["PostgresDialect"]:
        from pz_core.connectors.databases.postgres.dialect import PostgresDialect
        from pz_core.connectors.databases.postgres.transport import open_transport

        with open_transport(self.options, self.project_dir, context, writes=writes) as transport:
            yield PostgresDialect(transport)

    def table_identity(self, table: Table) -> Identity:
        schema = table.schema or "public"
        kept_schema, kept_name = as_kept(schema), as_kept(table.name)
        return Identity(
            f"{self.options.database}/{kept_schema}.{kept_name}",
            cut_off=schema.removeprefix(kept_schema) + table.name.removeprefix(kept_name),
            # Each user can have a default schema of their own.
            variant=None if table.schema else self.options.user,
        )

    def read(self, request: Read[PostgresReadOptions], stage: Stage) -> None:
        from pz_core.connectors.databases.postgres.parallel_read import fetch_in_parts, split

        options = request.options
        parts = min(options.partitions, self.options.max_concurrency or options.partitions)
        connect = partial(self.connect, stage, writes=False)
        with connect() as dialect:
            query = self.source_query(dialect, request)
            if parts == 1 or query.limit is not None:
                dialect.fetch(query, options.columns, stage)
                return
            # The column to split by need not be among the declared ones.
            _, every_column = self.source(dialect, request)
            by = column_named(options.partition_column or "", every_column)
            conditions = split(dialect, query, by, parts)
            fetch_in_parts(dialect, connect, query, conditions, options.columns, stage)
