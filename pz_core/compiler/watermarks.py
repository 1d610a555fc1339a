"""Finds the comparisons with `watermark()` in a query's tree, and puts variables in their place."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import duckdb

from pz_core.errors import Code, Location, ProjectError
from pz_core.graph import Comparison, CursorFilter, watermark_variable
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import Query
from pz_core.parsing.trees import (
    Origin,
    Tree,
    conjuncts,
    is_column,
    is_column_free,
    null_tested_variable,
    origins,
    variable_name,
    walk,
)

_OPERATORS = {
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
}
_FLIPPED = str.maketrans("<>", "><")
_USAGE = "write WHERE updated_at > {{ watermark('connection', 'entity') }} on the source itself"


class _Sides(NamedTuple):
    """A comparison of a bare column with a bound, turned so that the column is on the left."""

    column: Tree
    operator: str
    bound: Tree

    @property
    def column_name(self) -> str:
        name: str = self.column["column_names"][-1]
        return name.lower()


def bind_watermarks(
    query: Query, pipeline: str, calls: Mapping[str, Location], parser: Parser
) -> tuple[Query, tuple[CursorFilter, ...]]:
    """The query with a variable for each bound, and the filters that those make.

    `calls` has where each source's watermark is first asked for.
    """
    if not calls:
        return query, ()
    try:
        sql, filters = _Binder(pipeline, calls, parser).bind(query.sql)
    except duckdb.SerializationException:
        message = "this query is nested too deeply to hold watermark()"
        hint = "filter the source in a pipeline of its own, and ref() that"
        raise ProjectError(min(calls.values()).problem(Code.LIMIT, message, hint)) from None
    shown = sql
    shown_filters = filters
    if query.has_secrets:
        shown, shown_filters = _Binder(pipeline, calls, parser).bind(query.shown)
    legend = _legend(shown_filters)
    return replace(query, sql=sql + legend, shown=shown + legend), filters


def _legend(filters: tuple[CursorFilter, ...]) -> str:
    """SQL comments that say what each variable stands for."""
    notes = [f"{c.name}: {c.bound}" for each in filters for c in each.comparisons]
    return "".join(f"\n-- {' '.join(note.split())}" for note in notes)


@dataclass
class _Binder:
    pipeline: str
    calls: Mapping[str, Location]
    parser: Parser
    _count: int = 0
    _ctes: dict[str, Tree] = field(default_factory=dict)

    def bind(self, sql: str) -> tuple[str, tuple[CursorFilter, ...]]:
        tree = self.parser.tree(sql)
        if tree is None:
            self._refuse(min(self.calls), "cannot stand beside a PIVOT without IN")
        for node in list(walk(tree)):
            if node.get("type") == "CONJUNCTION_OR":
                self._drop_null_tests(node)
        nodes = list(walk(tree))
        for node in nodes:
            for entry in node.get("cte_map", {}).get("map", ()):
                self._ctes[entry["key"].lower()] = entry["value"]["query_node"]
        selects = [node for node in nodes if node.get("type") == "SELECT_NODE"]
        filters = [each for select in selects for each in self._filters(select)]
        if unbound := self._sources_in(tree):
            self._refuse(unbound[0], "must stand in a >, >=, < or <= comparison")
        reads = Counter(
            node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"
        )
        covered = Counter(each.source.lower() for each in filters if each.covers_read)
        return self.parser.text(tree), tuple(
            replace(each, covers_read=covered[each.source.lower()] == reads[each.source.lower()])
            for each in filters
        )

    def _drop_null_tests(self, either: Tree) -> None:
        """`id > wm OR wm IS NULL` means `id > wm`, which passes every row while wm is NULL."""
        passing = [
            name for term in either["children"] for name in self._sources_whose_null_passes(term)
        ]
        watermarks = set(map(watermark_variable, passing))
        if not watermarks:
            return
        kept = [term for term in either["children"] if null_tested_variable(term) not in watermarks]
        either["children"] = kept
        if len(kept) == 1:
            alias = either["alias"]
            either.clear()
            either.update(kept[0], alias=alias)

    def _sources_whose_null_passes(self, term: Tree) -> list[str]:
        """The source whose NULL watermark makes every comparison of the term pass."""
        sources = self._sources_in(term)
        if len(sources) != 1:
            return []
        for each in conjuncts(term):
            sides = _sides(each)
            if not sides or not self._sources_in(sides.bound) or _replaces_null(sides.bound):
                return []
        return sources

    def _filters(self, select: Tree) -> Iterator[CursorFilter]:
        required = conjuncts(select["where_clause"])
        comparisons = [n for n in walk(select, into_queries=False) if _operator(n)]
        by_column: dict[tuple[str, str, int], list[Tree]] = {}
        direct: set[int] = set()  # The id() of each that can be pushed into the read.
        for node in comparisons:
            sources = self._sources_in(node, into_queries=False)
            if not sources:
                continue
            origin = self._compared_column(node, sources[0], select)
            by_column.setdefault((sources[0], origin.column, origin.reference), []).append(node)
            if origin.direct and any(node is each for each in required):
                direct.add(id(node))
        for (source, name, _), nodes in by_column.items():
            covers = all(id(node) in direct for node in nodes)
            # A fixed ceiling holds rows back too, so the position must not pass over them.
            fixed = [node for node in required if self._is_ceiling_beside(node, nodes[0])]
            bound = tuple(self._rewrite(node) for node in (*nodes, *fixed))
            if not any(each.is_floor for each in bound):
                message = "this ceiling on the watermark has no floor"
                raise ProjectError(self.calls[source].problem(Code.CEILING_ALONE, message, _USAGE))
            yield CursorFilter(
                source=source,
                column=name,
                comparisons=bound,
                location=self.calls[source],
                covers_read=covers,
            )

    def _compared_column(self, comparison: Tree, source: str, select: Tree) -> Origin:
        """The column of `source` that its watermark is compared with."""
        sides = _sides(comparison)
        if sides is None:
            self._refuse(source, "needs a bare column on one side, and none on the other")
        candidates = origins(sides.column, select, self._ctes)
        origin = next((each for each in candidates if each.table.lower() == source.lower()), None)
        if origin is None or len(self._sources_in(comparison)) > 1:
            self._refuse(source, "must be compared with a column of its own source")
        return origin

    def _is_ceiling_beside(self, node: Tree, other: Tree) -> bool:
        """Whether `node` is an upper limit, with no watermark, on the column of `other`."""
        own = _sides(node)
        others = _sides(other)
        if not own or not others or self._sources_in(node) or not own.operator.startswith("<"):
            return False
        return own.column_name == others.column_name

    def _rewrite(self, node: Tree) -> Comparison:
        """Change the comparison in place, so that it reads its bound from a variable."""
        sides = _sides(node)
        assert sides is not None
        column, operator, bound = sides
        self._count += 1
        comparison = Comparison(
            name=f"bound {self._count} of {self.pipeline}",
            operator=operator,
            bound=self.parser.expression_text(bound),
            moves=bool(self._sources_in(bound)),
        )
        rewritten = self.parser.expression(
            comparison.condition(self.parser.expression_text(column))
        )
        rewritten["alias"] = node.get("alias", "")
        node.clear()
        node.update(rewritten)
        return comparison

    def _sources_in(self, tree: Tree, *, into_queries: bool = True) -> list[str]:
        """The sources whose watermarks stand in the tree."""
        variables = set(map(variable_name, walk(tree, into_queries)))
        return [name for name in self.calls if watermark_variable(name) in variables]

    def _refuse(self, source: str, what: str) -> NoReturn:
        message = f"watermark() {what}"
        raise ProjectError(self.calls[source].problem(Code.BAD_WATERMARK, message, _USAGE))


def _operator(node: Tree) -> str | None:
    return _OPERATORS.get(node["type"]) if node.get("class") == "COMPARISON" else None


def _replaces_null(bound: Tree) -> bool:
    return any(
        node.get("type") in ("OPERATOR_COALESCE", "CASE_EXPR")
        or node.get("function_name") in ("ifnull", "greatest", "least")
        for node in walk(bound)
    )


def _sides(node: Tree) -> _Sides | None:
    operator = _operator(node)
    if operator is None:
        return None
    as_written = _Sides(node["left"], operator, node["right"])
    turned = _Sides(node["right"], operator.translate(_FLIPPED), node["left"])
    for sides in (as_written, turned):
        if is_column(sides.column) and is_column_free(sides.bound):
            return sides
    return None
