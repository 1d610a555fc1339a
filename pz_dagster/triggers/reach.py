"""A project's graph with the user's own assets in it, which only Dagster knows of."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, TypeVar

import dagster as dg

from pz_core import CheckNode, Graph, Node, SinkNode, SourceNode
from pz_core.errors import listed
from pz_core.graph import reachable
from pz_dagster.specs.descriptions import PROJECT
from pz_dagster.specs.mapping import AssetMapping

N = TypeVar("N", bound=Node)
AssetGraph = Any
"""Dagster's, which has no public name."""


class Reach:
    """Has the nodes of the project by name, and each other asset above one by "asset <key>"."""

    def __init__(self, mapping: AssetMapping, assets: AssetGraph | None) -> None:
        """With no `assets`, it knows only the project."""
        self.mapping = mapping
        self._graph = graph = mapping.graph
        self._assets: AssetGraph = assets
        self._names = {key: name for name, key in mapping.keys.items()}
        self._others = dict(mapping.python_assets)
        self._parents = {
            name: list(
                node.upstream + node.after if isinstance(node, SourceNode) else node.upstream
            )
            for name, node in graph.nodes.items()
        }
        self._add_others()
        self._children: dict[str, list[str]] = defaultdict(list)
        for name, parents in self._parents.items():
            for parent in parents:
                self._children[parent].append(name)

    def _add_others(self) -> None:
        pending = [*self.mapping.specs, *self._others] if self._assets else []
        while pending:
            name = pending.pop()
            asset = self._asset(name)
            if asset is None:
                continue
            for key in sorted(asset.parent_keys - {asset.key}):
                if key not in self._names:
                    if PROJECT in self._assets.get(key).metadata:
                        continue  # Another project has triggers of its own.
                    self._names[key] = other = f"asset {key.to_user_string()}"
                    self._others[other], self._parents[other] = key, []
                    pending.append(other)
                if name in self._others or self._names[key] in self._others:
                    self._parents[name].append(self._names[key])

    def _asset(self, name: str) -> Any:
        key = self.key_of(name)
        return self._assets.get(key) if self._assets and key and self._assets.has(key) else None

    def key_of(self, name: str) -> dg.AssetKey | None:
        """None for a check."""
        return self._others.get(name) or self.mapping.keys.get(name)

    def label(self, name: str) -> str:
        key = self.key_of(name)
        return key.to_user_string() if key else self.mapping.label(name)

    def labels(self, names: Iterable[str]) -> str:
        return listed(sorted(map(self.label, names)))

    def own(self, kind: type[N], names: Iterable[str]) -> list[N]:
        """The project's nodes of one kind among these, parents first."""
        return list(self._graph.all(kind, self._graph.ordered(self._graph.nodes.keys() & names)))

    def others_among(self, names: Iterable[str]) -> set[str]:
        return self._others.keys() & names

    @cached_property
    def for_selectors(self) -> Graph:
        """The graph in which a `+` passes through each source that is a Python asset."""
        nodes = dict(self._graph.nodes)
        for name in self.mapping.python_assets:
            above = reachable(self._parents[name], self._parents_beyond_project)
            nodes[name] = replace(nodes[name], upstream=tuple(sorted(above & nodes.keys())))
        return replace(self._graph, nodes=nodes)

    def _parents_beyond_project(self, name: str) -> list[str]:
        return [] if name in self._graph.nodes else self._parents[name]

    def downstream(self, names: Iterable[str]) -> set[str]:
        """All that a change reaches, through read-backs and the user's assets."""
        return reachable(names, self._children.__getitem__)

    def parents_of(self, name: str) -> list[str]:
        return self._parents[name]

    def held_back_by(self, failed: set[str]) -> set[str]:
        nodes = self._graph.nodes.values()
        held: set[str] = set()
        while more := failed - held:
            held |= self.downstream(more)
            failed = held | {node.name for node in nodes if not held.isdisjoint(node.gates)}
            for check in self.own(CheckNode, held):
                if check.blocking:
                    failed |= self.others_among(self._children[check.subject])
        return held

    def needed_by(self, names: Iterable[str]) -> set[str]:
        """As the graph's, and on through the user's assets to the results that those are given."""
        sinks = {sink.name for sink in self._graph.all(SinkNode)}

        def needs(name: str) -> Iterable[str]:
            if name in self._others:
                return set(self._parents[name]) - sinks
            return self._graph.nodes[name].upstream + self._graph.nodes[name].gates

        return reachable(names, needs)

    def with_assets_between(self, selected: set[str]) -> set[str]:
        """Also with the project's own that lead to or from those, since only they order the steps.

        A sink that is not selected is not written, so no way leads through it.
        """
        unwritten = {sink.name for sink in self._graph.all(SinkNode)} - selected

        def below(names: set[str]) -> set[str]:
            return reachable(names, lambda name: set(self._children[name]) - unwritten)

        def above(names: set[str]) -> set[str]:
            return reachable(names, lambda name: set(self._parents[name]) - unwritten)

        between = below(selected) & above(selected)
        others = self.others_among(between)
        return selected | (between & (below(others) | above(others)))

    def left_to_conditions(self, names: set[str]) -> set[str]:
        """Those that `automation: eager` runs by itself, with all below them, once a parent has."""
        nodes = self._graph.nodes

        def is_eager(name: str) -> bool:
            return name in nodes and bool(self._parents[name]) and nodes[name].is_eager

        def assets_below(name: str) -> list[str]:
            return [each for each in self.downstream([name]) if self.key_of(each)]

        eager = {n for n in names if is_eager(n) and all(map(is_eager, assets_below(n)))}
        return self.downstream(eager)

    def first_partitioned(self, names: Iterable[str]) -> Node | None:
        """Among those of the project's own that are loaded."""
        loaded = self.mapping.specs.keys() | self.mapping.check_specs.keys()
        own = self.own(Node, loaded.intersection(names))
        return next((node for node in own if node.partitioning), None)

    def partitions_of(self, name: str) -> dg.PartitionsDefinition[str] | None:
        if name in self._others:
            asset = self._asset(name)
            return asset.partitions_def if asset and asset.is_materializable else None
        spec = self.mapping.specs.get(name) or self.mapping.check_specs.get(name)
        return spec.partitions_def if spec else None

    def in_order(self, names: set[str]) -> list[str]:
        """Parents first."""
        order = TopologicalSorter(self._parents).static_order()
        return [name for name in order if name in names]

    def asset_keys(self, names: set[str]) -> list[dg.AssetKey]:
        """Those that can be materialized here."""
        return [*self.mapping.asset_keys(names), *sorted(self._keys_of_others(names))]

    def check_keys(self, names: set[str]) -> list[dg.AssetCheckKey]:
        """With the user's checks of the user's assets, and the blocking ones of the project's."""
        of_others = self._users_checks_of(self._keys_of_others(names))
        blocking = self.blocking_checks_of(self.mapping.asset_keys(names))
        return [*self.mapping.check_keys(names), *sorted(of_others | blocking)]

    def blocking_checks_of(self, assets: Iterable[dg.AssetKey]) -> set[dg.AssetCheckKey]:
        """The user's own. pz runs those of the project whether they are selected or not."""
        return {key for key in self._users_checks_of(set(assets)) if self._assets.get(key).blocking}

    def _users_checks_of(self, assets: set[dg.AssetKey]) -> set[dg.AssetCheckKey]:
        if not self._assets:
            return set()
        own = {spec.key for spec in self.mapping.check_specs.values()}
        return {key for key in self._assets.asset_check_keys - own if key.asset_key in assets}

    def _keys_of_others(self, names: set[str]) -> set[dg.AssetKey]:
        """A partial load takes those that lead to an asset of its own.

        It also takes what they read from another load, since Python builds no input for itself.
        """
        others = {
            n for n in self.others_among(names) if self.mapping.asset_keys(self.downstream([n]))
        }
        above = self.own(Node, names & reachable(others, self.parents_of))
        inputs = {node.name for node in above if not isinstance(node, SinkNode)}
        keys: set[dg.AssetKey] = set()
        for name in others | (inputs - self.mapping.loaded):
            asset = self._asset(name)
            if asset and asset.is_materializable:
                made_together = dg.AssetSelection.assets(asset.key).required_multi_asset_neighbors()
                keys |= made_together.resolve(self._assets)
        return keys


class Reached(dg.AssetSelection):
    """A selection that is worked out once the project has been merged with the user's assets."""

    def __init__(self, mapping: AssetMapping, choose: Callable[[Reach], set[str]]) -> None:
        self._mapping = mapping
        self._choose = choose

    def resolve_inner(self, asset_graph: AssetGraph, allow_missing: bool) -> set[dg.AssetKey]:
        reach = Reach(self._mapping, asset_graph)
        return set(reach.asset_keys(self._choose(reach)))

    def to_serializable_asset_selection(self, asset_graph: AssetGraph) -> dg.AssetSelection:
        """What the UI shows as the target."""
        return dg.AssetSelection.assets(*sorted(self.resolve(asset_graph)))

    def resolve_checks_inner(
        self, asset_graph: AssetGraph, allow_missing: bool
    ) -> set[dg.AssetCheckKey]:
        reach = Reach(self._mapping, asset_graph)
        return set(reach.check_keys(self._choose(reach)))
