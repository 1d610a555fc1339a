"""Tells whether a query gives the same result whenever its tables are the same.

It errs on one side only: whatever is not known to be steady is taken not to be.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from pz_core.parsing.parser import Parser, built_in_views, function_kinds
from pz_core.parsing.trees import Tree, arguments, constant_text, variable_name

USES_RUN_VALUES = "it uses the run's id or starting time"

# DuckDB does not call these consistent, since they follow its time zone, which pz fixes, or since
# `error` must not be folded into a constant.
_STEADY_ANYWAY = {
    *("range", "generate_series", "error", "unnest", "unlist"),
    *("date_diff", "datediff", "date_part", "datepart", "date_sub", "datesub"),
    *("date_trunc", "datetrunc", "time_bucket", "last_day", "make_timestamptz", "strftime"),
    *("era", "millennium", "century", "decade", "year", "isoyear", "quarter", "month", "week"),
    *("weekofyear", "yearweek", "day", "dayofmonth", "dayofweek", "dayofyear", "weekday", "isodow"),
    *("hour", "minute", "second", "millisecond", "microsecond", "julian", "dayname", "monthname"),
    *("timezone", "timezone_hour", "timezone_minute"),
}
# DuckDB calls these consistent, though they sample at random or look at the catalog.
_UNSTEADY_ANYWAY = {"reservoir_quantile", "json_serialize_plan"}
_STEADY_TABLE_FUNCTIONS = {
    *("range", "generate_series", "unnest", "repeat", "repeat_row"),
    *("json_each", "json_tree", "test_all_types"),
}
_CATALOG_PREFIXES = ("duckdb_", "pg_", "pragma_", "sqlite_")
# These parse as column names.
_SESSION_WORDS = {
    *("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("current_catalog", "current_schema"),
}


def why_unsteady(queries: Sequence[str], parents: Sequence[Collection[str]]) -> list[str | None]:
    """For each query, what can change its result while its `parents` in staging stay the same."""
    trees = Parser().serialized(queries)
    return [next(_causes(tree, names), None) for tree, names in zip(trees, parents, strict=True)]


def all_causes(query: str, parents: Collection[str]) -> list[str]:
    """As `why_unsteady`, which gives only the first."""
    [tree] = Parser().serialized([query])
    return list(_causes(tree, parents))


def _causes(serialized: str, parents: Collection[str]) -> Iterator[str]:
    nodes = _nodes_of(serialized)
    if nodes is None:
        yield "pz cannot look into its SQL"
        return
    ctes = {entry["key"].lower() for node in nodes for entry in node.get("map", ())}
    staged = {name.lower() for name in parents}
    table_functions = [node["function"] for node in nodes if node.get("type") == "TABLE_FUNCTION"]
    for call in table_functions:
        name = call.get("function_name", "")
        if name.lower() not in _STEADY_TABLE_FUNCTIONS:
            yield f"it reads {name}() by itself"
    for node in nodes:
        if node.get("sample"):
            yield "it takes a sample"
        elif "function_name" in node:
            if not _is_steady_call(node) and node not in table_functions:
                yield f"it calls {node['function_name']}()"
            # In `current_date.year()` the first argument parses as the function's schema.
            yield from _session_words([node.get("catalog", ""), node.get("schema", "")])
        elif "column_names" in node:
            yield from _session_words(node["column_names"])
        elif (text := constant_text(node)) and text.lower() in _UNSTEADY_ANYWAY:
            yield f"it calls {text}()"  # As `list_aggregate` does.
        elif node.get("type") == "BASE_TABLE":
            if not _is_known_table(node, ctes, staged):
                yield "it reads a file or a table that is no source() or ref()"
        elif node.get("type") == "SHOW_REF" and not node.get("query"):
            yield "it reads the catalog"


def _session_words(names: Sequence[str]) -> Iterator[str]:
    return (f"it uses {name}" for name in names if name.lower() in _SESSION_WORDS)


def _nodes_of(serialized: str) -> list[Tree] | None:
    """Every node of the tree, gathered as it is parsed. None if there is no tree."""
    nodes: list[Tree] = []

    def gather(node: Tree) -> Tree:
        nodes.append(node)
        return node

    try:
        whole = json.loads(serialized, object_hook=gather)
    except RecursionError:
        return None
    return None if whole["error"] else nodes


def _is_known_table(table: Tree, ctes: Collection[str], staged: Collection[str]) -> bool:
    name, schema = table["table_name"].lower(), table["schema_name"].lower()
    if table["catalog_name"]:
        return False
    if schema:
        return schema == "staging" and name in staged
    # Out of the CTE's scope, such names would be those of a file or of the catalog.
    is_ambiguous = "." in name or (name.startswith(_CATALOG_PREFIXES) and name in built_in_views())
    return name in ctes and not is_ambiguous


def _is_steady_call(call: Tree) -> bool:
    if call.get("is_operator"):
        return True
    name = call["function_name"].lower()
    if name == "getvariable":  # The window is part of a result's key.
        return (variable_name(call) or "").startswith("partition_")
    if name == "age":  # With one argument, it counts up to today. `x.age(y)` has two.
        return len(arguments(call)) == 2
    return _is_steady_function(name)


@cache
def _is_steady_function(name: str) -> bool:
    if name in _STEADY_ANYWAY:
        return True
    if name in _UNSTEADY_ANYWAY or name not in function_kinds():
        return False
    for type_, stability, macro in function_kinds()[name]:
        if type_ != "macro":
            if stability != "CONSISTENT":
                return False
        elif re.search(rf"\b{name}\(", str(macro)):
            return False  # It stands for a function of its own name, as `current_database` does.
        elif why_unsteady([f"SELECT {macro}"], [()]) != [None]:
            return False
    return True
