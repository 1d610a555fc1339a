"""What aggregates, windows and DISTINCT ON do to new rows.

They are right where each group is read whole, or where they only pick a key's latest row.
"""

from collections.abc import Sequence
from dataclasses import replace

from pz_core.compiler.incremental.faults import Faults
from pz_core.compiler.incremental.rows import Rows, WindowCall
from pz_core.compiler.incremental.scope import Scope
from pz_core.compiler.incremental.terms import Column
from pz_core.frozen import Frozen
from pz_core.parsing.trees import Tree, arguments

_BY_GREATEST = ("arg_max", "argmax", "max_by", "arg_max_null", "arg_max_nulls_last")
_FIRST = ("first", "first_value", "any_value", "arbitrary")
_LOOKING_AHEAD = ("lead", "ntile", "percent_rank", "cume_dist")
_NUMBERING = ("row_number", "rank", "dense_rank")


class Grouping(Frozen):
    scope: Scope
    faults: Faults

    def aggregated(self, rows: Rows, keys: tuple[Column, ...], calls: Sequence[Tree]) -> Rows:
        rows = replace(rows, is_grouped=True)
        if rows.has_whole_groups(keys):
            return rows
        for call in calls:
            if not self._picks_latest(rows, call):
                fault = self.faults.partial_groups(call, _name(call), rows, keys)
                return replace(rows, whole_by=()).with_faults(fault)
        if not calls:
            return rows
        return rows.with_faults(self.faults.latest_rows(calls[0], rows, keys))

    def windowed(self, rows: Rows, call: Tree) -> Rows:
        keys = tuple(map(self.scope.column, call["partitions"]))
        if not rows.new_in:
            window = WindowCall(at=call, keys=keys, settled_by=self._settled_by(call))
            orders = call["orders"]
            if call["function_name"] in _NUMBERING and orders and orders[0]["type"] == "DESCENDING":
                window = replace(window, countdown=self.scope.column(call))
            return replace(rows, whole_windows=(*rows.whole_windows, window))
        if rows.has_whole_groups(keys):
            return rows
        partial = self.faults.partial_groups(call, f"{_name(call)} OVER", rows, keys)
        latest = self.faults.latest_rows(call, rows, keys)
        if call["function_name"] in _NUMBERING and self._puts_latest_first(rows, call["orders"]):
            return rows.with_faults(
                replace(partial, unless_first_of=self.scope.column(call)), latest
            )
        return rows.with_faults(latest if self._picks_latest(rows, call) else partial)

    def distinct_on(self, rows: Rows, targets: Sequence[Tree], orders: Sequence[Tree]) -> Rows:
        keys = tuple(map(self.scope.column, targets))
        if rows.has_whole_groups(keys):
            return rows
        deciding = [each for each in orders if self.scope.column(each["expression"]) not in keys]
        if self._puts_latest_first(rows, deciding):
            return rows.with_faults(self.faults.latest_rows(targets[0], rows, keys))
        return rows.with_faults(self.faults.partial_groups(targets[0], "DISTINCT ON", rows, keys))

    def _settled_by(self, call: Tree) -> Column:
        """The column that orders a window which looks only at the rows before."""
        if not call["orders"]:
            return frozenset()
        first = call["orders"][0]
        if call["function_name"] in _NUMBERING:
            return self.scope.column(first["expression"])
        looks_ahead = call["function_name"] in _LOOKING_AHEAD or "FOLLOWING" in call["end"]
        if looks_ahead or first["type"] == "DESCENDING":
            return frozenset()
        return self.scope.column(first["expression"])

    def _picks_latest(self, rows: Rows, call: Tree) -> bool:
        name = call["function_name"]
        given = arguments(call)
        orders = call["orders"] if call["class"] == "WINDOW" else call["order_bys"]["orders"]
        if call.get("filter") or call.get("filter_expr"):  # One load may have no row that passes.
            return False
        if name in _FIRST:
            return self._puts_latest_first(rows, orders)
        if name == "last" and orders:
            return orders[0]["type"] != "DESCENDING" and self._is_by_cursor(rows, orders)
        if (name == "max" and len(given) == 1) or (name in _BY_GREATEST and len(given) == 2):
            return rows.is_cursor(self.scope.column(given[-1]))
        return False

    def _puts_latest_first(self, rows: Rows, orders: Sequence[Tree]) -> bool:
        """Whether the latest row may come first. With no order, any row may."""
        if not orders:
            return True
        return orders[0]["type"] == "DESCENDING" and self._is_by_cursor(rows, orders)

    def _is_by_cursor(self, rows: Rows, orders: Sequence[Tree]) -> bool:
        return rows.is_cursor(self.scope.column(orders[0]["expression"]))


def with_stale_windows(rows: Rows, faults: Faults) -> Rows:
    """Add the faults of earlier window calls, now that the rows are cut down to the new ones."""
    found = []
    for window in rows.whole_windows:
        if rows.has_whole_groups(window.keys):
            continue
        stale = faults.stale_window(window, rows)
        if not rows.is_cursor(window.settled_by):
            found.append(stale)
        elif window.keeps_only_first:
            found.append(faults.latest_rows(window.at, rows, window.keys))
        elif window.countdown:
            found.append(replace(stale, unless_first_of=window.countdown))
    return replace(rows, whole_windows=()).with_faults(*found)


def _name(call: Tree) -> str:
    return f"{call['function_name'].removesuffix('_star')}()"
