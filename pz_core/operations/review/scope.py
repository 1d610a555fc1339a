"""Which nodes a diff compares, and which each version needs for that."""

from collections.abc import Collection, Iterator

from pz_core.graph import CheckNode, Graph, Node, PipelineNode
from pz_core.operations.review.changes import changed_nodes
from pz_core.operations.review.report import Change, OtherChange


class Scope:
    def __init__(self, old: Graph, new: Graph, selected: Collection[str]) -> None:
        self._old, self._new, self._selected = old, new, selected
        self.changed = changed_nodes(old, new)
        affected = new.descendants(self.changed)
        reported = new.all(Node, affected.intersection(selected))
        self.compared = {n.name for n in reported if isinstance(n, PipelineNode | CheckNode)}
        # What is gone cannot be selected, so it counts only if everything is.
        is_everything = len(selected) == len(new.nodes)
        self._removed = old.ordered(old.nodes.keys() - new.nodes.keys()) if is_everything else []
        gone = [node.name for node in old.all(PipelineNode, self._removed)]
        self.pipelines = [p.name for p in new.all(PipelineNode, new.ordered(self.compared))] + gone
        self.of_new = new.ancestors(self.compared)
        self.of_old = old.ancestors([*(self.compared & old.nodes.keys()), *gone])
        unaffected = new.all(PipelineNode, (self.of_old & self.of_new) - affected)
        self.shared = {node.name for node in unaffected if not node.partitioning}
        """These are built once, for both."""

    def other_changes(self) -> Iterator[OtherChange]:
        old, new = self._old, self._new
        for node in new.all(Node, new.ordered(self.changed.intersection(self._selected))):
            if not isinstance(node, PipelineNode):
                change: Change = "changed" if node.name in old.nodes else "added"
                yield OtherChange(name=node.name, kind=node.kind, change=change)
        for node in old.all(Node, self._removed):
            if not isinstance(node, PipelineNode):
                yield OtherChange(name=node.name, kind=node.kind, change="removed")
