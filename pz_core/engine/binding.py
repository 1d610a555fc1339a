"""Binds all of a project's SQL against its sources' real columns, loading no rows."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.registry import connector_class
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.loader import conform
from pz_core.engine.connections import Connections
from pz_core.engine.failures import QueryFailed, describe_failure, execute_within, placed
from pz_core.engine.increments import Increment, set_variables
from pz_core.engine.redaction import Redaction
from pz_core.engine.samples import redacted_columns
from pz_core.engine.staging import Staging
from pz_core.engine.windows import window_variables
from pz_core.errors import Code, ConnectorError, Problem, ProjectError, suggest
from pz_core.graph import (
    CheckNode,
    EntityNode,
    Graph,
    Node,
    PipelineNode,
    SinkNode,
    SourceNode,
    read_request,
    staged,
)
from pz_core.parsing.parser import Parser


def bind_project(graph: Graph, *, connect: bool = False) -> list[Problem]:
    """Returns warnings, and raises one `ProjectError` with every problem."""
    local = {
        source.connection
        for source in graph.all(SourceNode)
        if not connector_class(graph.project.connection(source.connection)).abilities.remote
    }
    used = {node.connection for node in graph.all(EntityNode)} if connect else local
    if connect and (keeper := graph.project.settings.state.connection):
        used.add(keeper)
    connections = Connections(graph, sorted(used))
    with tempfile.TemporaryDirectory() as folder, closing(Staging(graph.project)) as staging:
        staging.open(Path(folder), in_memory=True)
        with staging.cursor() as db:
            binder = _Binder(graph, connections, used, db, Path(folder))
            for name in sorted(used) if connect else ():
                binder.check_connection(name)
            for node in graph.nodes.values():
                binder.bind(node)
            binder.check_redactions()
    redaction = Redaction(frozenset().union(*redacted_columns(graph).values()))

    def masked(problems: list[Problem]) -> list[Problem]:
        return [connections.scrubber.problem(redaction.of_problem(each)) for each in problems]

    if binder.problems:
        raise ProjectError(*dict.fromkeys(masked(binder.problems)))
    return masked(binder.warnings)


@dataclass
class _Binder:
    graph: Graph
    connections: Connections
    reachable: set[str]
    db: sql.Database
    scratch: Path
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    _bound: set[str] = field(default_factory=set)
    _parser: Parser = field(default_factory=Parser)

    def bind(self, node: Node) -> None:
        if not self._bound.issuperset(node.upstream):
            return  # The parent's own problem or warning covers it.
        if node.partitioning:
            set_variables(self.db, window_variables(node.partitioning.window(0)))
        try:
            if isinstance(node, SourceNode):
                self._source(node)
            elif isinstance(node, PipelineNode):
                self._pipeline(node)
            elif isinstance(node, CheckNode):
                execute_within(self.db, "FROM", node.violations, "LIMIT 0")
        except QueryFailed as failure:
            self.problems.append(replace(failure.problems[0], code=Code.UNBOUND_SQL))
        except Exception as error:
            self.problems.append(describe_failure(node, error))

    def check_connection(self, name: str) -> None:
        try:
            self.connections[name].check(Stage(db=self.db, relation="", scratch=self.scratch))
        except ConnectorError as error:
            problem, place = (
                error.problems[0],
                self.graph.project.connection(name).settings.location,
            )
            self.problems.append(
                place.problem(problem.code, f"{name}: {problem.message}", problem.hint)
            )
            self.reachable.remove(name)

    def check_redactions(self) -> None:
        """A misspelt name would leave the real column in plain sight."""
        for node in self.graph.all(PipelineNode, self.graph.ordered(self._bound)):
            notes = [note for note in node.columns if note.redact]
            staged_nodes = self.graph.ancestors([node.name]) if notes else ()
            known = {c.name for n in staged_nodes for c in sql.columns_of(self.db, staged(n))}
            for note in notes:
                if note.name.lower() not in map(str.lower, known):
                    message = f"'{note.name}' is redacted, but {node.name} has no such column"
                    hint = suggest(note.name, known)
                    self.warnings.append(note.at("name").problem(Code.NOT_CHECKED, message, hint))

    def _pipeline(self, node: PipelineNode) -> None:
        if self._parser.tree(node.query.sql) is None:
            hint = "list the values, as in PIVOT ... ON year IN (2025, 2026), to have it checked"
            self._leave_unchecked(node, "a PIVOT without IN takes its columns from the data", hint)
            return
        execute_within(self.db, f"CREATE TABLE {staged(node.name)} AS FROM", node.query, "LIMIT 0")
        self._bound.add(node.name)

    def _source(self, node: SourceNode) -> None:
        stage = Stage(db=self.db, relation=staged(node.name), scratch=self.scratch / node.name)
        writer = self.graph.get(SinkNode, node.written_by).pipeline if node.written_by else None
        if self._read_columns(node, stage):
            if node.options.columns:
                conform(node.options.columns, stage)
            self.warnings += [placed(warning, node) for warning in stage.warnings]
        elif node.options.columns:
            stage.create_empty(node.options.columns)
        elif writer and writer in self._bound:
            self.db.execute(f"CREATE TABLE {stage.relation} AS FROM {staged(writer)}")
        else:
            self._leave_unchecked(
                node, "its columns are not known", "declare its `columns`, or use --connect"
            )
            return
        if node.cursor:
            self._bind_cursor(node, stage)
        self._bound.add(node.name)

    def _bind_cursor(self, node: SourceNode, stage: Stage) -> None:
        types = dict(sql.columns_of(self.db, stage.relation))
        name, increment = find_column(node.cursor or "", list(types)), Increment(node, None, stage)
        if types[name] == "VARCHAR" and not node.options.columns:  # It may have no rows yet.
            increment.fix_bounds_of_empty_load()
            retype = f"ALTER {sql.identifier(name)} TYPE {increment.type}"
            self.db.execute(f"ALTER TABLE {stage.relation} {retype}")
        else:
            increment.fix_bounds(types[name])

    def _read_columns(self, node: SourceNode, stage: Stage) -> bool:
        if node.connection not in self.reachable or node.after:
            return False
        request = replace(read_request(self.graph.nodes, node), columns_only=True)
        try:
            self.connections[node.connection].read(request, stage)
        except ConnectorError as error:
            made_later = (
                node.deps or node.after_aliases or (node.written_by and node.options.columns)
            )
            if error.problems[0].code == Code.NOT_FOUND and made_later:
                return False
            raise
        return True

    def _leave_unchecked(self, node: Node, reason: str, hint: str) -> None:
        message = f"{node.name} and what reads it were not checked: {reason}"
        self.warnings.append(node.location.problem(Code.NOT_CHECKED, message, hint))
