"""Asks a source's connector for rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from pz_core import sql
from pz_core.connectors.api import (
    HIDDEN,
    AnyConnector,
    Bounds,
    Fetched,
    Read,
    ReadOptions,
    Refresh,
    Stage,
    with_retries,
)
from pz_core.connectors.values.loader import conform
from pz_core.engine.connections import Connections
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SourceNode, read_request

T = TypeVar("T")

_PLAIN_READ = Fetched(position="", match_by=(), is_everything=True)


class SourceReader(Frozen, kw_only=True):
    graph: Graph
    source: SourceNode
    connections: Connections
    stage: Stage

    @property
    def connector(self) -> AnyConnector:
        return self.connections[self.source.connection]

    @property
    def rows(self) -> StagedRows:
        """Those that `read` has staged."""
        return StagedRows(self.stage.db, self.stage.relation)

    def request(self, bounds: Bounds | None = None) -> Read[ReadOptions]:
        return replace(read_request(self.graph.nodes, self.source), bounds=bounds)

    def read(self, request: Read[ReadOptions]) -> str | None:
        """Stage the rows with their declared columns. Returns their version, if it is known."""
        version = self._retrying(lambda: self.connector.read(request, self.stage))
        if declared := request.options.staged_columns:
            conform(declared, self.stage)
        return version

    def fetch_changes(self, request: Refresh[ReadOptions]) -> Fetched:
        """Stage the rows that a mirror lacks."""

        def attempt() -> Fetched:
            self.stage.db.execute(f"DROP TABLE IF EXISTS {request.gone}")
            return self.connector.fetch_changes(request, self.stage)

        fetched = self._retrying(attempt)
        if fetched is None:
            if request.held and request.sync.keeps_deleted:
                return Fetched(position="", match_by=(), has_rows=False)
            return _PLAIN_READ
        if not fetched.has_rows:
            return fetched
        if declared := request.read.options.staged_columns:
            hidden = {name: type_ for name, type_ in self.rows.columns if name.startswith(HIDDEN)}
            conform(declared | hidden, self.stage)
        match_by = [column_named(name, self.rows.columns).name for name in fetched.match_by]
        return replace(fetched, match_by=match_by)

    def read_everything(self) -> Fetched:
        """As for a mirror that is not to be kept."""
        return replace(_PLAIN_READ, fingerprint=self.read(self.request()))

    def _retrying(self, read: Callable[[], T]) -> T | None:
        """None for an entity that the project has yet to write, which is then staged as empty."""

        def attempt() -> T:
            self.stage.meter.restart()
            self.stage.db.execute(f"DROP TABLE IF EXISTS {self.stage.relation}")
            return read()

        options = self.source.options
        try:
            return with_retries(attempt, options.retry or self.connector.options.retry, self.stage)
        except ConnectorError as error:
            if error.problems[0].code != Code.NOT_FOUND or not self.source.reads_old_data:
                raise
            if options.staged_columns is None:
                hint = "declare its `columns`, and it is empty until the first write"
                raise ConnectorError(Code.NOT_FOUND, error.problems[0].message, hint) from None
        self.stage.create_empty(options.staged_columns)
        self.stage.notify("not written yet, so it is read as empty")
        return None

    def columns_before_reading(self) -> Sequence[sql.Column]:
        if declared := self.source.options.staged_columns:
            return [sql.Column(name, type_) for name, type_ in declared.items()]
        with self._read_aside(replace(self.request(), columns_only=True)) as rows:
            return rows.columns

    def source_has_row_within(self, bounds: Bounds) -> bool:
        """Ask the source itself, about rows that were not staged."""
        with self._read_aside(replace(self.request(bounds), any_row=True)) as rows:
            return rows.has_row_within(bounds)

    @contextmanager
    def _read_aside(self, request: Read[ReadOptions]) -> Iterator[StagedRows]:
        """A second read, which leaves no relation and no notice."""
        with replace(self.stage, notices=[], warnings=[]).aside() as stage:
            aside = replace(self, stage=stage)
            aside.read(request)
            yield aside.rows
