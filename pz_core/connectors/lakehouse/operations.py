"""The changes that a write by key makes, and the rows that they leave."""

from dataclasses import dataclass, replace

from pz_core import sql
from pz_core.connectors.api import RowChanges, Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.lakehouse.rows import FittedRows, within

OPERATION = "__pz_operation"
"""A column that says what a change does, as one of the following."""
INSERT, UPDATE, DELETE = "insert", "update", "delete"
END = "end"
"""Closes a version, or marks a row as deleted."""


@dataclass(frozen=True, kw_only=True)
class Changes:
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
    held: str, changes: Changes, rows: FittedRows, request: Write[WriteOptions], stage: Stage
) -> str:
    """A subquery of what becomes of the rows `held`, with those that are inserted.

    `held` has each column of `rows`. An update leaves its others as they are.
    """
    operation = f"_s.{OPERATION}"
    values = []
    for name, _ in sql.columns_of(stage.db, held):
        column = sql.identifier(name)
        if name in rows.names:
            setting = [UPDATE, END] if name == changes.end_column else [UPDATE]
            is_set = f"{operation} IN {sql.literal(setting)}"
            values.append(f"if({is_set}, _s.{column}, _t.{column}) AS {column}")
        else:
            values.append(f"_t.{column}")
    acting = acts_on(changes, rows, request)
    staying = (
        f"SELECT {', '.join(values)} FROM {held} AS _t LEFT JOIN {changes.relation} AS _s "
        f"ON {acting} WHERE {operation} IS DISTINCT FROM '{DELETE}'"
    )
    new = f"SELECT * EXCLUDE {OPERATION} FROM {changes.relation} WHERE {OPERATION} = '{INSERT}'"
    return f"({staying} UNION ALL BY NAME {new})"


def with_total(counts: RowChanges, before: int, request: Write[WriteOptions]) -> RowChanges:
    """`before` is how many rows the table had."""
    total = before + counts.inserted
    if strategy_of(request.options).keeps_history:
        total += counts.updated
    elif request.on_delete == "delete":
        total -= counts.deleted
    return replace(counts, total=total)
