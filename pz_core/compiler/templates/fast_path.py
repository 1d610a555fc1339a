"""Renders a template that is only text and calls with constants, as most are.

Compiling one to Python, as Jinja would, costs several times as much as all the rest.
"""

from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import nodes

from pz_core.compiler.templates.calls import CALLS
from pz_core.compiler.templates.marks import line_mark, with_line_marks
from pz_core.frozen import Frozen


class SimpleTemplate(Frozen):
    parts: list[nodes.Expr]
    file: str
    lookup: Callable[[str], Any]
    write: Callable[[Any], str]

    def generate(self) -> Iterator[str]:
        for part in self.parts:
            if isinstance(part, nodes.TemplateData):
                yield with_line_marks(part.data, part.lineno)
            elif isinstance(part, nodes.Call) and isinstance(part.node, nodes.Name):
                names = (_value(argument) for argument in part.args)
                options = {keyword.key: _value(keyword.value) for keyword in part.kwargs}
                function = self.lookup(part.node.name)
                result = function(*names, **options, _at=(self.file, part.lineno))
                yield line_mark(part.lineno) + self.write(result)


def simple_parts(tree: nodes.Template) -> list[nodes.Expr] | None:
    """The template's texts and calls, or None if it holds anything else."""
    parts: list[nodes.Expr] = []
    for output in tree.body:
        if not isinstance(output, nodes.Output):
            return None
        parts += output.nodes
    return parts if all(map(_is_simple, parts)) else None


def _is_simple(part: nodes.Expr) -> bool:
    if not isinstance(part, nodes.Call):
        return isinstance(part, nodes.TemplateData)
    keys = ["_at", *(keyword.key for keyword in part.kwargs)]
    repeats_a_key = len(set(keys)) < len(keys)
    return (
        isinstance(part.node, nodes.Name)
        and part.node.name in CALLS
        and not (part.dyn_args or part.dyn_kwargs)
        and not repeats_a_key
        and all(map(_is_constant, [*part.args, *(keyword.value for keyword in part.kwargs)]))
    )


def _is_constant(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Dict):
        return all(isinstance(p.key, nodes.Const) and _is_constant(p.value) for p in node.items)
    if isinstance(node, nodes.List):
        return all(map(_is_constant, node.items))
    return isinstance(node, nodes.Const)


def _value(node: nodes.Expr) -> Any:
    return node.value if isinstance(node, nodes.Const) else node.as_const()
