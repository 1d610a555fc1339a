"""How each strategy commits rows to a table that exists.

The connector lists its strategies from here, so the driver is imported only within the functions.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from pz_core import sql
from pz_core.connectors.api import APPEND, MERGE, REPLACE, SCD2, Strategy
from pz_core.connectors.lakehouse.operations import DELETE, END, INSERT, OPERATION, UPDATE, Changes
from pz_core.frozen import Frozen

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable
    from pyarrow import RecordBatchReader

    from pz_core.connectors.delta.rows import DeltaRows


class Commit(Frozen, kw_only=True):
    table: "DeltaTable"
    rows: "DeltaRows"
    batches: "RecordBatchReader"
    """The same rows, for the driver to pull."""
    properties: "CommitProperties"
    changes: Changes | None
    keeps_history: bool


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


def _apply_changes(commit: Commit) -> None:
    """The batches are those of `commit.changes`."""
    rows, changes = commit.rows, commit.changes
    assert changes is not None
    equals = "IS NOT DISTINCT FROM" if changes.has_null_keys else "="
    matching = [f"(_t.{key} {equals} _s.{key})" for key in map(sql.identifier, rows.keys)]
    if commit.keeps_history:
        end = sql.identifier(changes.end_column)
        matching += [f"_t.{end} IS NULL", f"_s.{OPERATION} <> '{INSERT}'"]
    merger = commit.table.merge(
        commit.batches,
        " AND ".join(matching),
        source_alias="_s",
        target_alias="_t",
        merge_schema=rows.adds_columns,
        commit_properties=commit.properties,
    )
    values = {name: f"_s.{name}" for name in map(sql.identifier, rows.names)}
    merger.when_matched_update(values, f"_s.{OPERATION} = '{UPDATE}'")
    # A key may be in other windows too. In a history it has only one open version.
    within = "true" if commit.keeps_history else rows.window_of_target or "true"
    merger.when_matched_delete(f"_s.{OPERATION} = '{DELETE}' AND {within}")
    if changes.end_column:
        end = sql.identifier(changes.end_column)
        merger.when_matched_update({end: f"_s.{end}"}, f"_s.{OPERATION} = '{END}' AND {within}")
    merger.when_not_matched_insert(values, f"_s.{OPERATION} = '{INSERT}'").execute()


def overwrite_with_new_columns(commit: Commit) -> None:
    from deltalake import write_deltalake

    write_deltalake(
        commit.table,
        commit.batches,
        mode="overwrite",
        schema_mode="overwrite",
        partition_by=commit.rows.partition_by or None,
        commit_properties=commit.properties,
    )


WRITERS: Mapping[Strategy, Callable[[Commit], None]] = {
    APPEND: _append,
    REPLACE: _replace,
    MERGE: _apply_changes,
    SCD2: _apply_changes,
}
