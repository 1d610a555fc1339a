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


def walk(tree: Tree, into_queries: bool = True) -> Iterator[Tree]:
    pending: list[Any] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict) and (into_queries or item is tree or "cte_map" not in item):
            yield item
            pending += reversed(item.values())


def conjuncts(condition: Tree | None) -> list[Tree]:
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
    plain = plain and not table.get("sample")
    if table["type"] == "JOIN":
        for side in ("left", "right"):
            yield from _tables(
                table[side], plain and table["ref_type"] not in ("ASOF", "POSITIONAL")
            )
    else:
        yield table, plain


def _passed_through(name: str, select_list: list[Tree]) -> list[Tree]:
    """The columns that a select list gives out unchanged under this name."""

    def is_named(item: Tree) -> bool:
        return bool((item["alias"] or item.get("column_names", [""])[-1]).lower() == name.lower())

    if named := list(filter(is_named, select_list)):
        return [item for item in named if item["class"] == "COLUMN_REF"]
    return [
        {"column_names": [*filter(None, [star["relation_name"]]), name]}
        for star in select_list
        if star["class"] == "STAR" and name.lower() not in str(star["replace_list"]).lower()
    ]
