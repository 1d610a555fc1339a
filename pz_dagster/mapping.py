"""The asset or asset check that each node of a graph stands for."""

from collections.abc import Callable, Hashable, Iterable

import dagster as dg

from pz_core import CheckNode, Graph, Node, ProjectError, SourceNode
from pz_core.errors import Code
from pz_dagster.translator import PzTranslator


class AssetMapping:
    """Each mapping is keyed by node name."""

    def __init__(self, graph: Graph, translator: PzTranslator) -> None:
        self.graph = graph
        assets = [node for node in graph.nodes.values() if not isinstance(node, CheckNode)]
        described = {node.name: translator.get_asset_spec(node) for node in assets}
        self.keys = {name: spec.key for name, spec in described.items()}
        _refuse_clashes(assets, lambda node: self.keys[node.name].to_user_string())
        self.specs = {node.name: self._with_edges(node, described[node.name]) for node in assets}
        self.check_specs = {node.name: self._check_spec(node) for node in graph.all(CheckNode)}
        _refuse_clashes(
            graph.all(CheckNode), lambda node: self.check_specs[node.name].get_python_identifier()
        )

    def selected_nodes(self, context: dg.AssetExecutionContext) -> set[str]:
        assets, checks = context.selected_asset_keys, context.selected_asset_check_keys
        return {name for name, key in self.keys.items() if key in assets} | {
            name for name, spec in self.check_specs.items() if spec.key in checks
        }

    def _with_edges(self, node: Node, spec: dg.AssetSpec) -> dg.AssetSpec:
        parents = node.upstream + node.after if isinstance(node, SourceNode) else node.upstream
        own = {dep.asset_key for dep in spec.deps}
        return spec.merge_attributes(
            deps=[key for p in parents if (key := self.keys[p]) not in own]
        )

    def _check_spec(self, node: CheckNode) -> dg.AssetCheckSpec:
        return dg.AssetCheckSpec(
            node.short_name,
            asset=self.keys[node.pipeline],
            description=node.description,
            additional_deps=[self.keys[name] for name in node.upstream if name != node.pipeline],
            blocking=node.blocking,
        )


def _refuse_clashes(nodes: Iterable[Node], identity: Callable[[Node], Hashable]) -> None:
    first: dict[Hashable, Node] = {}
    problems = [
        node.location.problem(
            Code.ASSET_KEY_CLASH,
            f"{node.name} and {other.name} ({other.location}) are both {identity(node)} in Dagster",
            "rename one, or give it another key in PzTranslator.get_asset_spec",
        )
        for node in nodes
        if (other := first.setdefault(identity(node), node)) is not node
    ]
    if problems:
        raise ProjectError(*problems)
