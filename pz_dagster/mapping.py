"""The asset or asset check that each node of a graph stands for."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence

import dagster as dg

from pz_core import CheckNode, Graph, Node, ProjectError, SinkNode, SourceNode, markdown
from pz_core.errors import Code
from pz_core.graph import fold, reachable, select_nodes, with_extra_order
from pz_dagster.metadata import definition_metadata
from pz_dagster.translator import PzTranslator


class AssetMapping:
    """`keys` has every asset of the graph, and the specs only those that are `loaded`."""

    def __init__(
        self,
        graph: Graph,
        translator: PzTranslator,
        key_prefix: Sequence[str],
        select: str | None,
        exclude: str | None,
    ) -> None:
        loaded = select_nodes(graph, select, exclude)
        # From the selectors and not their nodes, or adding a pipeline would rename a sensor.
        digest = hashlib.sha256(repr((select or None, exclude or None)).encode()).hexdigest()
        self._name_suffix = [digest[:6]] if select or exclude else []
        self.graph = graph
        self._key_prefix = key_prefix
        assets = [node for node in graph.nodes.values() if not isinstance(node, CheckNode)]
        described = {node.name: translator.get_asset_spec(node) for node in assets}
        self.keys = {name: spec.key.with_prefix(key_prefix) for name, spec in described.items()}
        _refuse_clashes(assets, lambda node: self.keys[node.name].to_user_string())
        self.specs = {
            n.name: self._complete(n, described[n.name]) for n in assets if n.name in loaded
        }
        checks = [c for c in graph.all(CheckNode) if c.name in loaded and c.subject in loaded]
        self.check_specs = {node.name: self._check_spec(node) for node in checks}
        _refuse_clashes(checks, lambda node: self.check_specs[node.name].get_python_identifier())
        self.graph = with_extra_order(graph, self._deps_on_own_assets())
        self.unordered: list[tuple[SourceNode, SinkNode]] = []
        """Each source that reads a sink's entity, and that Dagster does not order after it."""
        self._add_deps_on_aliases()

    def qualified(self, name: str) -> str:
        """A name for an op, sensor or schedule that another load of the project does not have."""
        return fold("_".join([*self._key_prefix, name, *self._name_suffix]))

    def selected_nodes(self, context: dg.AssetExecutionContext) -> set[str]:
        assets, checks = context.selected_asset_keys, context.selected_asset_check_keys
        return {name for name, spec in self.specs.items() if spec.key in assets} | {
            name for name, spec in self.check_specs.items() if spec.key in checks
        }

    def nodes_of_run(self, context: dg.AssetExecutionContext) -> set[str]:
        """Those that any step of the run materializes, also from another load of the project."""
        keys = context.job_def.asset_layer.executable_asset_keys
        return {name for name, key in self.keys.items() if key in keys}

    def asset_keys(self, names: set[str]) -> list[dg.AssetKey]:
        return [spec.key for name, spec in self.specs.items() if name in names]

    def check_keys(self, names: set[str]) -> list[dg.AssetCheckKey]:
        return [spec.key for name, spec in self.check_specs.items() if name in names]

    def selection(self, names: set[str]) -> dg.AssetSelection:
        assets = dg.AssetSelection.assets(*self.asset_keys(names)).without_checks()
        checks = self.check_keys(names)
        return assets | dg.AssetSelection.checks(*checks) if checks else assets

    def _complete(self, node: Node, spec: dg.AssetSpec) -> dg.AssetSpec:
        parents = node.upstream + node.after if isinstance(node, SourceNode) else node.upstream
        # What a blocking check refs must be ready in whichever step runs this node.
        gates = (self.graph.nodes[gate] for gate in node.gates)
        parents = tuple(dict.fromkeys([*parents, *(p for gate in gates for p in gate.upstream)]))
        own = {dep.asset_key for dep in spec.deps}
        return spec.replace_attributes(
            key=self.keys[node.name],
            deps=[*spec.deps, *(self.keys[p] for p in parents if self.keys[p] not in own)],
            group_name=spec.group_name or fold("_".join([*self._key_prefix, self.graph.name])),
            metadata={**definition_metadata(node, self.graph.project.root), **spec.metadata},
        )

    def _check_spec(self, node: CheckNode) -> dg.AssetCheckSpec:
        others = [name for name in node.upstream if name != node.subject and name in self.specs]
        return dg.AssetCheckSpec(
            node.short_name,
            asset=self.keys[node.subject],
            description=markdown.escaped(node.description or ""),
            additional_deps=[self.keys[name] for name in others],
            blocking=node.blocking,
        )

    def _deps_on_own_assets(self) -> dict[str, tuple[str, ...]]:
        """Edges within the step that only Dagster knows of, and the engine must keep too."""
        names = {key: name for name, key in self.keys.items()}
        edges = {}
        for name, spec in self.specs.items():
            node = self.graph.nodes[name]
            parents = [names[dep.asset_key] for dep in spec.deps if dep.asset_key in names]
            if name in parents:
                message = f"{spec.key.to_user_string()} is this asset's own key, so it is no dep"
                hint = "give the asset that produces it another key, or use key_prefix"
                raise ProjectError(node.location.problem(Code.ASSET_KEY_CLASH, message, hint))
            if extra := tuple(parent for parent in parents if parent not in node.parents):
                edges[name] = extra
        return edges

    def _add_deps_on_aliases(self) -> None:
        """Orders the steps of a sink and of a source that reads its entity under another name."""
        for source in self.graph.all(SourceNode, self.specs):
            names = sorted(set(source.after_aliases) - set(source.after))
            for sink in self.graph.all(SinkNode, names):
                if self._may_depend(source, sink):
                    spec = self.specs[source.name]
                    self.specs[source.name] = spec.merge_attributes(deps=[self.keys[sink.name]])
                else:
                    self.unordered.append((source, sink))

    def _may_depend(self, source: SourceNode, sink: SinkNode) -> bool:
        partitionings = {str(node.partitioning) for node in (source, sink) if node.partitioning}
        # Someone else's asset above the sink could lie below the source, which would be a cycle.
        above = reachable([sink.name], lambda name: self.graph.nodes[name].waits_for)
        deps = {
            dep.asset_key for name in above & self.specs.keys() for dep in self.specs[name].deps
        }
        return len(partitionings) < 2 and deps <= set(self.keys.values())


def _refuse_clashes(nodes: Iterable[Node], identity: Callable[[Node], Hashable]) -> None:
    first: dict[Hashable, Node] = {}
    problems = []
    for node in nodes:
        other = first.setdefault(identity(node), node)
        if other is not node:
            both = f"{node.name} and {other.name} ({other.location})"
            message = f"{both} are both {identity(node)} in Dagster"
            hint = "rename one, or give it another key in PzTranslator.get_asset_spec"
            problems.append(node.location.problem(Code.ASSET_KEY_CLASH, message, hint))
    if problems:
        raise ProjectError(*problems)
