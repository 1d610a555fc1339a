"""Which nodes a diff compares, and which each version needs for that."""

from collections.abc import Collection, Iterator

from pz_core.errors import counted
from pz_core.graph import Graph, Node, PipelineNode, SourceNode, downstream_of
from pz_core.operations.review.changes import changed_nodes
from pz_core.operations.review.commits import Commit
from pz_core.operations.review.report import Change, OtherChange


class Scope:
    def __init__(self, commit: Commit, new: Graph, selected: Collection[str]) -> None:
        old = commit.graph
        self._old, self._new, self._selected = old, new, selected
        self.changed = changed_nodes(commit, new)
        affected = downstream_of(new, self.changed, with_aliases=True)
        self.read_back = _below_read_backs(new, affected)
        """By node, a source whose rows would come from a write that a diff does not make."""
        reported = affected.intersection(selected)
        sources = {source.name for source in new.all(SourceNode)}
        self.compared = reported - sources - self.read_back.keys()
        # What is gone cannot be selected, so it is always reported.
        self._removed = old.ordered(old.nodes.keys() - new.nodes.keys())
        gone = [node.name for node in old.all(PipelineNode, self._removed)]
        self.pipelines = [p.name for p in new.all(PipelineNode, new.ordered(reported))] + gone
        self.of_new = new.ancestors(self.compared)
        self.of_old = old.ancestors([*(self.compared & old.nodes.keys()), *gone])
        unaffected = new.all(PipelineNode, (self.of_old & self.of_new) - affected)
        self.shared = {node.name for node in unaffected if not node.partitioning}
        """These are built once, for both."""

    def notes(self) -> Iterator[str]:
        if outside := self.changed.difference(self._selected):
            yield f"the selection leaves out {counted(len(outside), 'changed node')}"

    def other_changes(self) -> Iterator[OtherChange]:
        old, new = self._old, self._new
        for node in new.all(Node, new.ordered(self.changed.intersection(self._selected))):
            if not isinstance(node, PipelineNode):
                change: Change = "changed" if node.name in old.nodes else "added"
                yield OtherChange(name=node.name, kind=node.kind, change=change)
        for node in old.all(Node, self._removed):
            if not isinstance(node, PipelineNode):
                yield OtherChange(name=node.name, kind=node.kind, change="removed")


def _below_read_backs(graph: Graph, affected: set[str]) -> dict[str, SourceNode]:
    return {
        name: source
        for source in graph.all(SourceNode, graph.ordered(affected))
        if affected.intersection(source.after + source.after_aliases)
        for name in graph.descendants([source.name])
    }
