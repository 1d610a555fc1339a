"""What an asset's page shows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dagster as dg

from pz_core import Node, NodeFinished, PipelineNode, markdown
from pz_core.operations import Column

BEHIND = "rows left for another run"
REUSED = "reused"
TARGET_TAG = "pz/target"
"""On a sensor's run, and on a materialization unless its target is `default`."""
FINGERPRINT_TAG = "pz/fingerprint"
"""With the store on, a source's data version is not its fingerprint, so this tag has a digest of
that. A tag may hold only a few kinds of character."""


def definition_metadata(node: Node, root: Path) -> dict[str, Any]:
    # The plain constructors would warn the user of a beta that the user has not chosen.
    file = dg.LocalFileCodeReference.model_construct(
        file_path=str(root / node.location.file), line_number=node.location.line
    )
    references = dg.CodeReferencesMetadataValue.model_construct(code_references=[file])
    return {"dagster/code_references": references}


def materialization_metadata(
    node: Node, result: NodeFinished, lineage: dg.TableColumnLineage | None
) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "dagster/row_count": result.rows,
        "dagster/column_schema": _schema(node, result.columns),
        "duration_seconds": result.duration_ms / 1000,
    }
    if changes := result.changes:
        counts = {
            "rows fetched": changes.fetched,
            "rows inserted": changes.inserted,
            "rows updated": changes.updated,
            "rows deleted": changes.deleted,
            "rows in all": changes.total,
        }
        metadata |= {name: count for name, count in counts.items() if count is not None}
    if result.cdc:
        metadata["replication slot"] = result.cdc.slot
        metadata["WAL held, in bytes"] = result.cdc.retained_bytes
    if result.destination:
        metadata["dagster/uri"] = result.destination
    if result.ranges:
        metadata["range"] = "; ".join(result.ranges)
    if result.behind:
        metadata[BEHIND] = True
    if result.reused:
        metadata[REUSED] = True
    if lineage:
        metadata["dagster/column_lineage"] = lineage
    if notes := [*result.notices, *(warning.message for warning in result.warnings)]:
        metadata["notes"] = "; ".join(notes)
    if result.sample and result.sample.rows:
        metadata["preview"] = dg.MetadataValue.md(
            markdown.table(result.sample.columns, result.sample.rows)
        )
    return metadata


def _schema(node: Node, columns: Iterable[Column]) -> dg.TableSchema:
    notes = node.columns if isinstance(node, PipelineNode) else ()
    described = {n.name.lower(): markdown.escaped(n.description) for n in notes if n.description}
    return dg.TableSchema(
        [dg.TableColumn(name, type_, described.get(name.lower())) for name, type_ in columns]
    )
