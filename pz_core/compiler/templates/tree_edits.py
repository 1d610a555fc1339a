"""Edits to a template's syntax tree, made before Jinja compiles it."""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from pz_core.compiler.templates.calls import CALLS
from pz_core.compiler.templates.marks import line_mark, with_line_marks

# Filters under names that a template cannot spell.
LOOP = "pz:loop"
CONCATENATE = "pz:concatenate"


def locate_calls(template: nodes.Template, file: str) -> None:
    """Give each of pz's calls the argument `_at`: its file and line."""
    own_macros = {macro.name for macro in template.find_all(nodes.Macro)}
    for call in list(template.find_all(nodes.Call)):
        name = call.node.name if isinstance(call.node, nodes.Name) else None
        if name in CALLS and name not in own_macros:
            place = nodes.Const((file, call.lineno), lineno=call.lineno)
            call.kwargs.append(nodes.Keyword("_at", place, lineno=call.lineno))


def add_hooks(template: nodes.Template) -> None:
    """Pass loops and `~` through filters, since Jinja's sandbox has no hook for them."""
    _Hooks().visit(template)


class _Hooks(NodeTransformer):
    def visit_For(self, loop: nodes.For) -> nodes.Node:
        self.generic_visit(loop)
        loop.iter = _through(LOOP, loop.iter)
        return loop

    def visit_Concat(self, concat: nodes.Concat) -> nodes.Node:
        self.generic_visit(concat)
        return _through(CONCATENATE, nodes.List(concat.nodes, lineno=concat.lineno))


def mark_lines(node: nodes.Node) -> None:
    """Put a mark before each line of output.

    Text that a macro or a block captures stays unmarked, since a template may inspect it.
    """
    if isinstance(node, nodes.Output):
        node.nodes = [marked for child in node.nodes for marked in _marked(child)]
    elif isinstance(node, nodes.Template | nodes.For | nodes.If | nodes.With | nodes.Scope):
        for child in node.iter_child_nodes():
            mark_lines(child)


def _through(filter_name: str, value: nodes.Node) -> nodes.Expr:
    return nodes.Filter(value, filter_name, [], [], None, None, lineno=value.lineno)


def _marked(node: nodes.Expr) -> list[nodes.Expr]:
    if isinstance(node, nodes.TemplateData):
        return [nodes.TemplateData(with_line_marks(node.data, node.lineno), lineno=node.lineno)]
    return [nodes.TemplateData(line_mark(node.lineno), lineno=node.lineno), node]
