"""What the page of an asset or a check shows before it has ever run."""

from typing import Any

import dagster as dg

from pz_core import CheckNode, Graph, Node, PipelineNode, SinkNode, SourceNode, markdown
from pz_core.project.checks import CustomSql

PROJECT = "pz/project"
"""In the metadata of every asset that pz defines."""


def description_of(node: Node) -> str:
    """With no SQL in it, since the Catalog shows a description's Markdown as it is typed."""
    text = node.description
    if not text and isinstance(node, SourceNode):
        text = f"Reads {node.full_name}."
    if not text and isinstance(node, SinkNode):
        text = f"{node.strategy.verb} {node.full_name}."
    if not text:
        text = f"Built by {node.location.file}."
    return markdown.plain(text.strip())


def definition_metadata(node: Node, graph: Graph, address: str | None) -> dict[str, Any]:
    # The plain constructors would warn the user of a beta that the user has not chosen.
    file = dg.LocalFileCodeReference.model_construct(
        file_path=str(graph.project.root / node.location.file), line_number=node.location.line
    )
    references = dg.CodeReferencesMetadataValue.model_construct(code_references=[file])
    metadata: dict[str, Any] = {"dagster/code_references": references, PROJECT: graph.name}
    if address:
        metadata["dagster/uri"] = address
    if isinstance(node, PipelineNode):
        metadata["SQL"] = _sql(node.template)
        metadata |= {f"SQL of {name}": _sql(text) for name, text in node.ephemerals.items()}
    return metadata


def check_description(node: CheckNode) -> str:
    text = markdown.plain(node.description or "")
    if isinstance(node.declared, CustomSql):
        text += "\n\n" + markdown.code_block(node.declared.sql, "sql")
    return text


def _sql(text: str) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.md(markdown.code_block(text, "sql"))
