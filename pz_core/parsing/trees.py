"""Questions about DuckDB's parse trees."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Tree = dict[str, Any]

# These parse as column names.
_CLOCKS = {"current_date", "current_timestamp", "localtimestamp"}
_DEEPEST = 30


class Origin(NamedTuple):
    table: str
    column: str
    reference: int
    """Tells two uses of one table apart."""
    direct: bool
    """A filter on the column could as well be applied to the table beforehand."""


def root_of(parsed: Tree) -> Tree:
    """The query in what `Parser.tree` gives."""
    root: Tree = parsed["statements"][0]["node"]
    return root


def walk(tree: Tree, into_queries: bool = True) -> Iterator[Tree]:
    """Each node, in the order of the text. `into_queries` includes those of nested queries."""
    pending: list[Any] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict) and (into_queries or item is tree or "cte_map" not in item):
            yield item
            pending += reversed(item.values())


def conjuncts(condition: Tree | None) -> list[Tree]:
    """The terms that AND joins."""
    if condition is None:
        return []
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [part for child in condition["children"] for part in conjuncts(child)]


def arguments(call: Tree) -> list[Tree]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def constant_text(expression: Tree) -> str | None:
    return expression["literal"].get("text") if expression.get("class") == "CONSTANT" else None


def variable_name(expression: Tree) -> str | None:
    """The name in a call of `getvariable`."""
    if expression.get("function_name") != "getvariable" or not arguments(expression):
        return None
    return constant_text(arguments(expression)[0])


def null_tested_variable(term: Tree) -> str | None:
    """The name in `getvariable(name) IS NULL`."""
    return variable_name(term["children"][0]) if term["type"] == "OPERATOR_IS_NULL" else None


def output_name(item: Tree) -> str:
    """The name of an item of a select list, in lower case. An expression with no alias has ''."""
    name: str = item["alias"] or item.get("column_names", [""])[-1]
    return name.lower()


def is_column(expression: Tree) -> bool:
    return expression.get("class") == "COLUMN_REF" and not is_column_free(expression)


def is_column_free(expression: Tree) -> bool:
    return not any(
        node.get("class") in ("SUBQUERY", "STAR")
        or (node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() not in _CLOCKS)
        for node in walk(expression)
    )


def origins(
    column: Tree, select: Tree, ctes: Mapping[str, Tree], depth: int = 0
) -> Iterator[Origin]:
    """The table columns that a column of `select` may be, through CTEs and subqueries."""
    *qualifiers, name = column["column_names"]
    for table, plain in _tables(select["from_table"], not select.get("sample")):
        label = table.get("alias") or table.get("table_name", "")
        if qualifiers and qualifiers[-1].lower() != label.lower():
            continue
        if table.get("column_name_alias") or depth > _DEEPEST:
            continue
        inner = table["subquery"]["node"] if table["type"] == "SUBQUERY" else None
        if table["type"] == "BASE_TABLE":
            inner = None if table["schema_name"] else ctes.get(table["table_name"].lower())
            if inner is None:
                yield Origin(table["table_name"], name, id(table), plain and depth == 0)
        if inner is not None and inner["type"] == "SELECT_NODE":
            for passed in _passed_through(name, inner["select_list"]):
                yield from origins(passed, inner, ctes, depth + 1)


def _tables(table: Tree, plain: bool) -> Iterator[tuple[Tree, bool]]:
    """Each table of a FROM, and whether a filter can be pushed down to it.

    It cannot through a sample, an ASOF join or a POSITIONAL one, which depend on the other rows.
    """
    plain = plain and not table.get("sample")
    if table["type"] == "JOIN":
        plain = plain and table["ref_type"] not in ("ASOF", "POSITIONAL")
        yield from _tables(table["left"], plain)
        yield from _tables(table["right"], plain)
    else:
        yield table, plain


def _passed_through(name: str, select_list: list[Tree]) -> list[Tree]:
    """The columns that a select list gives out unchanged under this name."""
    named = [item for item in select_list if output_name(item) == name.lower()]
    if named:
        return [item for item in named if item["class"] == "COLUMN_REF"]
    columns = []
    for item in select_list:
        if item["class"] == "STAR" and name.lower() not in str(item["replace_list"]).lower():
            parts = [item["relation_name"], name] if item["relation_name"] else [name]
            columns.append({"column_names": parts})
    return columns
