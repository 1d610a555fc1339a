"""The columns that the store knows a node to have had."""

from contextlib import suppress
from functools import cached_property

from pz_core.connectors.api import Context
from pz_core.engine.reuse.keys import source_basis
from pz_core.errors import ProjectError
from pz_core.graph import Graph, Node, SourceNode
from pz_core.sql import Column
from pz_core.store.assets import StoredAsset
from pz_core.store.location import open_store
from pz_core.store.mirrors import DamagedMirror, find_mirror
from pz_core.store.results import Result
from pz_core.store.shelf import StoreUnusable
from pz_core.store.slots import Slot
from pz_core.store.store import Store


class StoredShapes:
    """It opens no rows and changes nothing. A store that cannot be used knows nothing."""

    def __init__(self, graph: Graph, *, may_connect: bool) -> None:
        self._graph = graph
        self._may_connect = may_connect

    @cached_property
    def _store(self) -> Store | None:
        with suppress(ProjectError):  # Its connection lacks a credential.
            store = open_store(self._graph.project)
            if self._may_connect or not store.is_remote:
                return store
        return None

    def of(self, node: Node) -> tuple[Column, ...] | None:
        if self._store is None:
            return None
        with suppress(StoreUnusable, DamagedMirror):
            if isinstance(node, SourceNode) and node.is_python_asset:
                return self._of_python_asset(self._store, node)
            if self._graph.project.settings.store:
                return self._of_results(self._store, node)
            if isinstance(node, SourceNode) and node.is_mirrored:
                mirror = find_mirror(self._store, node.name)
                return mirror.contents.columns if mirror and mirror.contents.count else None
        return None

    def _of_python_asset(self, store: Store, source: SourceNode) -> tuple[Column, ...] | None:
        asset = StoredAsset(store, source.entity, Context())
        for slot in reversed(asset.parts_within(None).slots):
            result = store.history(slot, Context(), asset.target).latest
            if result and result.rows and (result.count or slot.window is None):
                return result.rows.columns
        return None

    def _of_results(self, store: Store, node: Node) -> tuple[Column, ...] | None:
        histories = [store.history(Slot(node.name), Context())]
        if node.partitioning:
            histories += store.window_histories(node.name, Context())
        if store.lender and isinstance(node, SourceNode):
            histories.append(store.history(Slot(node.name), Context(), store.lender))
        results = [each for h in histories for each in h.results if self._tells_of(node, each)]
        newest = max(results, key=lambda result: result.made_at, default=None)
        return newest.rows.columns if newest and newest.rows else None

    def _tells_of(self, node: Node, result: Result) -> bool:
        """Other options may give a source other columns, and a load with no rows has no types."""
        if not isinstance(node, SourceNode):
            return result.read is None
        options = source_basis(self._graph, node, None)["options"]
        is_typed = result.read is not None and not result.read.is_untyped
        return is_typed and result.basis["options"] == options
