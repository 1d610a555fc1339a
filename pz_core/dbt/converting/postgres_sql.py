"""SQL that DuckDB runs too, but that gave other columns or rows on Postgres."""

import re
from collections.abc import Iterator

from pz_core.dbt.reading.tags import Edit, edited
from pz_core.parsing.query import tokenize
from pz_core.parsing.trees import Tree, root_of, walk

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.S)


def unfolded_names(tree: Tree, query: str) -> set[str]:
    """The names that the query gives with capitals and no quotes. DuckDB keeps their case."""
    names: set[str] = set()
    for node in walk(tree):
        names.update(item["alias"] for item in node.get("select_list", []))
        names.update(node.get("column_name_alias", []), node.get("aliases", []))
    words = {token.text for token in tokenize(query)}
    return {name for name in names & words if name != _folded(name)}


def with_folded(template: str, names: set[str]) -> str:
    """Texts, comments, quoted names and Jinja stay as they are."""

    def blank(tag: re.Match[str]) -> str:
        return ("v" if tag[0].startswith("{{") else " ") * len(tag[0])

    tokens = [token for token in tokenize(_JINJA.sub(blank, template)) if token.text in names]
    return edited(template, [Edit(token.start, token.end, _folded(token.text)) for token in tokens])


def unnamed_columns(tree: Tree) -> Iterator[Tree]:
    """The expressions with no alias that are columns of the result."""
    ctes = {
        entry["key"].lower(): entry["value"]["query_node"]
        for node in walk(tree)
        for entry in node.get("cte_map", {}).get("map", ())
        if not entry["value"]["aliases"]
    }
    pending = [root_of(tree)]
    while pending:
        node = pending.pop()
        if node.get("column_name_alias"):
            continue
        match node["type"]:
            case "SELECT_NODE":
                for item in node["select_list"]:
                    if item["class"] == "STAR":
                        pending.append(node["from_table"])
                    elif item["class"] != "COLUMN_REF" and not item["alias"]:
                        yield item
            case "SET_OPERATION_NODE" | "RECURSIVE_CTE_NODE":  # The first query gives the names.
                pending.append(node["left"] or node["children"][0])
            case "JOIN":
                pending += [node["left"], node["right"]]
            case "SUBQUERY":
                pending.append(node["subquery"]["node"])
            case "BASE_TABLE" if not node["schema_name"] and node["table_name"].lower() in ctes:
                pending.append(ctes.pop(node["table_name"].lower()))


def calls_that_gave_rows(tree: Tree) -> Iterator[Tree]:
    """In a select list each of these gives rows on Postgres, and one value on DuckDB."""
    for select in walk(tree):
        for item in select.get("select_list", []):
            for node in walk(item, into_queries=False):
                if node.get("function_name") in ("generate_series", "regexp_matches"):
                    yield node


def _folded(name: str) -> str:
    return name.encode().lower().decode()  # Postgres folds only the letters of ASCII.
