"""What a materialization shows, and the marks that pz later looks for on it."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg

from pz_core import Node, NodeFinished, PipelineNode, Sample, SinkNode, markdown
from pz_core.operations import Column

BEHIND = "rows left for another run"
REUSED = "reused"
STORED_VERSION = "pz/version"
"""Where the data version is not the store's: in a range of partitions, and of a Python asset."""
STORED_AT = "pz/stored_at"
STORED_FOR = "pz/targets"
"""Of a Python asset: the targets whose stores have it."""
TARGET_TAG = "pz/target"
"""On a sensor's run, and on a materialization unless its target is `default`."""
FINGERPRINT_TAG = "pz/fingerprint"
"""With the store on, a source's data version is not its fingerprint, so this tag has a digest of
that. A tag may hold only a few kinds of character."""
PARTLY_TAG = "pz/partly"
"""On a partition whose run has failed in another partition of the same asset."""
DATA_VERSION_TAG = "dagster/data_version"


def materialization_metadata(node: Node, result: NodeFinished) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        **_counts(node, result),
        "dagster/column_schema": schema(result.columns, _described(node)),
        "duration_seconds": result.duration_ms / 1000,
    }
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
    if notes := [*result.notices, *(warning.message for warning in result.warnings)]:
        metadata["notes"] = "; ".join(notes)
    return metadata | preview(result.sample)


def _counts(node: Node, result: NodeFinished) -> dict[str, int]:
    counts = {"dagster/row_count": result.rows}
    if node.partitioning:
        counts["dagster/partition_row_count"] = result.rows
    elif isinstance(node, SinkNode):
        counts = {"dagster/row_count": result.rows_in_all, "rows in this load": result.rows}
    if changes := result.changes:
        counts |= {
            "rows fetched": changes.fetched,
            "rows inserted": changes.inserted,
            "rows updated": changes.updated,
            "rows deleted": changes.deleted,
            "rows in all": changes.total,
        }
    return {name: count for name, count in counts.items() if count is not None}


def preview(sample: Sample | None) -> dict[str, Any]:
    if sample is None or not sample.rows:
        return {}
    return {"preview": dg.MetadataValue.md(markdown.table(sample.columns, sample.rows))}


def schema(columns: Iterable[Column], described: Mapping[str, str]) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(name, type_, described.get(name.lower())) for name, type_ in columns]
    )


def _described(node: Node) -> dict[str, str]:
    notes = node.columns if isinstance(node, PipelineNode) else ()
    return {
        note.name.lower(): markdown.plain(note.description) for note in notes if note.description
    }
