"""How a node looks as a Dagster asset."""

import hashlib
import re

import dagster as dg

from pz_core import Node, PipelineNode, SinkNode, SourceNode
from pz_core.operations import entity_kind
from pz_dagster.specs.automation import freshness_policy_of
from pz_dagster.specs.descriptions import description_of
from pz_dagster.specs.partitions import partitions_of


class PzTranslator:
    """Subclass this to change keys, groups or anything else about the assets."""

    def get_asset_spec(self, node: Node) -> dg.AssetSpec:
        """Describe a source, pipeline or sink. Override this and adjust the inherited result.

        Edges and checks are added afterwards, so they follow a new key. An asset with no group
        joins the one that is named after the project.

            class Lakehouse(PzTranslator):
                def get_asset_spec(self, node):
                    return super().get_asset_spec(node).replace_attributes(group_name="lake")
        """
        match node:
            case PipelineNode():
                key = [node.name]
                kinds = {"duckdb"}
                code = node.query.sql
            case SourceNode() | SinkNode():
                key = [node.connection, _plain(node.entity)]
                if isinstance(node, SourceNode) and node.written_by:
                    key.append("loaded")  # The plain key is the sink's.
                kinds = {entity_kind(node)}
                code = f"{node.connector} {node.options.model_dump(exclude_defaults=True)}"
            case _:
                raise TypeError(f"{node.name} is not an asset")
        deps = node.deps if isinstance(node, SourceNode) else ()
        return dg.AssetSpec(
            dg.AssetKey(key),
            deps={dg.AssetKey.from_user_string(dep) for dep in deps},
            description=description_of(node),
            kinds=kinds,
            group_name=node.group,
            tags={_plain(tag)[:63] or "_": "" for tag in node.tags},
            owners=node.owners,
            partitions_def=partitions_of(node.partitioning),
            freshness_policy=freshness_policy_of(node),
            code_version=hashlib.sha256(code.encode()).hexdigest()[:12],
        )


def _plain(text: str) -> str:
    """What Dagster allows in a key or a tag."""
    return re.sub("[^A-Za-z0-9_.-]", "_", text)
