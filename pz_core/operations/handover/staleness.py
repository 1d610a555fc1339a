"""Whether the latest results of a node and its ancestors are what the project would make now."""

from dataclasses import field

from pz_core.engine.reuse.keys import has_other_sql, parent_version, source_basis
from pz_core.frozen import Frozen
from pz_core.graph import Graph, Node, PipelineNode, SourceNode
from pz_core.operations.handover.session import Session
from pz_core.store.results import Result
from pz_core.store.slots import Slot


class Staleness(Frozen):
    session: Session
    graph: Graph
    _found: dict[Slot, Result | None] = field(default_factory=dict)

    def made_otherwise(self, name: str, window: str | None) -> str | None:
        """As by another load of the project, a run with other vars, or older SQL. In words."""
        for node, result in self._above(name, window):
            if isinstance(node, PipelineNode) and has_other_sql(self.graph, node, result):
                return f"{node.name} was built with other SQL or vars"
            if isinstance(node, SourceNode):
                options = source_basis(self.graph, node, None)["options"]
                if result.basis["options"] != options:
                    return f"{node.full_name} was read with other options"
        return None

    def left_behind(self, name: str, window: str | None) -> str | None:
        results = {node.name: result for node, result in self._above(name, window)}
        for node in self.graph.all(PipelineNode, results):
            for parent in filter(results.__contains__, node.upstream):
                if results[parent].version != parent_version(results[node.name], parent):
                    return f"{node.name} was built from another version of {parent}"
        return None

    def _above(self, name: str, window: str | None) -> list[tuple[Node, Result]]:
        found = []
        for node in self.graph.all(Node, self.graph.ordered(self.graph.ancestors([name]))):
            slot = Slot(node.name, window if node.partitioning else None)
            if isinstance(node, SourceNode) and node.is_python_asset:
                continue
            if slot not in self._found:
                self._found[slot] = self.session.store.history(slot, self.session.context).latest
            if result := self._found[slot]:
                found.append((node, result))
        return found
