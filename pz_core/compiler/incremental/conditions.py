"""What the terms of a WHERE, HAVING, QUALIFY or ON do to rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pz_core.compiler.incremental.faults import Faults
from pz_core.compiler.incremental.groups import with_stale_windows
from pz_core.compiler.incremental.joins import fault_once_filtered
from pz_core.compiler.incremental.periods import period_begun
from pz_core.compiler.incremental.rows import Fault, Join, Rows, whole_by_both
from pz_core.compiler.incremental.scope import Scope
from pz_core.compiler.incremental.terms import Column, Stored, periods_of, tables_of
from pz_core.frozen import Frozen
from pz_core.parsing.trees import (
    Tree,
    constant_text,
    is_column_free,
    null_tested_variable,
    variable_name,
    walk,
)


class Floor(NamedTuple):
    """A lower bound that follows a source's watermark."""

    source: str
    bound: Tree
    is_inclusive: bool


class Cut(Frozen):
    """A condition that keeps the new rows of one source, or of any among several."""

    cursors: Mapping[Stored, str]
    whole_by: tuple[Column, ...] | None

    @property
    def is_by_periods(self) -> bool:
        return any(column.isdisjoint(self.cursors) for column in self.whole_by or ())

    def applied(self, rows: Rows) -> Rows:
        return replace(
            rows,
            new_in=rows.new_in.union(self.cursors.values()),
            cursors={**rows.cursors, **self.cursors},
            whole_by=whole_by_both(rows.whole_by, self.whole_by),
        )

    def is_within(self, rows: Rows) -> bool:
        return all(cursor.table in rows.tables for cursor in self.cursors)


class Conditions(Frozen):
    floors: Mapping[str, Floor]
    """By the variable that the bound has become."""
    faults: Faults

    def filtered(self, rows: Rows, terms: Sequence[Tree], scope: Scope) -> Rows:
        cuts = []
        for term in terms:
            if cut := self.cut_of(term, scope):
                cuts.append(cut)
                if not self._keeps_only_new_rows(term):
                    rows = rows.with_faults(self.faults.loose_watermark(term))
                elif cut.is_by_periods:
                    rows = rows.with_faults(self.faults.whole_groups_again(term))
            else:
                rows = _after_plain_term(rows, term, scope)
        if not cuts:
            return rows
        for join in rows.whole_joins:
            if fault := self._fault_once_cut(join, cuts):
                rows = rows.with_faults(fault)
        for cut in cuts:
            rows = cut.applied(rows)
        return with_stale_windows(replace(rows, whole_joins=()), self.faults)

    def cut_of(self, term: Tree, scope: Scope) -> Cut | None:
        """The cut that the term makes, if it compares a cursor with a watermark."""
        found = list(self._floors_in(term))
        cursors = {
            each: floor.source
            for column, floor in found
            for each in scope.column(column)
            if isinstance(each, Stored) and floor.source in each.table.sources
        }
        if not cursors:
            return None
        if len(found) > 1 or not self._keeps_only_new_rows(term):
            return Cut(cursors, None)
        [(_, floor)] = found
        cursor = frozenset(cursors)
        fields = period_begun(floor.bound) if floor.is_inclusive else None
        whole_by = periods_of(cursor, fields) if fields else cursor
        return Cut(cursors, (whole_by,))

    def _floors_in(self, term: Tree) -> Iterator[tuple[Tree, Floor]]:
        for node in walk(term, into_queries=False):
            if floor := self._floor_of(node):
                yield node["left"], floor

    def _floor_of(self, node: Tree) -> Floor | None:
        if node.get("class") != "COMPARISON":
            return None
        return self.floors.get(variable_name(node["right"]) or "")

    def _keeps_only_new_rows(self, term: Tree) -> bool:
        if term["type"] == "CONJUNCTION_AND":
            return any(map(self._keeps_only_new_rows, term["children"]))
        if term["type"] == "CONJUNCTION_OR":
            return all(
                self._keeps_only_new_rows(each) or _asks_for_first_load(each)
                for each in term["children"]
            )
        return self._floor_of(term) is not None

    def _fault_once_cut(self, join: Join, cuts: Sequence[Cut]) -> Fault | None:
        left, right = join.left, join.right
        for cut in cuts:
            if cut.is_within(join.left) and not cut.is_within(join.right):
                left = cut.applied(left)
            elif cut.is_within(join.right) and not cut.is_within(join.left):
                right = cut.applied(right)
        return fault_once_filtered(join, left, right, self.faults)


def equal_columns(terms: Sequence[Tree], scope: Scope) -> tuple[Column, ...]:
    equal = []
    for term in terms:
        if term["type"] in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM") and links_columns(term):
            left, right = scope.column(term["left"]), scope.column(term["right"])
            # In a self join, two columns of one table are those of two different rows.
            if left & right or tables_of(left).isdisjoint(tables_of(right)):
                equal.append(left | right)
    return tuple(equal)


def links_columns(term: Tree) -> bool:
    if term["class"] != "COMPARISON":
        return False
    return not is_column_free(term["left"]) and not is_column_free(term["right"])


def _after_plain_term(rows: Rows, term: Tree, scope: Scope) -> Rows:
    """The rows after a term that has no watermark."""
    rows = replace(rows, equal=rows.equal + equal_columns([term], scope))
    for limited, limit, operator in _limits(term):
        column = scope.column(limited)
        keeps_only_first = (operator, constant_text(limit)) in (("=", "1"), ("<=", "1"), ("<", "2"))
        if keeps_only_first:
            kept = (fault for fault in rows.faults if fault.unless_first_of.isdisjoint(column))
            windows = (
                replace(each, keeps_only_first=True) if each.countdown & column else each
                for each in rows.whole_windows
            )
            rows = replace(rows, faults=tuple(kept), whole_windows=tuple(windows))
        if operator != "=" and not variable_name(limit):
            rows = replace(rows, ceilings=(*rows.ceilings, (column, term)))
    return rows


def _limits(term: Tree) -> Iterator[tuple[Tree, Tree, str]]:
    """Each expression that the term holds at or below a constant, with that and the operator."""
    found = []
    if term["type"] == "COMPARE_BETWEEN":
        found = [(term["input"], term["upper"], "<=")]
    elif term["class"] == "COMPARISON":
        left, right = term["left"], term["right"]
        found = {
            "COMPARE_EQUAL": [(left, right, "="), (right, left, "=")],
            "COMPARE_LESSTHAN": [(left, right, "<")],
            "COMPARE_LESSTHANOREQUALTO": [(left, right, "<=")],
            "COMPARE_GREATERTHAN": [(right, left, "<")],
            "COMPARE_GREATERTHANOREQUALTO": [(right, left, "<=")],
        }.get(term["type"], [])
    return ((value, limit, operator) for value, limit, operator in found if is_column_free(limit))


def _asks_for_first_load(term: Tree) -> bool:
    return bool(null_tested_variable(term))
