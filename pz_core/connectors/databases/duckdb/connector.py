"""The connector, which attaches the file to staging for the length of one read or write."""

from collections.abc import Iterator
from contextlib import contextmanager

from pz_core.connectors.api import Stage
from pz_core.connectors.databases.duckdb.dialect import DuckDbDialect
from pz_core.connectors.databases.duckdb.transport import open_transport
from pz_core.connectors.databases.embedded import EmbeddedDatabase


class DuckDb(EmbeddedDatabase):
    log_suffix = ".wal"

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[DuckDbDialect]:
        with open_transport(self.options, self.file, stage.db, stage, writes=writes) as transport:
            yield DuckDbDialect(transport)
