"""Does one node's work in staging, and describes the outcome."""

import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.column_names import mask_column_names, masked_names
from pz_core.engine.connections import Connections
from pz_core.engine.drift import accept_shape, check_drift
from pz_core.engine.events import NodeFinished, Sample
from pz_core.engine.failures import (
    QueryFailed,
    describe_failure,
    execute_within,
    may_quote_data,
    placed,
    same_fault,
)
from pz_core.engine.increments import set_variables
from pz_core.engine.loading import Loaded, SourceLoad
from pz_core.engine.merging import one_row_a_key
from pz_core.engine.options import RunOptions
from pz_core.engine.passes import Passes, Task
from pz_core.engine.redaction import Redaction
from pz_core.engine.samples import redacted_columns, take_sample
from pz_core.engine.shortcuts import repeats_large_relation
from pz_core.engine.sinks import Sinks
from pz_core.engine.staging import Staging
from pz_core.engine.windows import window_bounds, window_variables, within
from pz_core.errors import Code, Problem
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

CHECK_SAMPLE_ROWS = 5


@dataclass(kw_only=True)
class Executor:
    graph: Graph
    passes: Passes
    staging: Staging
    connections: Connections
    sinks: Sinks
    options: RunOptions
    folder: Path
    stopping: threading.Event
    _redacted: dict[str, frozenset[str]] = field(init=False)
    _loaded: dict[Task, Loaded] = field(default_factory=dict)
    _in_place: dict[str, Callable[[], None]] = field(default_factory=dict)
    _untyped: set[str] = field(default_factory=set)
    """Sources that had no rows to infer types from."""

    def __post_init__(self) -> None:
        self._redacted = redacted_columns(self.graph)

    def execute(self, task: Task) -> NodeFinished:
        """Never raises for a fault of the node's: that is its result."""
        node = self.graph.nodes[task.node]
        began = time.perf_counter()
        with self.staging.cursor(self.passes.catalogs[task]) as db:
            stage = Stage(
                db=db,
                relation=staged(node.pipeline if isinstance(node, SinkNode) else node.name),
                scratch=self.folder / "scratch" / uuid.uuid4().hex,
                stopping=self.stopping,
            )
            result = self._attempt(task, node, stage)
        if stage.scratch.exists():
            shutil.rmtree(stage.scratch, ignore_errors=True)
        scrubber, redaction = self.connections.scrubber, Redaction(self._redacted[node.name])
        warnings = map(redaction.of_problem, (*result.warnings, *stage.warnings))
        return replace(
            result,
            duration_ms=round((time.perf_counter() - began) * 1000),
            error=result.error and scrubber.problem(result.error),
            notices=tuple(scrubber.text(redaction.of_text(each)) for each in stage.notices),
            warnings=tuple(scrubber.problem(placed(warning, node)) for warning in warnings),
            destination=result.destination and scrubber.text(result.destination),
        )

    def _attempt(self, task: Task, node: Node, stage: Stage) -> NodeFinished:
        try:
            stage.raise_if_cancelled()
            if isinstance(node, SourceNode):
                return self._load(task, node, stage)
            self._enter_pass(task, stage)
            if isinstance(node, SinkNode):
                return self._write(task, node, stage)
            with self._guarding_sources(node):
                if isinstance(node, PipelineNode):
                    return self._build(node, stage)
                assert isinstance(node, CheckNode)
                return self._check(node, stage)
        except Exception as error:
            if self.stopping.is_set():
                return NodeFinished(name=node.name, kind=node.kind, status="skipped")
            problem = describe_failure(node, error)
            if problem.code == Code.NODE_FAILED:
                problem = self._blame_view(node, stage, problem)
                for name in self._untyped & self.graph.ancestors([node.name]):
                    hint = f"{name} has no rows, so its columns are text: declare its `columns`"
                    problem = replace(problem, hint=hint)
            problem = self._redact(problem, error, node, stage)
            return NodeFinished(name=node.name, kind=node.kind, status="failed", error=problem)

    def _redact(self, problem: Problem, error: Exception, node: Node, stage: Stage) -> Problem:
        redaction = Redaction(self._redacted[node.name])
        if not redaction.names:
            return problem
        if may_quote_data(error):
            problem = replace(problem, message=redaction.of_sql_error(problem.message))
        parents = map(staged, node.upstream)
        return redaction.without_staged_values(redaction.of_problem(problem), stage.db, parents)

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

    def _enter_pass(self, task: Task, stage: Stage) -> None:
        """Give the task's SQL its own bounds, window and parents."""
        window, catalog = self.passes.window(task), self.passes.catalogs[task]
        variables = window_variables(window) if window else {}
        for load in self.passes.loads(task):
            variables |= self._loaded[load].variables
        set_variables(stage.db, variables)
        for parent in self.passes.inputs(task):
            if (home := self.passes.catalogs[parent]) != catalog:
                node, relation = self.graph.nodes[parent.node], f"{home}.{staged(parent.node)}"
                if window and isinstance(node, SourceNode) and (name := node.options.window_column):
                    columns = sql.columns_of(stage.db, relation)
                    relation += f" WHERE {within(window_bounds(columns, name, window, window))}"
                kind = "TABLE" if reads_rowid(self.graph, parent.node) else "VIEW"
                self.staging.borrow(catalog, parent.node, kind, f"FROM {relation}")

    def _load(self, task: Task, node: SourceNode, stage: Stage) -> NodeFinished:
        load = SourceLoad(
            graph=self.graph,
            source=node,
            connector=self.connections[node.connection],
            stage=stage,
            inspect=lambda: self._inspect(node, stage),
        )
        if node.cursor:
            sinks = [
                s for s in self.graph.all(SinkNode, self.passes.tasks) if node.name in s.follows
            ]
            loaded = self._loaded[task] = load.from_position(task.positions[0][1], sinks)
        elif node.partitioning:
            loaded = load.in_windows(self.passes.windows[node.name])
        else:
            is_shown = bool(self.options.preview_rows) or self.options.accepts_shapes
            loaded = load.in_full(every_column=is_shown or self.sinks.former.are_in(node))
            if stage.confirm_unchanged:
                self._in_place[node.name] = stage.confirm_unchanged
        for sink in self.graph.all(SinkNode, node.after_aliases):
            if sink.name in self.passes.tasks:
                stage.notify(f"read after the write of {sink.name}, which is the same entity")
        ranges = (loaded.range,) if loaded.range else ()
        return replace(self._describe(node, stage), data_version=loaded.data_version, ranges=ranges)

    def _inspect(self, node: SourceNode, stage: Stage) -> None:
        if node.options.columns:
            return
        types = {column.type for column in sql.columns_of(stage.db, stage.relation)}
        if (
            types == {"VARCHAR"}
            and not stage.db.execute(f"FROM {stage.relation} LIMIT 1").fetchall()
        ):
            self._untyped.add(node.name)
        policy = self.graph.project.settings.on_source_drift
        if self.options.accepts_shapes:
            accept_shape(node, stage, self.sinks.state)
        elif policy != "ignore":
            records = not self.options.leaves_no_trace
            check_drift(node, stage, self.sinks.state, fails=policy == "fail", records=records)

    def _build(self, node: PipelineNode, stage: Stage) -> NodeFinished:
        is_view = repeats_large_relation(self.graph, node, stage.db)
        kind = "view" if is_view else node.materialization
        created = execute_within(stage.db, f"CREATE {kind} {stage.relation} AS FROM", node.query)
        if node.query.shown != node.query.sql:
            mask_column_names(stage.db, stage.relation, node.query, self.graph.secrets)
        if kind == "table":
            # DuckDB returns the count, unless the query holds a PIVOT without IN.
            return self._describe(node, stage, rows=created[0][0] if created else None)
        # Read through the query and not the view, so that an error has a position in the file.
        [(rows,)] = execute_within(stage.db, "SELECT count(*) FROM", node.query)
        if self.options.preview_rows:
            execute_within(stage.db, "FROM", node.query, f"LIMIT {self.options.preview_rows}")
        return self._describe(node, stage, rows=rows)

    def _check(self, node: CheckNode, stage: Stage) -> NodeFinished:
        if node.caveat:
            stage.notify(f"this check {node.caveat}")
        [(count,)] = execute_within(stage.db, "SELECT count(*) FROM", node.violations)
        result = NodeFinished(name=node.name, kind=node.kind, status="success", rows=count)
        if count == 0:
            return result
        if node.show_samples:
            relation = f"(\n{node.violations.sql}\n)"
            sample = take_sample(stage.db, relation, CHECK_SAMPLE_ROWS, self._redacted[node.name])
            names = masked_names(sample.columns, node.violations, self.graph.secrets)
            result = replace(result, sample=replace(sample, columns=tuple(names)))
        problem = node.location.problem(
            Code.CHECK_FAILED,
            f"{node.short_name} on {node.pipeline} has {count:,} violation{'s' * (count != 1)}",
            f"correct the data or the check. Expected: {node.description}",
        )
        if node.severity == "warn":
            return replace(result, warnings=(problem,))
        return replace(result, status="failed", error=problem)

    def _write(self, task: Task, node: SinkNode, stage: Stage) -> NodeFinished:
        redacted = self._redacted[node.name]
        may_be_untyped = self._untyped and self._untyped & self.graph.ancestors([node.name])
        if may_be_untyped and node.options.strategy != "replace":
            result = self._describe(node, stage)
            if not result.rows:  # A table made now would keep text columns for good.
                address = self.connections[node.connection].address(node.entity, node.options)
                return replace(result, destination=address)
        if node.options.strategy == "merge":
            cursors = [each.column for each in node.filters]
            stage.relation = one_row_a_key(stage, node.options.keys, cursors, redacted)
        advances = {
            load.node: self._loaded[load].advances[node.name]
            for load in self.passes.loads(task)
            if load.node in node.follows
        }
        if self._in_place:
            above = self.graph.ancestors([node.name, *node.gates])
            stage.on_commit = lambda receipt: self._confirm_sources(above)
        window = self.passes.window(task)
        result = self._describe(node, stage)
        renewed = self.sinks.former.renewed(node, partial(self.passes.relation, task), stage)
        return self.sinks.write(result, stage, window, advances, renewed, redacted)

    @contextmanager
    def _guarding_sources(self, node: Node) -> Iterator[None]:
        """A file that is read in place is read by this node, and a change may be why it fails."""
        try:
            yield
        except (QueryFailed, duckdb.Error):
            self._confirm_sources(self.graph.ancestors([node.name]))
            raise
        self._confirm_sources(node.upstream)

    def _confirm_sources(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._in_place:
                self._in_place[name]()

    def _describe(self, node: Node, stage: Stage, rows: int | None = None) -> NodeFinished:
        if rows is None:
            rows = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
        return NodeFinished(
            name=node.name,
            kind=node.kind,
            status="success",
            rows=rows,
            columns=sql.columns_of(stage.db, stage.relation),
            sample=self._sample(node, stage, stage.relation, self.options.preview_rows),
        )

    def _sample(self, node: Node, stage: Stage, relation: str, rows: int) -> Sample | None:
        return take_sample(stage.db, relation, rows, self._redacted[node.name]) if rows else None
