"""Asks a source's connector for rows."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pz_core import sql
from pz_core.connectors.api import AnyConnector, Bounds, Read, ReadOptions, Stage, with_retries
from pz_core.connectors.values.loader import conform
from pz_core.engine.connections import Connections
from pz_core.engine.extract.rows import StagedRows
from pz_core.errors import Code, ConnectorError
from pz_core.graph import Graph, SourceNode, read_request


@dataclass(frozen=True, kw_only=True)
class SourceReader:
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
        declared = request.options.columns
        policy = request.options.retry or self.connector.options.retry
        try:
            version = with_retries(lambda: self._attempt(request), policy, self.stage)
        except ConnectorError as error:
            if error.problems[0].code != Code.NOT_FOUND or not self.source.reads_old_data:
                raise
            if declared is None:
                hint = "declare its `columns`, and it is empty until the first write"
                raise ConnectorError(Code.NOT_FOUND, error.problems[0].message, hint) from None
            self.stage.create_empty(declared)
            self.stage.notify("not written yet, so it is read as empty")
            version = None
        if declared:
            conform(declared, self.stage)
        return version

    def _attempt(self, request: Read[ReadOptions]) -> str | None:
        self.stage.db.execute(f"DROP TABLE IF EXISTS {self.stage.relation}")
        return self.connector.read(request, self.stage)

    def columns_before_reading(self) -> Sequence[sql.Column]:
        if declared := self.source.options.columns:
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
        stage = replace(self.stage, relation=f"aside_{uuid.uuid4().hex}", notices=[], warnings=[])
        aside = replace(self, stage=stage)
        aside.read(request)
        yield aside.rows
        stage.db.execute(f"DROP TABLE {stage.relation}")
