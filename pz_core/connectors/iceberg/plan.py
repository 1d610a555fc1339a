"""Decides what one commit is to add and remove. A file with no row that changes stays as it is."""

from collections.abc import Sequence
from dataclasses import replace

from pyiceberg.schema import Schema

from pz_core import sql
from pz_core.connectors.api import FILE, Bounds, RowChanges, Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.files.writers.exactness import exact_select
from pz_core.connectors.iceberg.manifests import LiveFile, Scope, live_files
from pz_core.connectors.iceberg.scan import copy_rows
from pz_core.connectors.iceberg.schemas import evolved_schema
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import column_types, iceberg_rule
from pz_core.connectors.lakehouse.bounds import key_range, pushable
from pz_core.connectors.lakehouse.changes import find_changes
from pz_core.connectors.lakehouse.operations import acts_on, after_changes, with_total
from pz_core.connectors.lakehouse.reshaping import all_rows_afterwards, reshape_of, types_after
from pz_core.connectors.lakehouse.rows import (
    FittedRows,
    count,
    fit_to_columns,
    has_a_key_twice,
    listed,
    with_every_column,
    within,
)
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.differences import same_key
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.reshape import Reshape, lacks_key
from pz_core.frozen import Frozen

_HELD = "__pz_held"
_GLANCED = "__pz_glanced"
_TOUCHED = "__pz_touched"


class Plan(Frozen, kw_only=True):
    rows: str
    """A subquery of what goes into new files."""
    new_schema: Schema | None
    removed: Sequence[LiveFile] = ()
    scope: Scope = ()
    """The rows on which the plan depends."""
    seen: Sequence[LiveFile] = ()
    """The files that the table had for that scope."""
    counts: RowChanges | None = None


def plan_commit(table: Table, request: Write[WriteOptions], stage: Stage) -> Plan:
    return _Planner(table, request, stage).plan()


def types_to_write(rows: str, stage: Stage) -> dict[str, str]:
    """The DuckDB types in which Iceberg can hold these columns. Raises if one has none."""
    with exact_select(replace(stage, relation=rows), iceberg_rule) as query:
        return dict(sql.columns_of(stage.db, f"({query})"))


