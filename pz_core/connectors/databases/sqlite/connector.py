"""The connector, which opens the file for the length of one read or write."""

from collections.abc import Iterator
from contextlib import contextmanager

from pz_core.connectors.api import Context
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.sqlite.dialect import SqliteDialect
from pz_core.connectors.databases.sqlite.transport import open_transport


class Sqlite(EmbeddedDatabase):
    log_suffix = "-wal"

    @contextmanager
    def connect(self, context: Context, *, writes: bool) -> Iterator[SqliteDialect]:
        with open_transport(self.options, self.file, context, writes=writes) as transport:
            yield SqliteDialect(transport)
