"""What users are told about values that did not fit."""

from collections.abc import Sequence

from pz_core.connectors.api import Stage
from pz_core.connectors.values.converter import Reading, all_match, is_wording
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code

_NULL_MARKERS = {"na", "n/a", "#n/a", "null", "none", "nil", "-", "--", "?", "\\n"}
_EXAMINED = 100


def shown(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def is_null_marker(text: str) -> bool:
    return text.lower() in _NULL_MARKERS


def explain_text(column: str, readings: Sequence[Reading], sample: set[str], stage: Stage) -> None:
    """Say why a column that is mostly numbers or dates is text."""
    markers = sorted(text for text in sample if is_null_marker(text))
    rest = sample.difference(markers)
    if all(map(is_wording, rest)):
        return
    if (
        markers
        and rest
        and any(r.type == "BIGINT" for r in readings)
        and any(r.may_fit(rest) for r in readings)
    ):
        message = f"'{column}' is read as text, since it holds {shown(markers[0])}"
        stage.warn(Code.AMBIGUOUS, message, f"if that means no value, set null_values: {markers}")
        return
    few = sorted(rest)[:: len(rest) // _EXAMINED + 1]
    typed = [text for text in few if any(reading.may_fit([text]) for reading in readings)]
    if 2 * len(typed) > len(few):
        # A code with a leading zero or plus is text on purpose.
        odd = (t for t in sorted(rest) if not t.lstrip("+").isdigit() or not t.isascii())
        if found := next((t for t in odd if not any(r.may_fit([t]) for r in readings)), None):
            stage.notify(f"read '{column}' as text, since it holds {shown(found)}")


def remedy(wanted: str, text: str, *, takes_options: bool) -> str:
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
