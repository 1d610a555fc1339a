"""Follows rows through the clauses of one SELECT, after its FROM."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pz_core.compiler.incremental.conditions import Conditions, links_columns
from pz_core.compiler.incremental.groups import Grouping
from pz_core.compiler.incremental.joins import joined
from pz_core.compiler.incremental.rows import Join, JoinKind, Rows
from pz_core.compiler.incremental.scope import Columns, Scope
from pz_core.compiler.incremental.terms import Column
from pz_core.frozen import Frozen
from pz_core.parsing.parser import aggregate_functions
from pz_core.parsing.trees import Tree, arguments, conjuncts, constant_text, output_name, walk


class Select(Frozen):
    tree: Tree
    scope: Scope
    conditions: Conditions
    subquery: Callable[[Tree, Scope], Rows]

    def result(self, rows: Rows) -> Rows:
        columns = self._output(rows)
        scope = replace(self.scope, aliases=dict(columns.named))
        grouping = Grouping(scope, self.conditions.faults)
        rows = self._filtered(rows, self.tree["where_clause"], scope)
        if rows.new_in:
            rows = self._grouped(rows, columns, grouping)
        rows = self._filtered(rows, self.tree["having"], scope)
        for item in self.tree["select_list"]:
            if self.conditions.cut_of(item, scope):
                rows = rows.with_faults(self.conditions.faults.watermark_in_value(item))
        for call in self._find("WINDOW", self.tree["select_list"], self.tree["qualify"]):
            rows = grouping.windowed(rows, call)
        for subquery in self._find("SUBQUERY", self.tree["select_list"]):
            rows = self._with_subquery(rows, subquery, "left", scope)
        rows = self._filtered(rows, self.tree["qualify"], scope)
        if distinct := self._modifier("DISTINCT_MODIFIER"):
            order_by = self._modifier("ORDER_MODIFIER")
            orders = order_by["orders"] if order_by else ()
            if targets := distinct["distinct_on_targets"]:
                rows = grouping.distinct_on(rows, targets, orders)
            rows = replace(rows, is_grouped=True)
        return replace(rows, columns=self._output(rows))

    def _output(self, rows: Rows) -> Columns:
        columns = Columns()
        aliases: dict[str, Column] = {}
        scope = replace(self.scope, aliases=aliases)
        for item in self.tree["select_list"]:
            if item["class"] == "STAR":
                columns += scope.star(item)
                continue
            name = output_name(item)
            column = scope.column(item)
            if item["class"] == "FUNCTION" and item["function_name"] == "max":
                greatest_of = scope.column(arguments(item)[0])
                if rows.is_cursor(greatest_of):
                    column = greatest_of
            aliases[name] = column
            columns += Columns(((name, column),))
        return columns

    def _grouped(self, rows: Rows, columns: Columns, grouping: Grouping) -> Rows:
        tree = self.tree
        calls = self._aggregate_calls(tree["select_list"], tree["having"], tree["qualify"])
        if tree["aggregate_handling"] == "FORCE_AGGREGATES":  # GROUP BY ALL
            plain = [item for item in tree["select_list"] if not self._aggregate_calls(item)]
            keys = [self.scope.column(item) for item in plain if item["class"] != "STAR"]
            if any(item["class"] == "STAR" for item in plain):
                keys += [frozenset(rows.cursors), *(column for _, column in rows.columns.named)]
        elif tree["group_sets"]:
            # A ROLLUP's coarsest groups have only the keys that are in every set.
            shared = set.intersection(*map(set, tree["group_sets"]))
            expressions = [tree["group_expressions"][index] for index in sorted(shared)]
            keys = [_key(each, columns, grouping.scope) for each in expressions]
        elif calls:
            keys = []
        else:
            return rows
        return grouping.aggregated(rows, tuple(keys), calls)

    def _aggregate_calls(self, *parts: object) -> list[Tree]:
        calls = [call for call in self._find("FUNCTION", *parts) if not call["is_operator"]]
        return [call for call in calls if call["function_name"] in aggregate_functions()]

    def _filtered(self, rows: Rows, condition: Tree | None, scope: Scope) -> Rows:
        terms = [_without_null_group(term, scope) for term in conjuncts(condition)]
        plain = [term for term in terms if not self._find("SUBQUERY", term)]
        for term in terms:
            is_negated = term["type"] == "OPERATOR_NOT"
            for subquery in self._find("SUBQUERY", term):
                if subquery is term or (links_columns(term) and not is_negated):
                    rows = self._with_subquery(rows, subquery, "semi", scope, term)
                else:
                    rows = self._with_subquery(rows, subquery, "left", scope)
            if term not in plain and self.conditions.cut_of(term, scope):
                plain.append(term)
        return self.conditions.filtered(rows, plain, scope)

    def _with_subquery(
        self, rows: Rows, subquery: Tree, kind: JoinKind, scope: Scope, term: Tree | None = None
    ) -> Rows:
        inner = self.subquery(subquery["subquery"]["node"], scope)
        faults = [fault for fault in inner.faults if fault.unless_merged_by is None]
        keys = inner.equal
        if subquery["subquery_type"] == "ANY":
            keys = tuple(map(scope.column, _row_items(subquery["child"])))
        elif term and term is not subquery:  # As in `day >= (SELECT min(day) FROM new_rows)`.
            compared = term["right"] if term["left"] is subquery else term["left"]
            keys = (scope.column(compared),)
            if not rows.new_in:
                faults = []
        join = Join(
            left=rows,
            right=replace(inner, columns=Columns(), faults=tuple(faults)),
            kind=kind,
            keys=keys,
            has_condition=subquery is term,
            at=subquery,
        )
        return replace(joined(join, self.conditions.faults), is_grouped=rows.is_grouped)

    def _modifier(self, type_: str) -> Tree | None:
        return next((each for each in self.tree["modifiers"] if each["type"] == type_), None)

    @staticmethod
    def _find(class_: str, *parts: object) -> list[Tree]:
        nodes = walk({"parts": list(parts)}, into_queries=False)
        return [node for node in nodes if node.get("class") == class_]


def _without_null_group(term: Tree, scope: Scope) -> Tree:
    """Reduce `k IN (...) OR k IS NULL` to `k IN (...)`, since both choose whole groups."""
    if term["type"] != "CONJUNCTION_OR" or len(term["children"]) != 2:
        return term
    by_type: dict[str, Tree] = {child["type"]: child for child in term["children"]}
    among = by_type.get("SUBQUERY")
    is_null = by_type.get("OPERATOR_IS_NULL")
    if not among or not is_null or among["subquery_type"] != "ANY":
        return term
    is_same = scope.column(among["child"]) == scope.column(is_null["children"][0])
    return among if is_same else term


def _key(expression: Tree, columns: Columns, scope: Scope) -> Column:
    """The column that an item of GROUP BY means. A number counts in the select list."""
    position = constant_text(expression) or ""
    if position.isdecimal() and 0 < int(position) <= len(columns.named):
        _, column = columns.named[int(position) - 1]
        return column
    return scope.column(expression)


def _row_items(expression: Tree) -> Sequence[Tree]:
    return arguments(expression) if expression.get("function_name") == "row" else [expression]
