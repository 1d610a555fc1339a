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
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)


def values_of(bounds: Bounds | None, format_: WatermarkFormat) -> dict[str, str | Number]:
    """The placeholders that have a value."""
    edges = zip(NAMES, (bounds.lower, bounds.upper), strict=True) if bounds else ()
    return {
        name: _spelled(edge, format_, round_up=name == "window_upper")
        for name, edge in edges
        if edge is not None
    }


def _spelled(value: Value, format_: WatermarkFormat, *, round_up: bool) -> str | Number:
    """A coarse format rounds outwards, so that it asks for too many rows and never too few."""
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
    units += bool(round_up and rest)
    if format_ == "date":
        return (_EPOCH + timedelta(days=units)).date().isoformat()
    return Number(str(units))


def filled(template: Any, values: Mapping[str, str | Number]) -> Any:
    """A text that needs a value which there is not yet is left out of its map or list."""
    if isinstance(template, dict):
        pairs = ((key, filled(item, values)) for key, item in template.items())
        return {key: item for key, item in pairs if item is not MISSING}
    if isinstance(template, list):
        return [item for each in template if (item := filled(each, values)) is not MISSING]
    if not isinstance(template, str):
        return template
    names = list(names_in(template))
    if not values.keys() >= set(names):
        return MISSING
    if len(names) == 1 and not _PLACEHOLDER.sub("", template):
        return values[names[0]]
    return _PLACEHOLDER.sub(lambda match: as_text(values[match[1]]), template)