class _Planner:
    def __init__(self, table: Table, request: Write[WriteOptions], stage: Stage) -> None:
        self._table = table
        self._request = request
        self._types = column_types(stage.db, table)
        self._stage = with_kept_times(stage, request, self._types)

    def plan(self) -> Plan:
        request, stage = self._request, self._stage
        refuse_other_kind_of_table(stage, request, self._types, self._repeats_a_key)
        if request.options.schema_policy == "follow":
            reshape = reshape_of(self._types, (), iceberg_rule, request.options.keys, stage)
            if reshape.names:
                return self._for_new_columns(reshape)

        rows = fit_to_columns(self._types, (), request, stage)
        whole_rows = with_every_column(rows, self._types | rows.growth.widened)
        types = types_to_write(whole_rows, stage)
        schema = evolved_schema(self._table, types, rewrites_all=False)
        plan = Plan(rows=whole_rows, new_schema=schema)
        strategy = strategy_of(request.options)
        if strategy.overwrites_by_key:
            return self._for_merge(plan, rows)
        if not strategy.removes_other_rows:
            return plan
        if request.window:
            return self._for_window(plan, request.window)
        files = live_files(self._table)
        return replace(plan, removed=files, scope=None, seen=files)

    def _for_new_columns(self, reshape: Reshape) -> Plan:
        table, request, stage = self._table, self._request, self._stage
        kept_types = types_after(reshape, self._types)
        rows = fit_to_columns(kept_types, (), request, stage)
        whole_rows = with_every_column(rows, kept_types | rows.growth.widened)
        schema = evolved_schema(table, types_to_write(whole_rows, stage), rewrites_all=True)
        files = live_files(table)

        def copy_rows_to(relation: str) -> None:
            copy_rows(table, files, list(self._types), relation, stage)

        afterwards, counts = all_rows_afterwards(
            self._types, copy_rows_to, reshape, rows, request, stage
        )
        reshape.announce(stage, request.entity)
        return Plan(
            rows=afterwards, new_schema=schema, removed=files, scope=None, seen=files, counts=counts
        )

    def _for_window(self, plan: Plan, window: Bounds) -> Plan:
        """A file that has rows on both sides of the window's edge is written again."""
        if not self._has_column(window.column):
            return plan  # The column is new, so no row of the table lies in the window.
        scope = self._scope([window])
        seen = live_files(self._table, scope)
        self._glance_at(seen, [find_column(window.column, list(self._types))])
        inside = within(window, "_t")
        removed = self._among(seen, f"FROM {_GLANCED} AS _t WHERE {inside}")
        outside = f"AS _t WHERE {inside} IS NOT TRUE"
        self._hold(self._among(removed, f"FROM {_GLANCED} {outside}"), plan.rows)
        rows = f"(SELECT * EXCLUDE {FILE} FROM {_HELD} {outside} UNION ALL FROM {plan.rows})"
        return replace(plan, rows=rows, removed=removed, scope=scope, seen=seen)

    def _for_merge(self, plan: Plan, rows: FittedRows) -> Plan:
        request, stage = self._request, self._stage
        for key in rows.keys:
            if key not in self._types and not rows.is_empty:
                raise lacks_key(key)
        scope = self._scope_of_merge(rows)
        seen = concerned = live_files(self._table, scope)
        if seen and not request.is_whole and request.on_delete == "ignore":
            self._glance_at(seen, rows.keys)
            given = f"SEMI JOIN {rows.subquery} AS _s ON {same_key(rows.keys)}"
            concerned = self._among(seen, f"FROM {_GLANCED} AS _t {given}")
        self._hold(concerned, plan.rows)

        changes = find_changes(f"(SELECT {listed(rows.names)} FROM {_HELD})", rows, request, stage)
        counts = changes.counts
        if request.is_whole:
            counts = with_total(counts, count(_HELD, stage), request)
        acted_on = f"SEMI JOIN {changes.relation} AS _s ON {acts_on(changes, rows, request)}"
        removed = self._among(concerned, f"FROM {_HELD} AS _t {acted_on}")
        stage.db.execute(
            f"CREATE OR REPLACE TEMP TABLE {_TOUCHED} AS SELECT unnest(?::VARCHAR[]) AS {FILE}",
            [[file.label for file in removed]],
        )
        touched = f"(SELECT * EXCLUDE {FILE} FROM {_HELD} SEMI JOIN {_TOUCHED} USING ({FILE}))"
        afterwards = after_changes(touched, changes, rows, request)
        return replace(
            plan, rows=afterwards, removed=removed, scope=scope, seen=seen, counts=counts
        )

    def _scope_of_merge(self, rows: FittedRows) -> Scope:
        """The rows that have one of the keys, and those that could be deleted or counted."""
        request = self._request
        concerned = [] if rows.is_empty else [key_range(rows, self._stage)]
        if request.is_whole or request.on_delete != "ignore":
            concerned.append(request.window)
        return self._scope(concerned)

    def _scope(self, all_bounds: Sequence[Bounds | None]) -> Scope:
        """None among them stands for all rows."""
        scope = []
        for bounds in all_bounds:
            pushed = None
            if bounds and self._has_column(bounds.column):
                pushed = pushable(bounds, self._types)
            if pushed is None:
                return None
            scope.append(pushed)
        return scope

    def _has_column(self, name: str) -> bool:
        return folded(name) in map(folded, self._types)

    def _repeats_a_key(self) -> bool:
        keys = [find_column(key, list(self._types)) for key in self._request.options.keys]
        self._glance_at(live_files(self._table), keys)
        return has_a_key_twice(_GLANCED, keys, self._stage)

    def _glance_at(self, files: Sequence[LiveFile], names: Sequence[str]) -> None:
        """Stage only these columns, to find out which of the files are needed whole."""
        columns = ", ".join(f"{sql.identifier(name)} {self._types[name]}" for name in names)
        self._stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_GLANCED} ({columns}, {FILE} TEXT)")
        copy_rows(self._table, files, [*names, FILE], _GLANCED, self._stage)

    def _hold(self, files: Sequence[LiveFile], like: str) -> None:
        """Stage the files' rows, in the columns that the table is to have."""
        self._stage.db.execute(
            f"CREATE OR REPLACE TEMP TABLE {_HELD} AS SELECT *, '' AS {FILE} FROM {like} LIMIT 0"
        )
        copy_rows(self._table, files, [*self._types, FILE], _HELD, self._stage)

    def _among(self, files: Sequence[LiveFile], rows: str) -> list[LiveFile]:
        """Those that any of these rows is from."""
        found = self._stage.db.execute(f"SELECT DISTINCT {FILE} {rows}").fetchall()
        labels = {label for (label,) in found}
        return [file for file in files if file.label in labels]
