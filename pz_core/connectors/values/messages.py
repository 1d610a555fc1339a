"""What users are told about values that did not fit."""

from collections.abc import Sequence

from pz_core.connectors.api import Context
from pz_core.connectors.values.converter import Converter, all_match, is_prose
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code

_NULL_MARKERS = {"na", "n/a", "#n/a", "null", "none", "nil", "-", "--", "?", "\\n"}
_MOST_EXAMINED = 100
_LONGEST_SHOWN = 80


def shown(text: str) -> str:
    """A value as a message quotes it."""
    if len(text) > _LONGEST_SHOWN:
        text = text[:_LONGEST_SHOWN] + "…"
    return repr(text)


def is_null_marker(text: str) -> bool:
    return text.lower() in _NULL_MARKERS


def explain_text(
    column: str, converters: Sequence[Converter], sample: set[str], context: Context
) -> None:
    """Say why a column that is mostly numbers or dates is text."""
    markers = sorted(text for text in sample if is_null_marker(text))
    rest = sorted(sample.difference(markers))
    if all(map(is_prose, rest)):
        return
    # JSON strings are never tried as numbers, and JSON has no `null_values` to point to.
    takes_null_values = any(converter.type == "BIGINT" for converter in converters)
    if markers and takes_null_values and _one_may_fit(converters, rest):
        message = f"'{column}' is read as text, since it holds {shown(markers[0])}"
        context.warn(Code.AMBIGUOUS, message, f"if that means no value, set null_values: {markers}")
    elif _are_mostly_typed(converters, rest):
        odd = (text for text in rest if not _is_code(text) and not _one_may_fit(converters, [text]))
        if first := next(odd, None):
            context.notify(f"read '{column}' as text, since it holds {shown(first)}")


def _one_may_fit(converters: Sequence[Converter], texts: Sequence[str]) -> bool:
    return any(converter.may_fit(texts) for converter in converters)


def _are_mostly_typed(converters: Sequence[Converter], texts: Sequence[str]) -> bool:
    step = len(texts) // _MOST_EXAMINED + 1
    examined = texts[::step]
    typed = [text for text in examined if _one_may_fit(converters, [text])]
    return len(typed) > len(examined) / 2


def _is_code(text: str) -> bool:
    """Whether it is digits alone, as in 0075 or +4917. Those are text on purpose."""
    return text.isascii() and text.lstrip("+").isdigit()


def remedy(wanted: str, text: str, *, takes_options: bool) -> str:
    """The hint for a text that is no exact `wanted`. Not every source takes spelling options."""
    otherwise = "declare it varchar and convert it in SQL"
    if takes_options and is_null_marker(text):
        return f"if that means no value, set null_values: [{text!r}]"
    if is_number(wanted) and all_match(r"[-+]?\d*\.?\d*([eE][-+]?\d+)?", [text]):
        return "in `columns`, declare a type that holds it, such as decimal or double"
    if takes_options and is_number(wanted):
        return f"set decimal_separator, thousands_separator or null_values, or {otherwise}"
    if takes_options and is_moment(wanted):
        formats = "set date_format or timestamp_format"
        return f"declare it timestamp or timestamp_ns to keep a time, {formats}, or {otherwise}"
    if "STRUCT(" in wanted:
        return "check its shape, the case of its keys and that none is repeated, or declare it json"
    return f"in `columns`, declare a type that holds it, or {otherwise}"
