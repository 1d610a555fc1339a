"""Builds one version of a project's pipelines over copied sources, in a catalog of its own."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.events import Sample
from pz_core.engine.execution.failures import describe_failure, redacted_failure
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.extract.cursor import Cursor
from pz_core.engine.extract.rows import StagedRows
from pz_core.engine.extract.windowed import keep_windows
from pz_core.engine.nodes.check import sample_of_violations
from pz_core.engine.nodes.merge_keys import one_row_for_each_key
from pz_core.engine.nodes.source_copy import COPIED_TABLE
from pz_core.engine.planning.windows import windows_of
from pz_core.engine.request import Span
from pz_core.engine.staging.clock import set_clock, take_over_clock
from pz_core.engine.staging.column_names import mask_column_names
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.queries import execute_within, set_variables
from pz_core.engine.staging.windows import window_variables
from pz_core.errors import Problem, PzError
from pz_core.graph import (
    CheckNode,
    Graph,
    Node,
    PipelineNode,
    SinkNode,
    SourceNode,
    reads_rowid,
    staged,
)
from pz_core.operations.review.sources import Copies
from pz_core.project.partitions import Window


@dataclass(kw_only=True)
class Version:
    graph: Graph
    staging: StagingDatabase
    catalog: str
    db: sql.Database
    """A connection in that catalog."""
    copies: Copies
    redaction: Redaction
    started_at: datetime
    partition: Span | None

    relations: dict[str, str] = field(default_factory=dict)
    """Of each pipeline that is built, with all of its windows."""
    violations: dict[str, int] = field(default_factory=dict)
    samples: dict[str, Sample] = field(default_factory=dict)
    failures: dict[str, Problem] = field(default_factory=dict)
    held_by: dict[str, str] = field(default_factory=dict)
    """For each node that has failed or was left out, the one that failed."""

    def __post_init__(self) -> None:
        take_over_clock(self.db)
        set_clock(self.db, self.started_at)

    def take_from(self, other: "Version", names: Collection[str]) -> None:
        """Use its very rows, so that SQL which has not changed cannot seem to have."""
        for node in self.graph.all(PipelineNode, names):
            if node.name in other.relations:
                self._stand(node, other.relations[node.name], is_table=False)
                self.relations[node.name] = other.relations[node.name]

    def build(self, names: Collection[str]) -> None:
        """Those that are not built yet. `names` has the parents of each."""
        done = self.relations.keys() | self.held_by.keys()
        nodes = list(self.graph.all(Node, self.graph.ordered(set(names) - done)))
        for node in nodes:
            if node.partitioning is None:
                self._run(node, None)
        partitionings = {str(node.partitioning): node.partitioning for node in nodes}
        for label, partitioning in partitionings.items():
            if partitioning:
                windows = windows_of(partitioning, self.partition, self.started_at)
                self._run_windows([n for n in nodes if str(n.partitioning) == label], windows)

    def _run_windows(self, nodes: Sequence[Node], windows: Sequence[Window]) -> None:
        pipelines = [node.name for node in nodes if isinstance(node, PipelineNode)]
        parts: dict[str, list[str]] = {name: [] for name in pipelines}
        for number, window in enumerate(windows):
            set_variables(self.db, window_variables(window))
            for node in nodes:
                self._run(node, window)
            for name in parts.keys() - self.held_by.keys():
                part = f"__pz_window_{number}_{name}"
                self.db.execute(f"ALTER TABLE {staged(name)} RENAME TO {part}")
                parts[name].append(f"FROM {self.catalog}.{staged(part)}")
        for name in pipelines:
            self.relations[name] = f"({' UNION ALL BY NAME '.join(parts[name])})"
            if name in self.held_by:
                del self.relations[name]

    def _run(self, node: Node, window: Window | None) -> None:
        culprits = [
            self.held_by[name] for name in (node.name, *node.upstream) if name in self.held_by
        ]
        if culprits:
            self.held_by[node.name] = culprits[0]
            return
        try:
            if isinstance(node, SourceNode):
                self._open(node, window)
            elif isinstance(node, PipelineNode):
                self._build(node, window)
            elif isinstance(node, SinkNode):
                self._check_keys(node)
            elif isinstance(node, CheckNode):
                self._check(node)
        except duckdb.InterruptException:
            raise
        except (PzError, duckdb.Error) as error:
            problem = describe_failure(node, error)
            problem = redacted_failure(problem, error, self.redaction, self.db, node.upstream)
            self.failures[node.name] = problem
            self.held_by[node.name] = node.name

    def _open(self, source: SourceNode, window: Window | None) -> None:
        copy = self.copies[source.name]
        if isinstance(copy, Problem):
            raise PzError(copy)
        relation = f"{self.staging.attach(copy, self.catalog)}.{COPIED_TABLE}"
        self._stand(source, relation, is_table=bool(window or source.cursor))
        rows = StagedRows(self.db, staged(source.name))
        if source.cursor:
            Cursor(source, None, self.db).fix_bounds_for(rows)
        if window and source.options.window_column:
            keep_windows(rows, source.options.window_column, [window])
        else:
            self.relations[source.name] = relation

    def _stand(self, node: Node, relation: str, *, is_table: bool) -> None:
        kind = "TABLE" if is_table or reads_rowid(self.graph, node.name) else "VIEW"
        self.db.execute(f"CREATE OR REPLACE {kind} {staged(node.name)} AS FROM {relation}")

    def _build(self, node: PipelineNode, window: Window | None) -> None:
        # Both versions then draw the same random numbers, and no other pipeline or window does.
        seed = zlib.crc32(f"{node.name} {window and window.name}".encode()) / 2**32
        self.db.execute(f"SELECT setseed({seed})")
        execute_within(self.db, f"CREATE TABLE {staged(node.name)} AS FROM", node.query)
        if node.query.has_secrets:
            mask_column_names(self.db, staged(node.name), node.query, self.graph.secrets)
        self.relations[node.name] = f"{self.catalog}.{staged(node.name)}"

    def _check_keys(self, sink: SinkNode) -> None:
        """Raises for a key that a merge would refuse."""
        if sink.strategy.overwrites_by_key:
            stage = Stage(db=self.db, relation=staged(sink.pipeline), scratch=Path())
            one_row_for_each_key(sink, stage, self.redaction.names)

    def _check(self, check: CheckNode) -> None:
        [(count,)] = execute_within(self.db, "SELECT count(*) FROM", check.violations)
        self.violations[check.name] = self.violations.get(check.name, 0) + count
        if count and check.show_samples and check.name not in self.samples:
            self.samples[check.name] = sample_of_violations(
                check, self.db, self.redaction.names, self.graph.secrets
            )
