"""The filters that a template may use: Jinja's own, with `literal` and `identifier`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from functools import wraps
from typing import Any

from jinja2 import Environment
from jinja2.nodes import EvalContext
from jinja2.runtime import Context, Macro

from pz_core import sql
from pz_core.compiler.templates import limits
from pz_core.compiler.templates.errors import EmptyInText
from pz_core.compiler.templates.secrets import follow_private_parts, keep_private
from pz_core.compiler.templates.values import (
    LazyItems,
    listed,
    require_defined,
    unwritable,
)

Filter = Callable[..., Any]

_TEXT_FILTERS = {"capitalize", "identifier", "lower", "replace", "string", "title", "trim", "upper"}
# These give one of their inputs as it is.
_PICKING_FILTERS = {"attr", "d", "default", "first", "last", "max", "min"}


def template_filters(built_in: Mapping[str, Filter]) -> dict[str, Filter]:
    filters = {**built_in, "literal": _literal, "identifier": sql.identifier}
    del filters["random"]  # A project compiles the same each time.
    return {name: _checked(name, apply) for name, apply in filters.items()}


def concatenate(parts: list[Any]) -> Any:
    """What `a ~ b` does."""
    require_text_parts(parts)
    limits.require_size(limits.size_of(parts))
    return follow_private_parts("".join(map(str, parts)), parts)


def require_text_parts(values: Iterable[Any]) -> None:
    """Refuse None and objects among values that are about to become part of a text."""
    for value in values:
        if value is None:
            raise EmptyInText
        _refuse_object(value)


def _refuse_object(value: Any) -> None:
    """Refuse what has no text but Python's own, such as a method that was not called."""
    if isinstance(value, (Macro, MappingView)) or inspect.isroutine(value):
        raise unwritable(value)


def _literal(value: Any) -> str:
    limits.require_size(limits.size_of(value))
    require_defined(value)
    _refuse_object(value)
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
            require_text_parts([subject])
        elif name == "format":
            require_text_parts(arguments)
        elif name == "join":
            subject = listed(subject)
            limits.require_size(limits.size_of(subject))
            require_text_parts(subject)
        limits.check_width(name, arguments)
        result = apply(*from_jinja, subject, *rest, **kwargs)
        limits.check_result(result)
        if isinstance(result, Iterator):
            return LazyItems(limits.limited_items(result))
        result = keep_private(result, args)
        if name not in _PICKING_FILTERS and (isinstance(result, str) or isinstance(subject, str)):
            return follow_private_parts(result, [subject, *arguments])
        return result

    return checked
