"""What it takes to run a selection."""

from collections.abc import Iterable
from dataclasses import dataclass

from pz_core.graph import EntityNode, Graph, reachable


@dataclass(frozen=True, kw_only=True)
class Plan:
    graph: Graph
    selected: frozenset[str]
    nodes: tuple[str, ...]
    """The selection, its ancestors and their blocking checks, parents first."""

    @property
    def connections(self) -> list[str]:
        return sorted({node.connection for node in self.graph.all(EntityNode, self.nodes)})

    def waits(self) -> dict[str, list[str]]:
        planned = set(self.nodes)
        return {
            name: [parent for parent in self.graph.nodes[name].waits_for if parent in planned]
            for name in self.nodes
        }


def make_plan(graph: Graph, selected: Iterable[str]) -> Plan:
    chosen = frozenset(selected)
    needed = reachable(chosen, lambda name: graph.nodes[name].upstream + graph.nodes[name].gates)
    return Plan(graph=graph, selected=chosen, nodes=tuple(graph.ordered(needed)))
