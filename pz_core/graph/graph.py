"""The compiled project: its nodes, and the ways along its edges."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pz_core.errors import Problem
from pz_core.graph.nodes import Node, SourceNode
from pz_core.project.loader import Project

N = TypeVar("N", bound=Node)


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    nodes: Mapping[str, Node]
    """By name, parents first."""
    warnings: tuple[Problem, ...]
    project: Project = field(repr=False)
    var_overrides: Mapping[str, Any] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)
    uses_run_values: bool = field(repr=False)
    extra_order: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """`after` edges that come from outside the project's files."""
    before_run_values: "Graph | None" = field(default=None, repr=False)
    """The graph that this one was made from, by giving it a run's id and starting time."""

    @property
    def of_any_run(self) -> "Graph":
        """The same with fixed stand-ins for a run's id and starting time."""
        return self.before_run_values or self

    @property
    def name(self) -> str:
        return self.project.settings.name

    def all(self, kind: type[N], among: Iterable[str] | None = None) -> Iterator[N]:
        nodes = self.nodes.values() if among is None else (self.nodes[name] for name in among)
        return (node for node in nodes if isinstance(node, kind))

    def get(self, kind: type[N], name: str) -> N:
        return next(self.all(kind, [name]))

    def ordered(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._positions.__getitem__)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """`names` and every node whose rows reach them."""
        return reachable(names, lambda name: self.nodes[name].upstream)

    def needed_by(self, names: Iterable[str]) -> set[str]:
        """Their ancestors, the checks that can block them, and all that those need."""
        return reachable(names, lambda name: self.nodes[name].upstream + self.nodes[name].gates)

    def beside_increments(self, among: Iterable[str]) -> set[str]:
        """The nodes whose rows may meet an incremental source's on the way to one of these."""
        return self.ancestors(self.below_increments.intersection(among))

    @cached_property
    def below_increments(self) -> set[str]:
        """The incremental sources, and every node that their rows reach."""
        return self.descendants(source.name for source in self.all(SourceNode) if source.cursor)

    def descendants(self, names: Iterable[str]) -> set[str]:
        """`names` and every node that their rows reach."""
        return reachable(names, self.children.__getitem__)

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for parent in node.upstream:
                children[parent].append(node.name)
        return children

    @cached_property
    def flows(self) -> tuple[frozenset[str], ...]:
        """The parts of the graph that have no edge between them."""
        return _find_flows(self.nodes)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.nodes)}


def _find_flows(nodes: Mapping[str, Node]) -> tuple[frozenset[str], ...]:
    neighbours: dict[str, list[str]] = {name: [] for name in nodes}
    for name, node in nodes.items():
        for parent in filter(nodes.__contains__, node.parents):
            neighbours[name].append(parent)
            neighbours[parent].append(name)
    flows, seen = [], set[str]()
    for name in nodes:
        if name not in seen:
            flows.append(frozenset(reachable([name], neighbours.__getitem__)))
            seen |= flows[-1]
    return tuple(flows)


def reachable(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        for name in step(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found
