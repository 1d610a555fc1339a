"""Recognizes the filter of an incremental model that a `watermark()` can stand for."""

import re
from itertools import pairwise

from pz_core.dbt.converting.queries import Queries, ctes_in
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.reading.tags import Edit, edited, removal, tags_of
from pz_core.errors import Location
from pz_core.frozen import Frozen
from pz_core.parsing.trees import Origin, Tree, conjuncts, is_column, origins, root_of, walk

WATERMARK = "__pz_watermark__"
"""Stands for the call, until it is known which source that must name."""

_VAR = r"\{\{\s*(?:env_)?var\([^(){}]*\)\s*\}\}"
_AMOUNT = rf"(?:\d+|{_VAR})"
_UNIT = r"(?:second|minute|hour|day|week|month|year)s?"
_LOOKBACK = rf"-\s*(?:interval\s*(?:'(?:{_VAR}|[^'{{])*'|{_AMOUNT})(?:\s*{_UNIT})?|{_AMOUNT})"
_DEFAULT = r",\s*(?:'[^']*'|[\w\s:-]|\([^()]*\))+\)"
# The default of a coalesce() counts only while the table is empty.
_BOUND = re.compile(
    rf"""(?P<outer>coalesce\s*\(\s*)?\(\s*select\s+(?P<inner>coalesce\s*\(\s*)?
    max\s*\(\s*(?:\w+\.)?(?P<column>\w+|"[^"]+")\s*\)
    (?(inner)\s*{_DEFAULT})\s*(?P<within>{_LOOKBACK})?(?:\s*as\s+\w+)?
    \s*from\s+\{{\{{-?\s*this\s*-?\}}\}}(?:\s+(?:as\s+)?\w+)?\s*\)
    (?(outer)\s*{_DEFAULT})""",
    re.I | re.X,
)
_BEFORE_BOUND = re.compile(r"""\s*(where|and)\s+[\w."]+\s*>=?\s*""", re.I)
_AFTER_BOUND = re.compile(rf"\s*({_LOOKBACK})?\s*", re.I)
_COMMENT = re.compile(r"--.*|/\*(?s:.*?)\*/|\{#(?s:.*?)#\}")


class Increment(Frozen, kw_only=True):
    template: str
    """With the filter always in it, and WATERMARK as its bound."""
    location: Location
    table: str
    """The node whose column the filter is on."""
    column: str
    drops_rows: bool
    """The row with the greatest cursor may then be missing from the result."""


def find_increment(template: str, scope: Scope, queries: Queries) -> Increment | None:
    """dbt goes on from the greatest value in the model's table, and pz from the greatest that it
    has read. Those are the same if the column passes through the query unchanged.
    """
    tags = tags_of(template)
    blocks = [
        (tag, after)
        for tag, after in pairwise(each for each in tags if not each.is_output)
        if (tag.words, after.words) == ("ifis_incremental()", "endif")
    ]
    if len(blocks) != 1 or sum("is_incremental" in tag.words for tag in tags) != 1:
        return None
    [(opening, closing)] = blocks
    bound = _BOUND.search(template, opening.end, closing.start)
    if bound is None:
        return None
    before = _COMMENT.sub("", template[opening.end : bound.start()])
    after = _COMMENT.sub("", template[bound.end() : closing.start])
    if not (_BEFORE_BOUND.fullmatch(before) and _AFTER_BOUND.fullmatch(after)):
        return None
    new_bound = Edit(*bound.span(), f"{WATERMARK} {bound['within'] or ''}".strip())
    edits = [new_bound, *(removal(template, tag.start, tag.end) for tag in (opening, closing))]
    filtered = edited(template, edits)
    emulator = queries.templates.emulator
    rendering = emulator.render(filtered, scope)
    query = emulator.catalog.as_sql(rendering.value)
    tree = queries.parser.tree(f"SELECT {bound['column']} FROM (\n{query}\n)")
    if tree is None or "is_incremental" in rendering.reads or _may_lose_rows(tree):
        return None
    origin = _origin_of_filter(tree)
    if origin is None:
        return None
    return Increment(
        template=filtered,
        location=Location(scope.start.file, scope.start.line + opening.line - 1),
        table=origin.table,
        column=origin.column,
        drops_rows=_drops_rows(tree),
    )


def _origin_of_filter(tree: Tree) -> Origin | None:
    """The table column that is filtered, if the query's own is that very one."""
    ctes, root = ctes_in(tree), root_of(tree)
    filtered = [
        origin
        for select in walk(tree)
        for term in conjuncts(select.get("where_clause"))
        if term.get("class") == "COMPARISON" and is_column(term["left"])
        if WATERMARK in str(term["right"])
        for origin in origins(term["left"], select, ctes)
    ]
    given_out = list(origins(root["select_list"][0], root, ctes))
    places = {(origin.reference, origin.column.lower()) for origin in (*filtered, *given_out)}
    return filtered[0] if filtered and given_out and len(places) == 1 else None


def _may_lose_rows(tree: Tree) -> bool:
    """dbt gives a row that has no partner yet another chance, and a position would pass it."""
    for node in walk(tree):
        is_inner_join = node.get("type") == "JOIN" and node["join_type"] != "LEFT"
        is_limit = node.get("type") in ("LIMIT_MODIFIER", "SET_OPERATION_NODE")
        where = node.get("where_clause") or {}
        has_lookup = any(each.get("class") == "SUBQUERY" for each in walk(where))
        if is_inner_join or is_limit or has_lookup or node.get("having") or node.get("sample"):
            return True
    return False


def _drops_rows(tree: Tree) -> bool:
    terms = sum(len(conjuncts(node.get("where_clause"))) for node in walk(tree))
    picks = any(node.get("qualify") or node.get("distinct_on_targets") for node in walk(tree))
    on_the_right = any(
        WATERMARK in str(select.get("where_clause")) and select["from_table"]["type"] == "JOIN"
        for select in walk(tree)
        if "from_table" in select
    )
    return terms > 1 or picks or on_the_right
