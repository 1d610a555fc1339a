"""Decides what one commit is to hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial

import pyarrow as pa
from deltalake import DeltaTable, Field
from deltalake.schema import PrimitiveType

from pz_core.connectors.api import APPEND, RowChanges, Stage, Write, strategy_of
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.read import copy_rows
from pz_core.connectors.delta.rows import DeltaRows, fit_rows, generated_columns
from pz_core.connectors.delta.strategies import WRITERS, Commit, overwrite_with_new_columns
from pz_core.connectors.delta.types import arrow_schema, column_types, delta_rule
from pz_core.connectors.lakehouse.bounds import key_range
from pz_core.connectors.lakehouse.changes import find_changes
from pz_core.connectors.lakehouse.operations import Changes, with_total
from pz_core.connectors.lakehouse.reshaping import (
    all_rows_afterwards,
    reshape_of,
    types_after,
    would_lose,
)
from pz_core.connectors.lakehouse.rows import count, has_a_key_twice
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.differences import same_key
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.reshape import Reshape, lacks_key
from pz_core.frozen import Frozen

_HELD = "__pz_held"


class CommitPlan(Frozen, kw_only=True):
    rows: DeltaRows
    relation: str
    """What the driver is given."""
    write: Callable[[Commit], None]
    changes_nothing: bool = False
    changes: Changes | None = None
    counts: RowChanges | None = None
    own_fields: Mapping[str, pa.Field] = field(default_factory=dict)
    """The driver drops the NOT NULL of a column that arrives as nullable, if it changes any."""


def plan_commit(
    table: DeltaTable | None, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan:
    names = list(column_types(stage.db, table)) if table else []
    stage = with_kept_times(stage, request, names)
    if table:
        repeats_a_key = partial(_repeats_a_key, table, request.options.keys, stage)
        refuse_other_kind_of_table(stage, request, names, repeats_a_key)
    follows = request.options.schema_policy == "follow"
    if follows and table and (plan := _for_new_columns(table, request, stage)):
        return plan

    strategy = strategy_of(request.options)
    rows = fit_rows(table, request, stage)
    plan = CommitPlan(
        rows=rows,
        relation=rows.subquery,
        write=WRITERS[strategy],
        changes_nothing=rows.is_empty and not rows.adds_columns and not strategy.removes_other_rows,
        own_fields=_fields_of(table) if table and rows.adds_columns else {},
    )
    if not strategy.overwrites_by_key:
        return plan
    if table is None:
        inserted = count(rows.subquery, stage)
        total = inserted if request.is_whole else None
        return replace(plan, counts=RowChanges(inserted=inserted, total=total))
    return _for_differences(table, plan, request, stage)


def _repeats_a_key(table: DeltaTable, keys: Sequence[str], stage: Stage) -> bool:
    types = column_types(stage.db, table)
    names = [find_column(key, list(types)) for key in keys]
    with stage.aside() as held:
        held.create_empty({name: types[name] for name in names})
        copy_rows(table, names, held.relation, stage)
        return has_a_key_twice(held.relation, names, stage)


def _for_new_columns(
    table: DeltaTable, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan | None:
    """Delta drops or retypes a column only by an overwrite."""
    old_types, generated = column_types(stage.db, table), generated_columns(table)
    reshape = reshape_of(old_types, generated, delta_rule, request.options.keys, stage)
    if not reshape.names:
        return None
    _refuse_what_an_overwrite_loses(table, reshape, request.entity)
    rows = fit_rows(table, request, stage, types=types_after(reshape, old_types))
    copy_rows_to = partial(copy_rows, table, list(old_types), stage=stage)
    afterwards, counts = all_rows_afterwards(old_types, copy_rows_to, reshape, rows, request, stage)
    reshape.announce(stage, request.entity)
    fields = {name: own for name, own in _fields_of(table).items() if name not in reshape.names}
    return CommitPlan(
        rows=rows,
        relation=afterwards,
        write=overwrite_with_new_columns,
        counts=counts,
        own_fields=fields,
    )


def _refuse_what_an_overwrite_loses(table: DeltaTable, reshape: Reshape, entity: str) -> None:
    lost = [f"its generated column '{name}'" for name in generated_columns(table)]
    partitions = table.metadata().partition_columns
    lost += [f"its partitions by '{name}'" for name in partitions if name in reshape.dropped]
    if lost:
        raise would_lose(lost[0], entity)


def _for_differences(
    table: DeltaTable, plan: CommitPlan, request: Write[DeltaWriteOptions], stage: Stage
) -> CommitPlan:
    rows, existing = plan.rows, column_types(stage.db, table)
    for key in rows.keys:
        if key not in existing and not rows.is_empty:
            raise lacks_key(key)
    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_HELD} AS FROM {rows.subquery} LIMIT 0")
    names = [name for name in rows.names if name in existing]
    if request.is_whole or request.on_delete != "ignore":
        copy_rows(table, names, _HELD, stage)
    elif not rows.is_empty:
        is_given = f"EXISTS (FROM {rows.subquery} AS _s WHERE {same_key(rows.keys)})"
        copy_rows(table, names, _HELD, stage, bounds=key_range(rows, stage), condition=is_given)

    changes = find_changes(_HELD, rows, request, stage)
    counts = changes.counts
    if request.is_whole:
        counts = with_total(counts, count(_HELD, stage), request)
    plan = replace(plan, relation=changes.relation, changes=changes, counts=counts)
    if not counts.is_nothing:
        if changes.end_column and changes.end_column not in existing:
            # The merge has to compare it. A column with no values changes no row.
            table.alter.add_columns(Field(changes.end_column, PrimitiveType("timestamp")))
        return replace(plan, changes_nothing=False)
    # The driver's merge of no rows would not add their columns.
    no_rows = f"(FROM {rows.subquery} LIMIT 0)"
    return replace(
        plan, relation=no_rows, write=WRITERS[APPEND], changes_nothing=not rows.adds_columns
    )


def _fields_of(table: DeltaTable) -> dict[str, pa.Field]:
    return {each.name: each for each in arrow_schema(table)}
