"""Puts the bounds of a read where `{{ watermark }}` and `{{ window_upper }}` stand."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal

from pz_core.connectors.api import Bounds, Value
from pz_core.connectors.http.documents import MISSING, Number, as_text

WatermarkFormat = Literal["iso8601", "epoch_s", "epoch_ms", "date"]
NAMES = ("watermark", "window_upper")

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {
    "epoch_s": timedelta(seconds=1),
    "epoch_ms": timedelta(milliseconds=1),
    "date": timedelta(days=1),
}


def names_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _PLACEHOLDER.findall(value)
    elif isinstance(value, dict):
        yield from names_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item)


def values_of(bounds: Bounds | None, format_: WatermarkFormat) -> dict[str, str | Number]:
    """The placeholders that have a value."""
    values = {}
    if bounds and bounds.lower is not None:
        values["watermark"] = _spelled(bounds.lower, format_, round_up=False)
    if bounds and bounds.upper is not None:
        values["window_upper"] = _spelled(bounds.upper, format_, round_up=True)
    return values


def _spelled(value: Value, format_: WatermarkFormat, *, round_up: bool) -> str | Number:
    """A bound as the API takes it. A coarse format rounds outwards, so that no row is missed."""
    if not isinstance(value, date):
        return Number(format(Decimal(value), "f"))
    if not isinstance(value, datetime):
        if format_ == "iso8601":
            return value.isoformat()
        value = datetime.combine(value, time())
    moment = value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if format_ == "iso8601":
        return moment.isoformat().replace("+00:00", "Z")
    units, rest = divmod(moment - _EPOCH, _UNITS[format_])
    if round_up and rest:
        units += 1
    if format_ == "date":
        return (_EPOCH + timedelta(days=units)).date().isoformat()
    return Number(str(units))


def filled(template: Any, values: Mapping[str, str | Number]) -> Any:
    """The template with the values in the place of its placeholders.

    A text whose placeholder has no value is left out of its map or list.
    """
    if isinstance(template, dict):
        pairs = ((key, filled(item, values)) for key, item in template.items())
        return {key: item for key, item in pairs if item is not MISSING}
    if isinstance(template, list):
        items = (filled(item, values) for item in template)
        return [item for item in items if item is not MISSING]
    if not isinstance(template, str):
        return template
    names = list(names_in(template))
    if any(name not in values for name in names):
        return MISSING
    is_placeholder_alone = len(names) == 1 and not _PLACEHOLDER.sub("", template)
    if is_placeholder_alone:
        return values[names[0]]  # So that a number stays a number in a JSON body.
    return _PLACEHOLDER.sub(lambda match: as_text(values[match[1]]), template)
