"""The Jinja environment: no files, no Python objects, no undefined names and no runaways."""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from types import GeneratorType
from typing import Any

from jinja2 import StrictUndefined, Template, nodes, pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from pz_core import sql
from pz_core.compiler.templates import limits
from pz_core.compiler.templates.instrument import (
    CONCAT,
    LOOP,
    STORE,
    locate_calls,
    mark_lines,
    meter,
)
from pz_core.compiler.templates.plain import PlainTemplate, plain_parts
from pz_core.compiler.templates.syntax import HintedSyntaxError, OptionSyntax
from pz_core.compiler.templates.values import (
    Captured,
    Private,
    map_strings,
    require_defined,
    require_values,
)

_LOADING = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_STORING_METHODS = {"append", "extend", "insert", "update", "setdefault"}
# These build nothing, and a loop may apply them to a long list on every pass.
_PICKING_FILTERS = {"length", "count", "first", "last", "default", "d", "attr"}
_TEXT_FILTERS = {"capitalize", "identifier", "lower", "replace", "string", "title", "trim", "upper"}


class Sandbox(SandboxedEnvironment):
    """`lookup` supplies the names of the render under way, so that macros see them too."""

    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, lookup: Callable[[str], Any], finalize: Callable[[Any], str]) -> None:
        super().__init__(
            extensions=[OptionSyntax, "jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            # Taking the context keeps Jinja from calling this while it compiles.
            finalize=pass_context(lambda _, value: self._write(value)),
            optimized=False,
        )
        self.lookup = lookup
        self._finalize = finalize
        self.budget: limits.Budget = limits.Budget()
        self.globals["range"] = limits.limited_range
        self.context_class = _LookingUp
        self.globals["null"] = None
        del self.globals["lipsum"], self.filters["random"]  # A project compiles the same each time.
        self.filters["literal"] = lambda value: sql.literal(require_defined(value))
        self.filters["identifier"] = sql.identifier
        self.filters = {
            name: _keeping_private(_limited(name, apply)) for name, apply in self.filters.items()
        }
        self.filters[LOOP] = lambda items: self.budget.loop(items)
        self.filters[STORE] = lambda value: self.budget.store(value)
        self.filters[CONCAT] = limits.limited_concat

    def concat(self, pieces: Iterable[str]) -> str:
        return Captured.of(limits.collect_output(pieces))

    def load(self, source: str, file: str, first_line: int) -> Template | PlainTemplate:
        above = "{#" + "\n" * (first_line - 1) + "#}" if first_line > 1 else ""
        tree = self.parse(above + source, filename=file)
        if (parts := plain_parts(tree)) is not None:
            return PlainTemplate(parts, file, self.lookup, self._write)
        return self.compiled(tree, file)

    def _write(self, value: Any) -> str:
        return self._finalize(self.budget.write(value))

    def compiled(self, tree: nodes.Template, file: str) -> Template:
        for node in tree.find_all(_LOADING):
            raise HintedSyntaxError(
                "a template cannot load other files",
                "put a {% macro %} in macros/*.sql, and call it by name",
                node.lineno,
            )
        locate_calls(tree, file)
        meter(tree)
        mark_lines(tree)
        return self.template_class.from_code(self, self.compile(tree, filename=file), self.globals)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # Jinja wraps str.format.
        owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
        # Jinja adds the variables of the enclosing loop or block, for its own use.
        named = [value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")]
        if isinstance(function, Macro):
            self.budget.call_macro()
        elif isinstance(function, LoopContext):
            self.budget.call_macro()
            args = tuple(map(self.budget.loop, args))
        elif isinstance(owner, str):
            args = tuple(map(_listed, args))
            if name == "format":
                require_values([*args, *named])
            limits.check_text_method(name, owner, [*args, *named])
        elif name in _STORING_METHODS or function is dict:
            self.budget.store([*args, *named])
        result = _limited_result(super().call(context, function, *args, **kwargs))
        return _private_like(result, owner)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            require_values(right if isinstance(right, tuple) else [right])
        limits.check_operator(operator, left, right)
        return super().call_binop(context, operator, left, right)


class _LookingUp(Context):
    environment: Sandbox

    def resolve_or_missing(self, key: str) -> Any:
        value = super().resolve_or_missing(key)
        return self.environment.lookup(key) if value is missing else value


def _limited(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    if name in _PICKING_FILTERS:
        return apply
    # Some filters take Jinja's context or environment before their subject.
    at = 1 if hasattr(apply, "jinja_pass_arg") else 0

    @wraps(apply)
    def filter_(*args: Any, **kwargs: Any) -> Any:
        subject, rest = _listed(args[at]) if name == "join" else args[at], args[at + 1 :]
        if name in _TEXT_FILTERS:
            require_values([subject])
        elif name in ("join", "format"):
            require_values(subject if name == "join" else [*rest, *kwargs.values()])
        limits.check_filter(name, subject, [*rest, *kwargs.values()])
        return _limited_result(apply(*args[:at], subject, *rest, **kwargs))

    return filter_


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _limited_result(result: Any) -> Any:
    if isinstance(result, GeneratorType):
        return limits.limited_items(result)
    if isinstance(result, str):
        limits.require_size(len(result))
    return result


def _keeping_private(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def filter_(*args: Any, **kwargs: Any) -> Any:
        return _private_like(apply(*args, **kwargs), *args)

    return filter_


def _private_like(result: Any, *inputs: Any) -> Any:
    origin = next((value for value in inputs if isinstance(value, Private)), None)
    return result if origin is None else map_strings(result, origin.derive)
