"""Rewrites a template's syntax tree so that its output and its calls know their lines,
and so that its loops and values count against the limits.
"""

from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from pz_core.compiler.templates.values import line_mark

CALLS = ("source", "ref", "sink", "watermark", "var", "env")
# Filters under names that a template cannot spell.
LOOP, CONCAT, STORE = "pz:loop", "pz:concat", "pz:store"
_METERED: Any = (nodes.For, nodes.Concat, nodes.List, nodes.Tuple, nodes.Dict)
_COMPUTED: Any = (nodes.Name, nodes.Filter, nodes.BinExpr, nodes.Call)


def locate_calls(template: nodes.Template, file: str) -> None:
    """Give each of pz's calls the argument `_at`: its file and line."""
    own_macros = {macro.name for macro in template.find_all(nodes.Macro)}
    for call in list(template.find_all(nodes.Call)):
        name = call.node.name if isinstance(call.node, nodes.Name) else None
        if name in CALLS and name not in own_macros:
            place = nodes.Const((file, call.lineno), lineno=call.lineno)
            call.kwargs.append(nodes.Keyword("_at", place, lineno=call.lineno))


def meter(template: nodes.Template) -> None:
    """Pass loops, `~` and lists through filters, since Jinja's sandbox has no hook for them."""
    if template.find(_METERED):
        _Metering().visit(template)


class _Metering(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        match node:
            case nodes.For():
                node.iter = _through(LOOP, node.iter)
            case nodes.Concat():
                return _through(CONCAT, nodes.List(node.nodes, lineno=node.lineno))
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load") if not _is_constant(node):
                return _through(STORE, node)
        return node


def _is_constant(node: nodes.Node) -> bool:
    return node.find(_COMPUTED) is None


def _through(name: str, value: nodes.Node) -> nodes.Expr:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


def mark_lines(node: nodes.Node) -> None:
    """Put a mark before each line of output.

    Text that a macro or a block captures stays unmarked, since a template may inspect it.
    """
    if isinstance(node, nodes.Output):
        node.nodes = [marked for child in node.nodes for marked in _marked(child)]
    elif isinstance(node, nodes.Template | nodes.For | nodes.If | nodes.With | nodes.Scope):
        for child in node.iter_child_nodes():
            mark_lines(child)


def _marked(node: nodes.Expr) -> list[nodes.Expr]:
    if not isinstance(node, nodes.TemplateData):
        return [nodes.TemplateData(line_mark(node.lineno), lineno=node.lineno), node]
    return [nodes.TemplateData(marked_text(node), lineno=node.lineno)]


def marked_text(node: nodes.TemplateData) -> str:
    lines = enumerate(node.data.split("\n"), node.lineno)
    return "\n".join(line_mark(number) + line for number, line in lines)
