"""What is known of an input's columns, before a test gives it any rows."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.extract.cursor import Cursor
from pz_core.engine.extract.rows import StagedRows
from pz_core.engine.staging.queries import set_variables
from pz_core.engine.staging.windows import window_variables
from pz_core.errors import PzError
from pz_core.graph import Graph, Node, PipelineNode, SourceNode, reachable, staged
from pz_core.project.column_types import canonical_type, is_unsized_decimal

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.engine.reuse.shapes import StoredShapes


class Shape(NamedTuple):
    columns: tuple[sql.Column, ...] = ()
    is_whole: bool = False
    """These are surely all of its columns, since the project's own files say so."""
    is_stored: bool = False
    """They are all that it had when it was last run."""


class Shapes:
    """A pipeline's columns are those that its SQL gives over the columns of its sources."""

    def __init__(self, graph: Graph, stage: Stage) -> None:
        """`stage` is in a catalog of its own, which gets an empty table for each known shape."""
        self._graph = graph
        self._stage = stage
        self._db = stage.db
        self._bound: dict[str, Shape | None] = {}

    def of_source(self, source: SourceNode) -> Shape:
        if declared := source.options.staged_columns:
            return Shape(tuple(map(sql.Column._make, declared.items())), is_whole=True)
        return self._stored(source) or Shape()

    def of_pipeline(self, node: PipelineNode) -> Shape:
        self._bind_above(node)
        shape = self._bound[node.name] or self._stored(node) or Shape()
        columns = {column.name.lower(): column for column in shape.columns}
        for note in node.columns:
            known = columns.get(note.name.lower())
            is_sized = known and note.type and is_unsized_decimal(note.type)
            if note.type and not is_sized:
                columns[note.name.lower()] = sql.Column(note.name, canonical_type(note.type))
        return shape._replace(columns=tuple(columns.values()))

    def _bind_above(self, node: PipelineNode) -> None:
        nodes = self._graph.nodes

        def unbound_parents(name: str) -> list[str]:
            parents = node.upstream if name == node.name else nodes[name].upstream
            return [each for each in parents if each in nodes and each not in self._bound]

        if node.name not in self._bound:
            above = reachable([node.name], unbound_parents) - {node.name}
            for each in [*self._graph.all(Node, self._graph.ordered(above)), node]:
                self._bound[each.name] = None
                with suppress(PzError, duckdb.Error):  # `pz validate` says what is wrong with it.
                    self._bound[each.name] = self._bind(each)

    def _bind(self, node: Node) -> Shape | None:
        if isinstance(node, SourceNode):
            return self._bind_source(node)
        assert isinstance(node, PipelineNode)
        parents = [self._bound.get(name) for name in node.upstream]
        # The columns of a PIVOT come from its rows.
        if None in parents or "pivot" in node.query.sql.lower():
            return None
        if node.partitioning:
            set_variables(self._db, window_variables(node.partitioning.window(0)))
        columns = sql.columns_of(self._db, f"(\n{node.query.sql}\n)")
        self._create_empty(node, columns)
        is_whole = all(parent and parent.is_whole for parent in parents)
        return Shape(columns, is_whole=is_whole, is_stored=not is_whole)

    def _bind_source(self, source: SourceNode) -> Shape | None:
        shape = self.of_source(source)
        if not shape.columns:
            return None
        self._create_empty(source, shape.columns)
        if source.cursor:
            Cursor(source, None, self._db).fix_bounds_for(StagedRows(self._db, staged(source.name)))
        return shape

    def _create_empty(self, node: Node, columns: tuple[sql.Column, ...]) -> None:
        replace(self._stage, relation=staged(node.name)).create_empty(dict(columns))

    def _stored(self, node: Node) -> Shape | None:
        is_mirrored = isinstance(node, SourceNode) and node.is_mirrored
        if not (self._graph.project.settings.store or is_mirrored):
            return None
        columns = self._store.of(node)
        return Shape(columns, is_stored=True) if columns else None

    @cached_property
    def _store(self) -> "StoredShapes":
        from pz_core.engine.reuse.shapes import StoredShapes

        return StoredShapes(self._graph, may_connect=False)
