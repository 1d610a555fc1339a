"""Makes the latest stored results of nodes stand in staging, outside any run."""

from dataclasses import field

from pz_core.connectors.api import Context
from pz_core.engine.origins import is_same_origin, origin_of
from pz_core.engine.reuse.decision import ByWindow
from pz_core.engine.reuse.keys import has_other_sql, parent_version, source_basis
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import counted
from pz_core.frozen import Frozen
from pz_core.graph import MAIN_CATALOG, Graph, Node, PipelineNode, SourceNode
from pz_core.store.assets import StoredAsset
from pz_core.store.missed import Missed
from pz_core.store.results import Result
from pz_core.store.slots import Slot
from pz_core.store.store import Store, changed_local_file


class LatestResults(Frozen):
    graph: Graph
    staging: StagingDatabase
    store: Store
    context: Context
    _found: dict[str, ByWindow] = field(default_factory=dict)

    def open(self, node: Node) -> str | None:
        """As `staging.<name>`. If there is none to open, returns the rest of a sentence on why."""
        if isinstance(node, SourceNode) and node.is_python_asset:
            return self._open_python_asset(node)
        results = self._of(node)
        if not results:
            return "has no stored result"
        stored = [result.rows for result in results.values() if result.rows]
        if not all(self.store.is_intact(rows, self.context) for rows in stored):
            return "has a stored result that is gone or damaged"
        if any(map(changed_local_file, stored)):
            return "reads files in place, and has no stored result since they have changed"
        if any(result.is_increment for result in results.values()):
            self.context.notify(f"{node.name} holds only the rows of its last incremental load")
        if cause := self._why_outdated(node):
            self.context.notify(f"{node.name} is out of date, since {cause}")
        relations = StoredRelations(self.staging, self.store, self.context)
        if not node.partitioning:
            relations.open(stored[0], MAIN_CATALOG, node.name)
            return None
        windows = list(results)
        count = counted(len(windows), "window")
        self.context.notify(f"{node.name} holds {count}, from {windows[0]} to {windows[-1]}")
        relations.gather(stored, MAIN_CATALOG, node.name)
        return None

    def _open_python_asset(self, source: SourceNode) -> str | None:
        asset = StoredAsset(self.store, source.entity, self.context)
        parts = asset.parts_within(None)
        found = [self.store.history(s, self.context, asset.target).latest for s in parts.slots]
        stored = [result.rows for result in found if result and result.rows]
        if not stored or not all(self.store.is_intact(rows, self.context) for rows in stored):
            return "has no stored result"
        if parts.missing:
            self.context.notify(f"{source.name} lacks {', '.join(parts.missing)}")
        relations = StoredRelations(self.staging, self.store, self.context)
        relations.gather(stored, MAIN_CATALOG, source.name)
        return None

    def _of(self, node: Node) -> ByWindow:
        if isinstance(node, SourceNode) and node.is_python_asset:
            latest = StoredAsset(self.store, node.entity, self.context).latest
            is_as_stored = latest and not latest.layout and not node.options.columns
            return {None: latest} if latest and is_as_stored else {}
        if node.name not in self._found:
            find = self._of_windows if node.partitioning else self._of_whole
            self._found[node.name] = find(node)
        return self._found[node.name]

    def _of_whole(self, node: Node) -> ByWindow:
        """A source is shown as this target's runs would borrow it."""
        found = [self.store.history(Slot(node.name), self.context).latest]
        if isinstance(node, SourceNode) and self.store.lender:
            lent = self.store.history(Slot(node.name), self.context, self.store.lender).latest
            if lent and self._may_borrow(node, lent):
                found.append(lent)
        latest = max(filter(None, found), key=lambda result: result.made_at, default=None)
        return {None: latest} if latest else {}

    def _may_borrow(self, source: SourceNode, lent: Result) -> bool:
        assert lent.read is not None
        origin = origin_of(self.graph.project, source.connection)
        if source.writers or not is_same_origin(lent.read.connection, origin, is_borrowed=True):
            return False
        if Missed.of(self.graph.project, self.store.lender).outdates(source.name, lent):
            return False
        return not lent.is_increment and lent.basis == source_basis(self.graph, source, None)

    def _of_windows(self, node: Node) -> ByWindow:
        """Those of an earlier partitioning would overlap with these."""
        assert node.partitioning is not None
        results = {}
        for history in self.store.window_histories(node.name, self.context):
            if history.latest and history.latest.basis["partitions"] == str(node.partitioning):
                results[history.slot.window] = history.latest
        return results

    def _why_outdated(self, node: Node) -> str | None:
        """None if it and all above it were built by today's SQL from the latest results."""
        graph = self.graph
        above = graph.ordered(graph.ancestors([node.name]))
        for each in graph.all(Node, above):
            unsteady = [result for result in self._of(each).values() if not result.is_steady]
            if any(Missed.of(graph.project).outdates(each.name, result) for result in unsteady):
                return f"the store has missed a newer result of {each.name}"
        for pipeline in graph.all(PipelineNode, above):
            for window, result in self._of(pipeline).items():
                built = f"{pipeline.name} was built" + (f" for {window}" if window else "")
                if has_other_sql(graph, pipeline, result):
                    return f"{built} with other SQL or vars"
                for name in pipeline.upstream:
                    of_parent = self._of(graph.nodes[name])
                    parent = of_parent.get(window) or of_parent.get(None)
                    if parent and parent.version != parent_version(result, name):
                        return f"{built} from another version of {name}"
        return None
