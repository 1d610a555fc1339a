"""The columns that earlier runs have found in a source, for when it cannot be asked."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pz_core.errors import PzError
from pz_core.graph import Graph, SourceNode
from pz_core.sql import Column
from pz_core.state.location import open_state

if TYPE_CHECKING:  # Few commands need the store.
    from pz_core.engine.reuse.shapes import StoredShapes


class KnownShape(NamedTuple):
    columns: Sequence[Column]
    origin: str
    """As in "stored"."""


class KnownShapes:
    def __init__(self, graph: Graph, *, may_connect: bool) -> None:
        self._graph = graph
        self._may_connect = may_connect
        self._found: dict[str, KnownShape | None] = {}

    def of(self, source: SourceNode) -> KnownShape | None:
        if source.name not in self._found:
            self._found[source.name] = self._stored(source) or self._accepted(source)
        return self._found[source.name]

    def _stored(self, source: SourceNode) -> KnownShape | None:
        columns = self._store.of(source)
        return KnownShape(columns, "stored") if columns else None

    @cached_property
    def _store(self) -> "StoredShapes":
        from pz_core.engine.reuse.shapes import StoredShapes

        return StoredShapes(self._graph, may_connect=self._may_connect)

    def _accepted(self, source: SourceNode) -> KnownShape | None:
        project = self._graph.project
        if project.settings.state.connection and not self._may_connect:
            return None
        with suppress(PzError), closing(open_state(project)) as state:
            if columns := state.shape(source.full_name):
                return KnownShape(columns, "accepted")
        return None
