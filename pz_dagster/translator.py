"""How a node looks as a Dagster asset."""

import re

import dagster as dg

from pz_core import Node, PipelineNode, SinkNode, SourceNode


class PzTranslator:
    """Subclass this to change keys, groups or anything else about the assets."""

    def get_asset_spec(self, node: Node) -> dg.AssetSpec:
        """Describe a source, pipeline or sink. Override this and adjust the inherited result.

        Edges between the project's own assets are added afterwards, so they follow a new key.

            class Lakehouse(PzTranslator):
                def get_asset_spec(self, node):
                    return super().get_asset_spec(node).replace_attributes(group_name="lake")
        """
        match node:
            case PipelineNode():
                return dg.AssetSpec(
                    dg.AssetKey([node.name]),
                    description=node.description,
                    group_name=node.group or "pipelines",
                    kinds={"duckdb"},
                )
            case SourceNode():
                suffix = ["loaded"] if node.written_by else []
                return dg.AssetSpec(
                    dg.AssetKey([node.connection, _key_part(node.entity), *suffix]),
                    description=node.description,
                    group_name="sources",
                )
            case SinkNode():
                return dg.AssetSpec(
                    dg.AssetKey([node.connection, _key_part(node.entity)]),
                    description=node.description,
                    group_name="sinks",
                )
        raise TypeError(f"{node.name} is not an asset")


def _key_part(entity: str) -> str:
    return re.sub("[^A-Za-z0-9_.-]", "_", entity)
