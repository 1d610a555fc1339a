"""The kinds of text in a template, and how a value becomes SQL."""

from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any

from pz_core.compiler.templates.errors import RAW_HINT, RenderError
from pz_core.compiler.templates.marks import EMPTY_MARK, NEGATIVE_NUMBER, resolve_marks, value_mark
from pz_core.errors import Location
from pz_core.sql import literal


class Generated(str):
    """SQL that pz made, such as a relation's name."""


class Substituted(str):
    """A var's text: its quotes are doubled if it lands inside a string literal."""


class LazyItems(Iterator[Any]):
    """What a filter such as `map` gives. As text, Python would show its address in memory."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items

    def __next__(self) -> Any:
        return next(self._items)

    def __repr__(self) -> str:
        raise unwritable(self)


class Captured(str):
    """A macro's or a block's output. It reads as plain text, and is quoted where it lands."""

    marked: str

    @classmethod
    def of(cls, marked: str) -> "Captured":
        captured = cls(resolve_marks(marked, Location("")).text)
        captured.marked = marked
        return captured


def as_sql(value: Any) -> str:
    """The text of one `{{ ... }}`, in a mark if its spelling depends on where it lands."""
    if isinstance(value, Captured):
        return value.marked
    if value is None:
        return EMPTY_MARK
    text = value if isinstance(value, str) else _constant(value)
    if NEGATIVE_NUMBER.fullmatch(text):
        return value_mark(text)
    if ("'" in text or "\\" in text) and isinstance(value, (Substituted, list, dict)):
        return value_mark(text)
    return text


def _constant(value: Any) -> str:
    if type(value) is int:  # The commonest case in a long loop.
        return str(value)
    require_defined(value)
    if isinstance(value, tuple):
        raise RenderError("{{ ... }} holds several values", RAW_HINT)
    if not isinstance(value, (int, float, list, dict)):
        raise unwritable(value)
    return literal(value)


def require_defined(value: Any) -> None:
    """Refuse an undefined name at any depth. Jinja lets one pass as an argument or an item."""
    if isinstance(value, dict):
        for item in value.values():
            require_defined(item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            require_defined(item)
    elif not isinstance(value, (str, int, float, NoneType)):
        from jinja2 import Undefined  # Only a template that Jinja renders gets here.

        if isinstance(value, Undefined):
            value()  # Raises Jinja's error. str() would not, for an inline `if` with no `else`.


def unwritable(value: Any) -> RenderError:
    kind = "generator" if isinstance(value, LazyItems) else type(value).__name__
    hint = "call it with (...), or pass it through `| list` or `| join(', ')`"
    return RenderError(f"a {kind} cannot be written into SQL", hint)


def map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """A deep copy of `value` with each string converted."""
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, (list, tuple)):
        return [map_strings(item, convert) for item in value]
    if isinstance(value, dict):
        return {map_strings(k, convert): map_strings(v, convert) for k, v in value.items()}
    return value


def listed(value: Any) -> Any:
    """The items of a lazy filter, such as `map`, in a list. Any other value stays as it is."""
    return list(value) if isinstance(value, Iterator) else value
