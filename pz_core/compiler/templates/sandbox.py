"""The Jinja environment: no files, no Python objects, no undefined names and no runaways."""

from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import StrictUndefined, Template, nodes, pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment

from pz_core.compiler.templates import limits, tree_edits
from pz_core.compiler.templates.filters import concatenate, require_text_parts, template_filters
from pz_core.compiler.templates.option_syntax import HintedSyntaxError, OptionSyntax
from pz_core.compiler.templates.secrets import follow_private_parts, keep_private
from pz_core.compiler.templates.values import Captured, listed, require_defined

_LOADS_A_FILE = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_ADDING_METHODS = {"append", "extend", "insert", "setdefault", "update"}


class Sandbox(SandboxedEnvironment):
    """`lookup` gives a name's value in the render under way, or None, so macros see it too.

    `to_sql` gives the text of a `{{ ... }}`.
    """

    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, lookup: Callable[[str], Any], to_sql: Callable[[Any], str]) -> None:
        super().__init__(
            extensions=[OptionSyntax, "jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            # Taking the context keeps Jinja from calling this while it compiles.
            finalize=pass_context(lambda _, value: self._write(value)),
            optimized=False,
        )
        self.lookup = lookup
        self._to_sql = to_sql
        self.budget: limits.Budget = limits.Budget()
        self.context_class = _ContextWithLookup
        self.globals["range"] = limits.limited_range
        self.globals["null"] = None
        del self.globals["lipsum"]  # Its text is random.
        self.filters = template_filters(self.filters)
        self.filters[tree_edits.LOOP] = lambda items: self.budget.count_iterations(items)
        self.filters[tree_edits.CONCATENATE] = concatenate

    def load(self, source: str, file: str, first_line: int) -> Template:
        """`first_line` is the line of `file` on which `source` begins."""
        if first_line > 1:  # A comment stands for the lines above, so that Jinja counts them.
            source = "{#" + "\n" * (first_line - 1) + "#}" + source
        return self._template(source, file)

    def load_macros(self, source: str, file: str) -> dict[str, Macro]:
        module = self._template(source, file).make_module()
        return {name: value for name, value in vars(module).items() if isinstance(value, Macro)}

    def concat(self, pieces: Iterable[str]) -> str:
        """Jinja's hook for joining the output of a macro or a block."""
        return Captured.of(limits.join_output(pieces))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Jinja's hook for each call of a function, a macro or a method."""
        owner, name = _owner_and_name(function)
        if isinstance(function, Macro):
            self.budget.count_macro_call()
        elif isinstance(function, LoopContext):  # A recursive loop.
            self.budget.count_macro_call()
            args = tuple(map(self.budget.count_iterations, args))
        elif isinstance(owner, (list, dict)) and name in _ADDING_METHODS:
            args = tuple(map(listed, args))  # A lazy filter may be reading that very list.
            self.budget.count_added(args)
        elif isinstance(owner, str):
            return self._call_text_method(context, function, tuple(map(listed, args)), kwargs)
        result = super().call(context, function, *args, **kwargs)
        limits.check_result(result)
        return result

    def _call_text_method(
        self, context: Context, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        text, name = _owner_and_name(method)
        # Jinja adds the variables of the enclosing loop or block, under names with an underscore.
        arguments = [*args, *(value for key, value in kwargs.items() if not key.startswith("_"))]
        if name == "format":
            require_text_parts(arguments)
        else:
            require_defined(arguments)
        limits.check_width(name, args)
        result = super().call(context, method, *args, **kwargs)
        limits.check_result(result)
        return follow_private_parts(keep_private(result, [text]), [text, *arguments])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Jinja's hook for each of the `intercepted_binops`."""
        if operator == "%" and isinstance(left, str):
            require_text_parts(right if isinstance(right, tuple) else [right])
        limits.check_operands(operator, left, right)
        result = super().call_binop(context, operator, left, right)
        limits.check_result(result)
        if isinstance(result, str):
            return follow_private_parts(result, [left, right])
        return result

    def _template(self, source: str, file: str) -> Template:
        tree = self.parse(source, filename=file)
        loading = next(tree.find_all(_LOADS_A_FILE), None)
        if loading is not None:
            raise HintedSyntaxError(
                "a template cannot load other files",
                "put a {% macro %} in macros/*.sql, and call it by name",
                loading.lineno,
            )
        tree_edits.locate_calls(tree, file)
        tree_edits.add_hooks(tree)
        tree_edits.mark_lines(tree)
        # from_string() takes no file name, which a traceback needs to tell a macro's file.
        return Template.from_code(self, self.compile(tree, filename=file), self.globals)

    def _write(self, value: Any) -> str:
        self.budget.count_written(value)
        return self._to_sql(value)


class _ContextWithLookup(Context):
    environment: Sandbox

    def resolve_or_missing(self, key: str) -> Any:
        if key not in self:
            value = self.environment.lookup(key)
            if value is not None:
                return value
        return super().resolve_or_missing(key)


def _owner_and_name(function: Any) -> tuple[Any, str]:
    """The value that a method belongs to, or None for a function; and its name."""
    method = getattr(function, "__wrapped__", function)  # Jinja wraps str.format.
    return getattr(method, "__self__", None), getattr(method, "__name__", "")
