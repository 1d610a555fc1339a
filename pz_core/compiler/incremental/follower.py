"""Follows rows through a query's tree: its CTEs, set operations and FROM clauses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import reduce

from pz_core.compiler.incremental.conditions import Conditions, equal_columns, links_columns
from pz_core.compiler.incremental.groups import Grouping
from pz_core.compiler.incremental.joins import joined
from pz_core.compiler.incremental.rows import Join, JoinKind, Rows
from pz_core.compiler.incremental.scope import Columns, Scope
from pz_core.compiler.incremental.selects import Select
from pz_core.compiler.incremental.terms import Column, tables_of
from pz_core.frozen import Frozen
from pz_core.parsing.trees import Tree, conjuncts, walk

_JOIN_KINDS: dict[str, JoinKind] = {"INNER": "inner", "SEMI": "semi", "FULL": "full"}
Relations = tuple[tuple[str, Columns], ...]


class Follower(Frozen):
    staged: Callable[[str], Rows]
    """The rows of a source or pipeline, by its name in lower case."""
    conditions: Conditions
    ctes: Mapping[str, Rows] = field(default_factory=dict)

    def query(self, tree: Tree, outer: Scope | None = None) -> Rows:
        follower = self
        for entry in tree["cte_map"]["map"]:
            rows = follower.query(entry["value"]["query_node"], outer)
            follower = follower._with_cte(entry["key"], rows, entry["value"]["aliases"])
        if tree["type"] == "SELECT_NODE":
            rows = follower._select(tree, outer)
        elif tree["type"] == "SET_OPERATION_NODE":
            rows = follower._set_operation(tree, outer)
        elif tree["type"] == "RECURSIVE_CTE_NODE":
            rows = follower.query(tree["left"], outer)
        else:
            rows = Rows.of_table()
        for modifier in tree["modifiers"]:
            if "LIMIT" in modifier["type"] and rows.new_in:
                rows = rows.with_faults(self.conditions.faults.limit(modifier, "LIMIT"))
        return rows

    def _with_cte(self, name: str, rows: Rows, aliases: Sequence[str]) -> "Follower":
        rows = replace(rows, columns=rows.columns.renamed(aliases))
        return replace(self, ctes={**self.ctes, name.lower(): rows})

    def _select(self, tree: Tree, outer: Scope | None) -> Rows:
        rows, relations = self._from(tree["from_table"], conjuncts(tree["where_clause"]), outer)
        scope = Scope(relations, outer)
        rows = Select(tree, scope, self.conditions, self.query).result(rows)
        if rows.new_in and any(node.get("sample") for node in (tree, tree["from_table"])):
            rows = rows.with_faults(self.conditions.faults.limit(tree["from_table"], "SAMPLE"))
        return rows

    def _from(
        self, tree: Tree, where: Sequence[Tree], outer: Scope | None
    ) -> tuple[Rows, Relations]:
        if tree["type"] == "JOIN":
            return self._join(tree, where, outer)
        name = tree.get("table_name", "").lower()
        if tree["type"] == "BASE_TABLE":
            is_cte = name in self.ctes and not tree["schema_name"]
            rows = self.ctes[name] if is_cte else self.staged(name)
        elif tree["type"] == "SUBQUERY":
            rows = self.query(tree["subquery"]["node"], outer)
        elif tree["type"] == "PIVOT":
            rows = self._pivot(tree, outer)
        else:
            rows = Rows.of_table()
        columns = rows.columns.renamed(tree.get("column_name_alias", ()))
        label = tree["alias"].lower() or name
        return replace(rows, columns=columns), ((label, columns),)

    def _pivot(self, tree: Tree, outer: Scope | None) -> Rows:
        rows, relations = self._from(tree["source"], (), outer)
        if not tree["aggregates"]:  # An UNPIVOT takes each row alone.
            return rows
        keys = tuple(map(rows.columns.get, tree["groups"]))
        grouping = Grouping(Scope(relations), self.conditions.faults)
        calls = [node for node in walk(tree["aggregates"][0]) if node.get("class") == "FUNCTION"]
        return grouping.aggregated(rows, keys, calls[:1])

    def _join(
        self, tree: Tree, where: Sequence[Tree], outer: Scope | None
    ) -> tuple[Rows, Relations]:
        left, left_relations = self._from(tree["left"], where, outer)
        right, right_relations = self._from(tree["right"], where, Scope(left_relations, outer))
        scope = Scope(left_relations + right_relations, outer)
        terms = conjuncts(tree["condition"])
        if tree["ref_type"] == "CROSS":
            terms = [term for term in where if _links(term, left, right, scope)]
        using = (left.columns.get(n) | right.columns.get(n) for n in tree["using_columns"])
        keys = (*using, *equal_columns(terms, scope))
        kind = _JOIN_KINDS.get(tree["join_type"], "left")
        if tree["join_type"] == "RIGHT":
            left, right = right, left
        is_outer = tree["join_type"] in ("LEFT", "RIGHT")
        if is_outer and any(_needs_partner(term, left, right, scope) for term in where):
            kind = "inner"
        if kind != "inner":  # Its ON decides only which rows of the other side count as partners.
            for term in terms:
                if cut := self.conditions.cut_of(term, scope):
                    right = cut.applied(right)
        has_condition = (
            bool(keys) or tree["ref_type"] == "NATURAL" or any(map(links_columns, terms))
        )
        join = Join(
            left=left, right=right, kind=kind, keys=keys, has_condition=has_condition, at=tree
        )
        rows = joined(join, self.conditions.faults)
        if kind == "inner":
            rows = self.conditions.filtered(rows, conjuncts(tree["condition"]), scope)
        return rows, scope.relations

    def _set_operation(self, tree: Tree, outer: Scope | None) -> Rows:
        branches = [self.query(child, outer) for child in tree["children"]]
        if tree["setop_type"].startswith("UNION"):
            return self._union(tree, branches)
        # EXCEPT and INTERSECT keep rows of the first branch by their partners, as joins do.
        kind: JoinKind = "left" if tree["setop_type"] == "EXCEPT" else "semi"
        rows = branches[0]
        for branch, child in zip(branches[1:], tree["children"][1:], strict=True):
            join = Join(left=rows, right=branch, kind=kind, keys=(), has_condition=True, at=child)
            rows = joined(join, self.conditions.faults)
        return replace(rows, columns=branches[0].columns)

    def _union(self, tree: Tree, branches: list[Rows]) -> Rows:
        rows = reduce(Rows.beside, branches)
        for branch, child in zip(branches, tree["children"], strict=True):
            if rows.new_in and not branch.new_in:
                rows = rows.with_faults(self.conditions.faults.unfiltered_branch(child))
            if branch.new_in != rows.new_in:
                # A group can have rows in this branch that are not read with it.
                rows = replace(rows, whole_by=None)
        by_name = tree["setop_type"] == "UNION_BY_NAME"
        return replace(rows, columns=_united([each.columns for each in branches], by_name))


def _links(term: Tree, left: Rows, right: Rows, scope: Scope) -> bool:
    """Whether a term of the WHERE is the condition of a join that is written with a comma."""
    if not links_columns(term):
        return False
    tables = tables_of(scope.computed(term))
    return not tables.isdisjoint(left.tables) and not tables.isdisjoint(right.tables)


def _needs_partner(term: Tree, kept: Rows, optional: Rows, scope: Scope) -> bool:
    """Whether a term of the WHERE drops the rows for which an outer join found no partner."""
    if term["type"] in ("OPERATOR_IS_NOT_NULL", "COMPARE_IN"):
        operands = term["children"][:1]
    elif term["class"] == "COMPARISON" and "DISTINCT" not in term["type"]:
        operands = [term["left"], term["right"]]
    else:
        return False
    names = (each for each in operands if each["class"] == "COLUMN_REF")
    owners = (tables_of(scope.column(name)) for name in names)
    return any(own and own <= optional.tables - kept.tables for own in owners)


def _united(branches: Sequence[Columns], by_name: bool) -> Columns:
    """The columns of a UNION. They match by name too where a star hides their order."""
    by_name = by_name or any(each.rest for each in branches)
    named: list[tuple[str, Column]] = []
    if by_name:
        for name in dict.fromkeys(name for each in branches for name, _ in each.named):
            named.append((name, frozenset().union(*(each.get(name) for each in branches))))
    else:
        for pairs in zip(*(each.named for each in branches), strict=False):
            first_name, _ = pairs[0]
            named.append((first_name, frozenset().union(*(column for _, column in pairs))))
    rest = dict.fromkeys(table for each in branches for table in each.rest)
    return Columns(tuple(named), tuple(rest))
