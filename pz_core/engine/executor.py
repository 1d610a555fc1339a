"""Does one node's work in staging, and describes the outcome."""

import shutil
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.compiler.graph import CheckNode, Graph, Node, PipelineNode, SinkNode, SourceNode
from pz_core.compiler.names import staged
from pz_core.connectors.protocol import Write
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.loading import conform
from pz_core.engine.connections import Connections, read_request
from pz_core.engine.events import NodeFinished, Sample
from pz_core.engine.failures import (
    QueryFailed,
    describe_failure,
    execute_within,
    placed,
    same_fault,
)
from pz_core.engine.samples import redacted_columns, take_sample
from pz_core.engine.staging import Staging
from pz_core.errors import Code, ConnectorError, Problem

CHECK_SAMPLE_ROWS = 5


@dataclass(kw_only=True)
class Executor:
    graph: Graph
    staging: Staging
    connections: Connections
    folder: Path
    stopping: threading.Event
    preview_rows: int
    _redacted: dict[str, frozenset[str]] = field(init=False)

    def __post_init__(self) -> None:
        self._redacted = redacted_columns(self.graph)

    def execute(self, name: str) -> NodeFinished:
        """Never raises for a fault of the node's: that is its result."""
        node = self.graph.nodes[name]
        began = time.perf_counter()
        with self.staging.cursor() as db:
            stage = Stage(
                db=db,
                relation=staged(node.pipeline if isinstance(node, SinkNode) else name),
                scratch=self.folder / "scratch" / uuid.uuid4().hex,
                stopping=self.stopping,
            )
            result = self._attempt(node, stage)
        if stage.scratch.exists():
            shutil.rmtree(stage.scratch, ignore_errors=True)
        scrubber = self.connections.scrubber
        warnings = (*result.warnings, *stage.warnings)
        return replace(
            result,
            duration_ms=round((time.perf_counter() - began) * 1000),
            error=result.error and scrubber.problem(result.error),
            notices=tuple(map(scrubber.text, stage.notices)),
            warnings=tuple(scrubber.problem(placed(warning, node)) for warning in warnings),
            destination=result.destination and scrubber.text(result.destination),
        )

    def _attempt(self, node: Node, stage: Stage) -> NodeFinished:
        try:
            stage.raise_if_cancelled()
            match node:
                case SourceNode():
                    return self._load(node, stage)
                case PipelineNode():
                    return self._build(node, stage)
                case CheckNode():
                    return self._check(node, stage)
                case SinkNode():
                    return self._write(node, stage)
            raise TypeError(node)
        except Exception as error:
            if self.stopping.is_set():
                return NodeFinished(name=node.name, kind=node.kind, status="skipped")
            problem = describe_failure(node, error)
            if problem.code == Code.NODE_FAILED:
                problem = self._blame_view(node, stage, problem)
            return NodeFinished(name=node.name, kind=node.kind, status="failed", error=problem)

    def _blame_view(self, node: Node, stage: Stage, problem: Problem) -> Problem:
        """A view's SQL runs inside its readers, but its mistakes are in the view's own file."""
        ancestors = self.graph.ordered(self.graph.ancestors([node.name]) - {node.name})
        for view in self.graph.all(PipelineNode, ancestors):
            if view.materialization == "view":
                try:
                    execute_within(stage.db, "SELECT max(hash(COLUMNS(*))) FROM", view.query)
                except QueryFailed as failure:
                    if same_fault(failure.problems[0], problem):
                        return failure.problems[0]
                except duckdb.Error:
                    break
        return problem

    def _load(self, node: SourceNode, stage: Stage) -> NodeFinished:
        version = None
        try:
            version = self.connections[node.connection].read(read_request(self.graph, node), stage)
        except ConnectorError as error:
            if error.problems[0].code != Code.NOT_FOUND or not node.reads_old_data:
                raise
            if node.options.columns is None:
                hint = "declare its `columns`, and it is empty until the first write"
                raise ConnectorError(Code.NOT_FOUND, error.problems[0].message, hint) from None
            stage.create_empty(node.options.columns)
            stage.notify("not written yet, so it is read as empty")
        if node.options.columns:
            conform(node.options.columns, stage)
        return replace(self._describe(node, stage), data_version=version)

    def _build(self, node: PipelineNode, stage: Stage) -> NodeFinished:
        create = f"CREATE {node.materialization} {stage.relation} AS FROM"
        created = execute_within(stage.db, create, node.query)
        if node.materialization == "table":
            # DuckDB returns the count, unless the query holds a PIVOT without IN.
            return self._describe(node, stage, rows=created[0][0] if created else None)
        # Read through the query and not the view, so that an error has a position in the file.
        [(rows,)] = execute_within(stage.db, "SELECT count(*) FROM", node.query)
        if self.preview_rows:
            execute_within(stage.db, "FROM", node.query, f"LIMIT {self.preview_rows}")
        return self._describe(node, stage, rows=rows)

    def _check(self, node: CheckNode, stage: Stage) -> NodeFinished:
        [(count,)] = execute_within(stage.db, "SELECT count(*) FROM", node.violations)
        result = NodeFinished(name=node.name, kind=node.kind, status="success", rows=count)
        if count == 0:
            return result
        if node.show_samples:
            relation = f"(\n{node.violations.sql}\n)"
            result = replace(result, sample=self._sample(node, stage, relation, CHECK_SAMPLE_ROWS))
        problem = node.location.problem(
            Code.CHECK_FAILED,
            f"{node.short_name} on {node.pipeline} has {count:,} violation{'s' * (count != 1)}",
            f"correct the data or the check. Expected: {node.description}",
        )
        if node.severity == "warn":
            return replace(result, warnings=(problem,))
        return replace(result, status="failed", error=problem)

    def _write(self, node: SinkNode, stage: Stage) -> NodeFinished:
        # Described first: once the rows are committed, nothing may fail the node.
        result = self._describe(node, stage)
        request = Write(entity=node.entity, options=node.options, token=uuid.uuid4().hex)
        return replace(result, destination=self.connections[node.connection].write(request, stage))

    def _describe(self, node: Node, stage: Stage, rows: int | None = None) -> NodeFinished:
        if rows is None:
            rows = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
        return NodeFinished(
            name=node.name,
            kind=node.kind,
            status="success",
            rows=rows,
            columns=sql.columns_of(stage.db, stage.relation),
            sample=self._sample(node, stage, stage.relation, self.preview_rows),
        )

    def _sample(self, node: Node, stage: Stage, relation: str, rows: int) -> Sample | None:
        return take_sample(stage.db, relation, rows, self._redacted[node.name]) if rows else None
