"""A few rows of a relation, safe to show."""

import re

from pz_core import sql
from pz_core.engine.events import Sample
from pz_core.graph import Graph, PipelineNode, SourceNode
from pz_core.secrets import MASK

_LONGEST_CELL = 200


def redacted_columns(
    graph: Graph, of_other_projects: frozenset[str] = frozenset()
) -> dict[str, frozenset[str]]:
    """The lower-case column names that are masked in each node.

    A column is masked throughout its flow, or its source's preview would give it away. A
    Python asset may have its rows from any other flow.
    """
    redacted = {}
    for flow in graph.flows:
        has_asset = any(source.is_python_asset for source in graph.all(SourceNode, flow))
        pipelines = graph.all(PipelineNode, None if has_asset else flow)
        notes = (note for node in pipelines for note in node.columns)
        marked = [note.name for note in notes if note.redact]
        for source in graph.all(SourceNode, None if has_asset else flow):
            marked += source.options.redacted_columns
        names = frozenset(name.lower() for name in marked)
        redacted.update(dict.fromkeys(flow, names | of_other_projects if has_asset else names))
    return redacted


def all_redacted(graph: Graph) -> frozenset[str]:
    return frozenset().union(*redacted_columns(graph).values())


def take_sample(db: sql.Database, relation: str, rows: int, redacted: frozenset[str]) -> Sample:
    found = db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {relation} LIMIT {rows}")
    names = tuple(column[0] for column in found.description)
    return Sample(
        columns=names,
        rows=tuple(
            tuple(
                MASK if is_redacted(name, redacted) else shortened(cell)
                for name, cell in zip(names, row, strict=True)
            )
            for row in found.fetchall()
        ),
    )


def is_redacted(name: str, redacted: frozenset[str]) -> bool:
    # A join's second `email` is named `email_1`.
    return name.lower() in redacted or re.sub("(_[0-9]+)+$", "", name.lower()) in redacted


def shortened(cell: str | None) -> str | None:
    if cell is None or len(cell) <= _LONGEST_CELL:
        return cell
    return cell[:_LONGEST_CELL] + "…"
