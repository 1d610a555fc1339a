"""Binds each node of a project in turn, over tables that have columns and no rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.loader import conform
from pz_core.engine.connections import Connections
from pz_core.engine.contracts import contract_breaches, described_in_vain
from pz_core.engine.execution.failures import describe_failure, placed
from pz_core.engine.extract.cursor import Cursor
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.staging.queries import QueryFailed, execute_within, set_variables
from pz_core.engine.staging.windows import window_variables
from pz_core.errors import Code, ConnectorError, Problem, suggest
from pz_core.graph import (
    CheckNode,
    Graph,
    Node,
    PipelineNode,
    SinkNode,
    SourceNode,
    read_request,
    refresh_request,
    staged,
    write_request,
)
from pz_core.operations.cdc import capturing
from pz_core.operations.known_shapes import KnownShapes
from pz_core.operations.read_backs import columns_after_write
from pz_core.parsing.parser import Parser

_WITH_ROWS = ("SourceLoad", "Pipeline")


@dataclass
class Validator:
    graph: Graph
    connections: Connections
    reachable: set[str]
    """The connections that may be asked for columns."""
    known_shapes: KnownShapes
    stage: Stage
    asks_destinations: bool
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    """The nodes that were checked. A source or a pipeline then has an empty table."""
    _foreseen: set[str] = field(default_factory=set)
    """The nodes whose types come from a write yet to be made, which may change them."""
    _parser: Parser = field(default_factory=Parser)

    @property
    def _db(self) -> sql.Database:
        return self.stage.db

    def check_connection(self, name: str) -> None:
        try:
            self.connections[name].check(self.stage)
        except ConnectorError as error:
            problem = error.problems[0]
            place = self.graph.project.connection(name).settings.location
            message = f"{name}: {problem.message}"
            self.problems.append(place.problem(problem.code, message, problem.hint))
            self.reachable.remove(name)

    def bind(self, node: Node) -> None:
        if not self.bound.issuperset(node.upstream):
            return  # The parent's own problem or warning covers it.
        if node.partitioning:
            set_variables(self._db, window_variables(node.partitioning.window(0)))
        try:
            if isinstance(node, SourceNode):
                self._bind_source(node)
            elif isinstance(node, PipelineNode):
                self._bind_pipeline(node)
            elif isinstance(node, CheckNode):
                execute_within(self._db, "FROM", node.violations, "LIMIT 0")
                self.bound.add(node.name)
            elif isinstance(node, SinkNode):
                self._bind_sink(node)
        except QueryFailed as failure:
            self.problems.append(replace(failure.problems[0], code=Code.UNBOUND_SQL))
        except Exception as error:
            self.problems.append(describe_failure(node, error))

    def column_names(self) -> dict[str, list[str]]:
        """Of each source and pipeline that is bound."""
        nodes = [node for node in self.graph.all(Node, self.bound) if node.kind in _WITH_ROWS]
        return {n.name: list(dict(sql.columns_of(self._db, staged(n.name)))) for n in nodes}

    def check_redactions(self) -> None:
        """Warn of a redacted name that no column has: misspelt, it leaves the real one in sight."""
        for node in self.graph.all(PipelineNode, self.graph.ordered(self.bound)):
            notes = [note for note in node.columns if note.redact]
            if not notes:
                continue
            relations = map(staged, self.graph.ancestors([node.name]))
            known = {column.name for each in relations for column in sql.columns_of(self._db, each)}
            for note in notes:
                if note.name.lower() not in map(str.lower, known):
                    message = f"'{note.name}' is redacted, but {node.name} has no such column"
                    hint = suggest(note.name, known)
                    self.warnings.append(note.at("name").problem(Code.NOT_CHECKED, message, hint))

    def _bind_pipeline(self, node: PipelineNode) -> None:
        if self._parser.tree(node.query.sql) is None:
            hint = "list the values, as in PIVOT ... ON year IN (2025, 2026), to have it checked"
            self._leave_unchecked(node, "a PIVOT without IN takes its columns from the data", hint)
            return
        execute_within(self._db, f"CREATE TABLE {staged(node.name)} AS FROM", node.query, "LIMIT 0")
        columns = sql.columns_of(self._db, staged(node.name))
        breaches = contract_breaches(node, columns)
        if node.name in self._foreseen:
            self.warnings += breaches
        else:
            self.problems += breaches
        self.warnings += described_in_vain(node, columns)
        self.bound.add(node.name)

    def _bind_sink(self, sink: SinkNode) -> None:
        stage = Stage(db=self._db, relation=staged(sink.pipeline), scratch=self.stage.scratch)
        names = [column.name for column in sql.columns_of(self._db, stage.relation)]
        options = sink.options
        for name in (
            *options.keys,
            *options.ignore_columns,
            options.updated_at,
            options.window_column,
        ):
            if name:
                find_column(name, names)
        if self.asks_destinations and sink.connection in self.reachable:
            self.connections[sink.connection].check_write(
                write_request(sink, token="0" * 32), stage
            )
            self.warnings += [placed(warning, sink.location) for warning in stage.warnings]
        self.bound.add(sink.name)

    def _bind_source(self, node: SourceNode) -> None:
        stage = Stage(
            db=self._db, relation=staged(node.name), scratch=self.stage.scratch / node.name
        )
        writer = self.graph.get(SinkNode, node.written_by) if node.written_by else None
        declared = node.options.staged_columns
        if self._read_columns(node, stage):
            if declared:
                conform(declared, stage)
            self.warnings += [placed(warning, node.location) for warning in stage.warnings]
        elif declared:
            stage.create_empty(declared)
        elif writer and writer.pipeline in self.bound:
            self._bind_read_back(node, writer, stage)
        elif shape := self.known_shapes.of(node):
            stage.create_empty(dict(shape.columns))
            self.notices.append(
                f"{node.full_name} was not asked, so its {shape.origin} shape served"
            )
        else:
            other = f"materialize {node.entity}" if node.is_python_asset else "use --connect"
            hint = f"declare its `columns`, or {other}"
            self._leave_unchecked(node, "its columns are not known", hint)
            return
        if node.cursor:
            self._bind_cursor(node, StagedRows(self._db, stage.relation))
        self.bound.add(node.name)

    def _bind_read_back(self, node: SourceNode, writer: SinkNode, stage: Stage) -> None:
        present: Sequence[sql.Column] = ()
        if node.connection in self.reachable:
            with suppress(ConnectorError), stage.aside() as aside:  # It may have yet to be written.
                request = replace(read_request(self.graph.nodes, node), columns_only=True)
                self.connections[node.connection].read(request, aside)
                present = sql.columns_of(self._db, aside.relation)
        if not present and (shape := self.known_shapes.of(node)):
            present = shape.columns
        columns = columns_after_write(self.graph, writer, present, stage)
        if not set(columns.items()) <= set(present):
            self._foreseen |= self.graph.descendants([node.name])
        stage.create_empty(columns)

    def _bind_cursor(self, node: SourceNode, rows: StagedRows) -> None:
        cursor = Cursor(node, None, self._db)
        column = column_named(cursor.name, rows.columns)
        if column.type == "VARCHAR" and not node.options.columns:  # It may have no rows yet.
            cursor.fix_bounds_of_empty_load()
            rows.retype_empty(column, cursor.type)
        else:
            cursor.fix_bounds(column.type)

    def _read_columns(self, node: SourceNode, stage: Stage) -> bool:
        """False if the source cannot be asked, or has yet to be made."""
        if node.connection not in self.reachable or node.after or node.is_python_asset:
            return False
        request = replace(read_request(self.graph.nodes, node), columns_only=True)
        try:
            if node.is_captured:
                refresh = refresh_request(self.graph.nodes, node, self.graph.project.target_name)
                capturing(self.connections, node.connection).check_capture(refresh)
            self.connections[node.connection].read(request, stage)
        except ConnectorError as error:
            is_empty_until_written = node.written_by and node.options.columns
            is_made_later = node.deps or node.after_aliases or is_empty_until_written
            if error.problems[0].code == Code.NOT_FOUND and is_made_later:
                return False
            raise
        return True

    def _leave_unchecked(self, node: Node, reason: str, hint: str) -> None:
        message = f"{node.name} and what reads it were not checked: {reason}"
        self.warnings.append(node.location.problem(Code.NOT_CHECKED, message, hint))
