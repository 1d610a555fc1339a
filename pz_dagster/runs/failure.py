"""Fails a step, naming each node that failed and those that it held back.

Dagster itself shows both kinds alike.
"""

from collections import defaultdict
from collections.abc import Iterator

import dagster as dg

from pz_core import CheckNode, NodeFinished, Problem, RunFinished
from pz_core.errors import listed
from pz_dagster.runs.partitions import by_partition
from pz_dagster.runs.stand_ins import StandIns
from pz_dagster.specs.mapping import AssetMapping

FINAL = "would fail again"
"""In a failure's metadata: what fails for its SQL or its data, as a list of labels."""
_MOST_ERRORS_OF_A_NODE = 5


def step_failure(
    mapping: AssetMapping, finished: RunFinished, stand_ins: StandIns
) -> dg.Failure | None:
    paragraphs, final = [], []
    for result in finished.nodes:
        node, label = mapping.graph.nodes[result.name], mapping.label(result.name)
        if result.error is None or (isinstance(node, CheckNode) and not node.blocking):
            continue
        lines = list(_errors(mapping, result))
        if stored := stand_ins.above(result.name):
            lines.append(f"Its stored inputs: {stored}.")
        if held := [mapping.label(n.name) for n in finished.nodes if _is_held_by(n, result)]:
            lines.append(f"It held back: {listed(held)}.")
        paragraphs.append("\n".join(lines))
        if result.is_final:
            final.append(label)
    if finished.status == "cancelled":
        paragraphs.append("The run was cancelled.")
    if not paragraphs:
        return None
    metadata = {FINAL: dg.MetadataValue.json(final)} if final else {}
    # The engine has already tried again whatever was worth it.
    return dg.Failure("\n\n".join(paragraphs), metadata, allow_retries=False)


def _errors(mapping: AssetMapping, result: NodeFinished) -> Iterator[str]:
    assert result.error is not None
    label = mapping.label(result.name)
    partitions_by_error: dict[Problem, list[str]] = defaultdict(list)
    for partition, each in by_partition(mapping, result).items():
        if each.error:
            partitions_by_error[each.error].append(partition)
    if not partitions_by_error:
        yield f"{label} failed.\n{result.error.render()}"
    errors = list(partitions_by_error.items())
    for error, partitions in errors[:_MOST_ERRORS_OF_A_NODE]:
        yield f"{label} failed in {listed(partitions)}.\n{error.render()}"
    if others := [key for _, partitions in errors[_MOST_ERRORS_OF_A_NODE:] for key in partitions]:
        yield f"It also failed in {listed(others)}."


def _is_held_by(result: NodeFinished, culprit: NodeFinished) -> bool:
    held = any(each.held_by == culprit.name for each in (result, *result.windows))
    return held and result is not culprit
