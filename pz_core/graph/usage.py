"""Which of a source's columns the project's SQL can see."""

from pz_core.graph.graph import Graph
from pz_core.graph.nodes import CheckNode, PipelineNode, SourceNode
from pz_core.parsing.parser import Parser
from pz_core.parsing.trees import Tree, walk


def used_columns(graph: Graph, source: SourceNode) -> frozenset[str] | None:
    """Every name in the queries that mention it, or None if one sees a column unnamed."""
    queries = [node.query for node in graph.all(PipelineNode)]
    queries += [node.violations for node in graph.all(CheckNode)]
    parser, names = Parser(), set[str]()
    for query in queries:
        if source.name.lower() not in query.sql.lower():
            continue
        tree = parser.tree(query.sql)
        nodes = list(walk(tree)) if tree else None
        if nodes is None or any(map(_sees_unnamed_columns, nodes)):
            return None
        columns = [node["column_names"] for node in nodes if node.get("class") == "COLUMN_REF"]
        tables = [node for node in nodes if node.get("type") == "BASE_TABLE"]
        labels = {(table["alias"] or table["table_name"]).lower() for table in tables}
        if any(parts[-1].lower() in labels for parts in columns):  # A whole row, as a struct.
            return None
        names.update(part for parts in columns for part in parts)
        names.update(name for node in nodes for name in node.get("using_columns", ()))
        # `x.upper()` parses as a function in the schema `x`.
        calls = (node for node in nodes if node.get("class") == "FUNCTION")
        names.update(
            call[part] for call in calls for part in ("schema", "catalog") if call.get(part)
        )
    return frozenset(name.lower() for name in names)


def reads_rowid(graph: Graph, name: str) -> bool:
    """Whether a reader of the node may ask for `rowid`, which a table has and a view lacks."""
    queries = [node.query for node in graph.all(PipelineNode, graph.children[name])]
    queries += [node.violations for node in graph.all(CheckNode, graph.children[name])]
    return any("rowid" in query.sql.lower() for query in queries)


def _sees_unnamed_columns(node: Tree) -> bool:
    return bool(
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("type") in ("PIVOT", "SHOW_REF", "TABLE_FUNCTION")
        or node.get("ref_type") == "NATURAL"
        or (node.get("type") == "BASE_TABLE" and node["column_name_alias"])
    )
