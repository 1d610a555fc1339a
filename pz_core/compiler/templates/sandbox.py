"""The Jinja environment: no files, no Python objects, and no undefined names."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Template, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from pz_core import sql
from pz_core.compiler.templates.instrument import locate_calls, mark_lines
from pz_core.compiler.templates.syntax import HintedSyntaxError, OptionSyntax
from pz_core.compiler.templates.values import Captured, Private, map_strings, require_defined

_LOADING = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)


class Sandbox(SandboxedEnvironment):
    """`lookup` supplies the names of the render under way, so that macros see them too."""

    def __init__(self, lookup: Callable[[str], Any], finalize: Callable[[Any], str]) -> None:
        super().__init__(
            extensions=[OptionSyntax, "jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            # Taking the context keeps Jinja from calling this while it compiles.
            finalize=pass_context(lambda _, value: finalize(value)),
            optimized=False,
        )
        self.lookup = lookup
        self.context_class = _LookingUp
        self.globals["null"] = None
        del self.globals["lipsum"], self.filters["random"]  # A project compiles the same each time.
        self.filters["literal"] = lambda value: sql.literal(require_defined(value))
        self.filters["identifier"] = sql.identifier
        self.filters = {name: _keeping_private(apply) for name, apply in self.filters.items()}

    def concat(self, pieces: Iterable[str]) -> str:
        return Captured.of("".join(pieces))

    def load(self, source: str, file: str, first_line: int = 1) -> Template:
        tree = self.parse("{#" + "\n" * (first_line - 1) + "#}" + source, filename=file)
        for node in tree.find_all(_LOADING):
            raise HintedSyntaxError(
                "a template cannot load other files",
                "put a {% macro %} in macros/*.sql, and call it by name",
                node.lineno,
            )
        locate_calls(tree, file)
        mark_lines(tree)
        return self.template_class.from_code(self, self.compile(tree, filename=file), self.globals)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        return _private_like(result, getattr(function, "__self__", None))


class _LookingUp(Context):
    environment: Sandbox

    def resolve_or_missing(self, key: str) -> Any:
        value = super().resolve_or_missing(key)
        return self.environment.lookup(key) if value is missing else value


def _keeping_private(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def filter_(*args: Any, **kwargs: Any) -> Any:
        return _private_like(apply(*args, **kwargs), *args)

    return filter_


def _private_like(result: Any, *inputs: Any) -> Any:
    origin = next((value for value in inputs if isinstance(value, Private)), None)
    return result if origin is None else map_strings(result, origin.derive)
