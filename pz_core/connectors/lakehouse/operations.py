"""The changes that a write by key makes, and the rows that they leave."""

from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import RowChanges, Write, WriteOptions, strategy_of
from pz_core.connectors.lakehouse.rows import FittedRows, within
from pz_core.frozen import Frozen

OPERATION = "__pz_operation"
"""A column that says what a change does, as one of the following."""
INSERT, UPDATE, DELETE = "insert", "update", "delete"
END = "end"
"""Closes a version, or marks a row as deleted."""


class Changes(Frozen, kw_only=True):
    relation: str
    """Has the rows' columns and OPERATION. A row that is ended or deleted is the table's own."""
    counts: RowChanges
    end_column: str | None
    """The one that END sets."""
    has_null_keys: bool


def acts_on(changes: Changes, rows: FittedRows, request: Write[WriteOptions]) -> str:
    """SQL that says whether the change `_s` acts on the table's row `_t`. At most one does."""
    keys = map(sql.identifier, rows.keys)
    conditions = [f"_t.{key} IS NOT DISTINCT FROM _s.{key}" for key in keys]
    conditions.append(f"_s.{OPERATION} <> '{INSERT}'")
    is_update = f"_s.{OPERATION} = '{UPDATE}'"
    if changes.end_column:
        conditions.append(f"({is_update} OR _t.{sql.identifier(changes.end_column)} IS NULL)")
    # A key may be in other windows too. In a history it has only one open version.
    if not strategy_of(request.options).keeps_history:
        conditions.append(f"({is_update} OR {within(request.window, '_t')})")
    return " AND ".join(conditions)


def after_changes(
    held: str, changes: Changes, rows: FittedRows, request: Write[WriteOptions]
) -> str:
    """A subquery of what becomes of the rows `held`, with those that are inserted.

    `held` has each column of `rows`. An update leaves its others as they are.
    """
    pairs = f"JOIN {changes.relation} AS _s ON {acts_on(changes, rows, request)}"

    def setting(operation: str, names: list[str]) -> str:
        values = ", ".join(f"_s.{name} AS {name}" for name in map(sql.identifier, names))
        chosen = f"{held} AS _t {pairs} WHERE _s.{OPERATION} = '{operation}'"
        return f"SELECT _t.* REPLACE ({values}) FROM {chosen}"

    parts = [
        f"FROM {held} AS _t ANTI {pairs}",
        setting(UPDATE, rows.names),
        f"SELECT * EXCLUDE {OPERATION} FROM {changes.relation} WHERE {OPERATION} = '{INSERT}'",
    ]
    if changes.end_column:
        parts.append(setting(END, [changes.end_column]))
    return f"({' UNION ALL BY NAME '.join(parts)})"


def with_total(counts: RowChanges, before: int, request: Write[WriteOptions]) -> RowChanges:
    """`before` is how many rows the table had."""
    total = before + counts.inserted
    if strategy_of(request.options).keeps_history:
        total += counts.updated
    elif request.on_delete == "delete":
        total -= counts.deleted
    return replace(counts, total=total)
