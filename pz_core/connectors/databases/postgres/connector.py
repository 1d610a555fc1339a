"""The connector and its options. The driver is imported only to connect."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.api import Identity, Read, Stage
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.server import (
    Port,
    QueryOptions,
    ServerDatabase,
    ServerOptions,
    ServerSession,
)
from pz_core.connectors.databases.session import Session, Table
from pz_core.connectors.values.binding import find_column
from pz_core.project.model import OptionError, Positive, Text

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
LONGEST_NAME_BYTES = 63


def as_kept(name: str) -> str:
    """Postgres cuts a long name, with no error."""
    return name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")


def _ssl_mode(written: str) -> str:
    for mode in _SSL_MODES:
        if mode.replace("-", "") == re.sub("[-_]", "", written.lower()):
            return mode
    raise OptionError(f"'{written}' is unknown", f"use one of: {', '.join(_SSL_MODES)}")


class PostgresOptions(ServerOptions):
    port: Port = 5432
    ssl_mode: Annotated[str, AfterValidator(_ssl_mode)] | None = None


class PostgresReadOptions(QueryOptions):
    partition_column: Text | None = Field(None, description="A number or a time to split by.")
    partitions: Annotated[Positive, Field(le=16)] = Field(1, description="Reads in parallel.")

    @model_validator(mode="after")
    def _partitions_have_a_column(self) -> Self:
        if self.partitions > 1 and not self.partition_column:
            raise OptionError("partitions need a column", "add partition_column", key="partitions")
        return self


class Postgres(ServerDatabase[PostgresOptions, PostgresReadOptions]):
    connection_options = PostgresOptions
    read_options = PostgresReadOptions
    scheme = "postgresql"

    def table_identity(self, table: Table) -> Identity:
        schema, name = table.schema or "public", table.name
        kept_schema, kept_name = as_kept(schema), as_kept(name)
        return Identity(
            f"{self.options.database}/{kept_schema}.{kept_name}",
            cut_off=schema.removeprefix(kept_schema) + name.removeprefix(kept_name),
            # Each user can have a default schema of their own.
            variant=None if table.schema else self.options.user,
        )

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[ServerSession]:
        from pz_core.connectors.databases.postgres.session import open_session

        with open_session(self.options, self.project_dir, stage, writes=writes) as session:
            yield session

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        from pz_core.connectors.databases.postgres.destination import PostgresDestination
        from pz_core.connectors.databases.postgres.session import PostgresSession

        assert isinstance(session, PostgresSession)
        return PostgresDestination(session, table)

    def read(self, request: Read[PostgresReadOptions], stage: Stage) -> None:
        from pz_core.connectors.databases.postgres.parallel_read import fetch_in_parts
        from pz_core.connectors.databases.postgres.session import open_session

        options = request.options
        opening = partial(open_session, self.options, self.project_dir, stage, writes=False)
        with opening() as session:
            selection = self.selection(session, request)
            parts = min(options.partitions, self.options.max_concurrency or options.partitions)
            if parts == 1 or selection.limit is not None:
                session.fetch(selection, options.columns)
            else:
                by_name = {column.name: column for column in self.source(session, request)[1]}
                by = by_name[find_column(options.partition_column or "", list(by_name))]
                fetch_in_parts(session, opening, selection, options.columns, by, parts)
