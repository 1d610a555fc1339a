"""The filters that a template may use: Jinja's own, with `literal` and `identifier`."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from jinja2 import Environment
from jinja2.nodes import EvalContext
from jinja2.runtime import Context

from pz_core import sql
from pz_core.compiler.templates import limits
from pz_core.compiler.templates.values import keep_private, listed, refuse_empty, require_defined

Filter = Callable[..., Any]

_TEXT_FILTERS = {"capitalize", "identifier", "lower", "replace", "string", "title", "trim", "upper"}


def template_filters(built_in: Mapping[str, Filter]) -> dict[str, Filter]:
    filters = {**built_in, "literal": _literal, "identifier": sql.identifier}
    del filters["random"]  # A project compiles the same each time.
    return {name: _checked(name, apply) for name, apply in filters.items()}


def concatenate(parts: list[Any]) -> str:
    """What `a ~ b` does."""
    refuse_empty(parts)
    limits.require_size(limits.size_of(parts))
    return "".join(map(str, parts))


def _literal(value: Any) -> str:
    require_defined(value)
    return sql.literal(value)


def _checked(name: str, apply: Filter) -> Filter:
    """The filter, made to refuse an empty value in a text, obey the limits and keep secrets."""

    @wraps(apply)
    def checked(*args: Any, **kwargs: Any) -> Any:
        # Jinja gives some filters one of its own objects ahead of their subject.
        if isinstance(args[0], (Context, EvalContext, Environment)):
            from_jinja = [args[0]]
            _, subject, *rest = args
        else:
            from_jinja = []
            subject, *rest = args
        arguments = [*rest, *kwargs.values()]
        if name in _TEXT_FILTERS:
            refuse_empty([subject])
        elif name == "format":
            refuse_empty(arguments)
        elif name == "join":
            subject = listed(subject)
            refuse_empty(subject)
        limits.check_width(name, arguments)
        result = apply(*from_jinja, subject, *rest, **kwargs)
        limits.check_result(result)
        return keep_private(result, args)

    return checked
