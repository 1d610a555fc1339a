"""How each strategy commits rows to a table that exists.

The connector lists its strategies from here, so the driver is imported only within the functions.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pz_core import sql
from pz_core.connectors.api import APPEND, MERGE, REPLACE, Strategy

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable
    from pyarrow import RecordBatchReader

    from pz_core.connectors.delta.rows import FittedRows


@dataclass(frozen=True, kw_only=True)
class Commit:
    table: "DeltaTable"
    rows: "FittedRows"
    batches: "RecordBatchReader"
    """The same rows, for the driver to pull."""
    properties: "CommitProperties"


def _append(commit: Commit) -> None:
    from deltalake import write_deltalake

    write_deltalake(
        commit.table,
        commit.batches,
        mode="append",
        schema_mode="merge" if commit.rows.adds_columns else None,
        commit_properties=commit.properties,
    )


def _replace(commit: Commit) -> None:
    from deltalake import write_deltalake

    write_deltalake(
        commit.table,
        commit.batches,
        mode="overwrite",
        predicate=commit.rows.window,
        schema_mode="merge" if commit.rows.adds_columns else None,
        commit_properties=commit.properties,
    )


def _merge(commit: Commit) -> None:
    rows = commit.rows
    if rows.is_empty:  # The driver's merge of no rows would not add their columns.
        _append(commit)
        return
    matching = " AND ".join(f"t.{key} = s.{key}" for key in map(sql.identifier, rows.keys))
    values = {name: f"s.{name}" for name in map(sql.identifier, rows.names)}
    merger = commit.table.merge(
        commit.batches,
        matching,
        source_alias="s",
        target_alias="t",
        merge_schema=rows.adds_columns,
        commit_properties=commit.properties,
    )
    merger.when_matched_update(values).when_not_matched_insert(values).execute()


WRITERS: Mapping[Strategy, Callable[[Commit], None]] = {
    APPEND: _append,
    REPLACE: _replace,
    MERGE: _merge,
}
