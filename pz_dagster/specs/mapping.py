"""The asset or asset check that each node of a graph stands for."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence

import dagster as dg

from pz_core import CheckNode, Graph, Node, ProjectError, SinkNode, SourceNode
from pz_core.errors import Code
from pz_core.graph import fold, reachable, select_nodes, with_extra_order
from pz_core.operations import entity_addresses
from pz_dagster.specs.automation import eager_condition
from pz_dagster.specs.descriptions import check_description, definition_metadata
from pz_dagster.specs.partitions import can_map, with_partition_mappings
from pz_dagster.specs.translator import PzTranslator


class AssetMapping:
    """`keys` has every asset of the graph, and the specs only those that are loaded.

    A source that is a Python asset has a key and no spec, since it is the user's to define.
    """

    def __init__(
        self,
        graph: Graph,
        translator: PzTranslator,
        key_prefix: Sequence[str],
        select: str | None,
        exclude: str | None,
    ) -> None:
        self.loaded = loaded = select_nodes(graph, select, exclude)
        # From the selectors and not their nodes, or adding a pipeline would rename a sensor.
        digest = hashlib.sha256(repr((select or None, exclude or None)).encode()).hexdigest()
        self._name_suffix = [digest[:6]] if select or exclude else []
        self.graph = graph
        self._key_prefix = key_prefix
        self.default_group = fold("_".join([*key_prefix, graph.name]))
        self._addresses = entity_addresses(graph)
        self.python_assets = {
            source.name: dg.AssetKey.from_user_string(source.entity)
            for source in graph.all(SourceNode)
            if source.is_python_asset
        }
        assets = [node for node in graph.nodes.values() if not isinstance(node, CheckNode)]
        own = [node for node in assets if node.name not in self.python_assets]
        described = {node.name: translator.get_asset_spec(node) for node in own}
        self.keys = {name: spec.key.with_prefix(key_prefix) for name, spec in described.items()}
        self.own = {self.keys[node.name]: node for node in own}
        """The nodes whose assets the project defines, in this load or another."""
        self.keys |= self.python_assets
        _refuse_clashes(assets, lambda node: self.keys[node.name].to_user_string())
        self.specs = {n.name: self._complete(n, described[n.name]) for n in own if n.name in loaded}
        checks = [c for c in graph.all(CheckNode) if c.name in loaded and c.subject in loaded]
        self.check_specs = {node.name: self._check_spec(node) for node in checks}
        _refuse_clashes(checks, lambda node: self.check_specs[node.name].get_python_identifier())
        self.graph = with_extra_order(graph, self._deps_on_own_assets())
        self.unordered: list[tuple[SourceNode, SinkNode]] = []
        """Each source that reads a sink's entity, and that Dagster does not order after it."""
        self._add_deps_on_aliases()
        self.specs = with_partition_mappings(self.specs, self.own)
        self._add_conditions()

    @property
    def name(self) -> str:
        """That of its one step, and the start of the names of what else it defines."""
        return f"pz_{self.graph.name}"

    def qualified(self, name: str) -> str:
        """A name for an op, sensor or schedule that another load of the project does not have."""
        return fold("_".join([*self._key_prefix, name, *self._name_suffix]))

    def label(self, name: str) -> str:
        """A node as Dagster's users know it."""
        node = self.graph.nodes[name]
        if isinstance(node, CheckNode):
            return f"check {self.label(node.subject)}:{node.short_name}"
        return self.keys[name].to_user_string()

    def selected_nodes(self, context: dg.AssetExecutionContext) -> set[str]:
        assets, checks = context.selected_asset_keys, context.selected_asset_check_keys
        return {name for name, spec in self.specs.items() if spec.key in assets} | {
            name for name, spec in self.check_specs.items() if spec.key in checks
        }

    def nodes_of_run(self, context: dg.AssetExecutionContext) -> set[str]:
        """Those that any step of the run materializes, also from another load of the project."""
        keys = context.job_def.asset_layer.executable_asset_keys
        return {node.name for key, node in self.own.items() if key in keys}

    def asset_keys(self, names: set[str]) -> list[dg.AssetKey]:
        return [spec.key for name, spec in self.specs.items() if name in names]

    def check_keys(self, names: set[str]) -> list[dg.AssetCheckKey]:
        return [spec.key for name, spec in self.check_specs.items() if name in names]

    def _complete(self, node: Node, spec: dg.AssetSpec) -> dg.AssetSpec:
        parents = node.upstream + node.after if isinstance(node, SourceNode) else node.upstream
        # What a blocking check refs must be ready in whichever step runs this node.
        gates = (self.graph.nodes[gate] for gate in node.gates)
        parents = tuple(dict.fromkeys([*parents, *(p for gate in gates for p in gate.upstream)]))
        own = {dep.asset_key for dep in spec.deps}
        metadata = definition_metadata(node, self.graph, self._addresses.get(node.name))
        return spec.replace_attributes(
            key=self.keys[node.name],
            deps=[*spec.deps, *(self.keys[p] for p in parents if self.keys[p] not in own)],
            group_name=spec.group_name or self.default_group,
            metadata={**metadata, **spec.metadata},
        )

    def _check_spec(self, node: CheckNode) -> dg.AssetCheckSpec:
        known = (name for name in node.upstream if name in self.specs or name in self.python_assets)
        others = [name for name in known if name != node.subject]
        spec = dg.AssetCheckSpec(
            node.short_name,
            asset=self.keys[node.subject],
            description=check_description(node),
            additional_deps=[self.keys[name] for name in others],
            blocking=node.blocking,
        )
        if not node.partitioning:
            return spec
        # The constructor would warn the user of a preview that the user has not chosen.
        partitioned: dg.AssetCheckSpec = spec._replace(
            partitions_def=self.specs[node.subject].partitions_def
        )
        return partitioned

    def _deps_on_own_assets(self) -> dict[str, tuple[str, ...]]:
        """Edges within the step that only Dagster knows of, and the engine must keep too."""
        edges = {}
        for name, spec in self.specs.items():
            node = self.graph.nodes[name]
            parents = [self.own[d.asset_key].name for d in spec.deps if d.asset_key in self.own]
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
        # Someone else's asset above the sink could lie below the source, which would be a cycle.
        above = reachable([sink.name], lambda name: self.graph.nodes[name].waits_for)
        deps = {
            dep.asset_key for name in above & self.specs.keys() for dep in self.specs[name].deps
        }
        return can_map(sink, source) and deps <= self.own.keys()

    def _add_conditions(self) -> None:
        """Last, since a condition names the asset's deps. One from the translator stays."""
        for name, spec in self.specs.items():
            node = self.graph.nodes[name]
            if node.is_eager and spec.automation_condition is None:
                condition = eager_condition(node, spec, self.own)
                self.specs[name] = spec.replace_attributes(automation_condition=condition)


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
