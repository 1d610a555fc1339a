"""Holds a pipeline's columns to what its sidecar says of them."""

from collections.abc import Sequence

from pz_core.errors import Code, Problem, suggest
from pz_core.graph import PipelineNode
from pz_core.project.column_types import has_type
from pz_core.sql import Column


def contract_breaches(pipeline: PipelineNode, columns: Sequence[Column]) -> list[Problem]:
    """One for each column with a `type` that the pipeline lacks, or gives another."""
    types = {column.name.lower(): column.type for column in columns}
    breaches = []
    for note in pipeline.columns:
        if note.type is None:
            continue
        found = types.get(note.name.lower())
        if found is None:
            message = f"{pipeline.name} has no column '{note.name}', which its contract promises"
            hint = suggest(note.name, dict(columns), "select it, or remove it from `columns`")
        elif not has_type(found, note.type):
            message = f"'{note.name}' is {found} in {pipeline.name}, but must be {note.type}"
            hint = f"cast it in {pipeline.location.file}, or change the `type`"
        else:
            continue
        breaches.append(note.at("type").problem(Code.BROKEN_CONTRACT, message, hint))
    return breaches


def described_in_vain(pipeline: PipelineNode, columns: Sequence[Column]) -> list[Problem]:
    """Warnings for other columns that it lacks. One that is only redacted may be an ancestor's."""
    names = {column.name.lower() for column in columns}
    return [
        note.at("name").problem(
            Code.NO_SUCH_DESCRIBED,
            f"'{note.name}' is described, but {pipeline.name} has no such column",
            suggest(note.name, dict(columns), "remove it from `columns`"),
        )
        for note in pipeline.columns
        if note.name.lower() not in names
        and note.type is None
        and (note.description or not note.redact)
    ]
