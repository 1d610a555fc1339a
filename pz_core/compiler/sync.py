"""Turns a source's `sync` option into the filter that `watermark()` would give."""

from datetime import datetime, timedelta

from pz_core.connectors.api import Sync
from pz_core.errors import Location
from pz_core.graph import Comparison, CursorFilter, variable, watermark_variable
from pz_core.sql import literal


def sync_filter(source: str, sync: Sync, location: Location) -> CursorFilter:
    assert sync.cursor is not None
    lower = watermark = variable(watermark_variable(source))
    if sync.initial:
        lower = f"coalesce({lower}, {_constant(sync.bound('initial'))})"
    comparisons = [Comparison(name=f"floor of {source}", operator=">", bound=lower)]
    if step := sync.step:
        is_time = isinstance(step, timedelta)
        size = f"INTERVAL {literal(sync.max_window)}" if is_time else literal(step)
        upper = f"{lower} + {size}"
        comparisons.append(Comparison(name=f"ceiling of {source}", operator="<=", bound=upper))
    if sync.until:
        if sync.ends_now:  # In the cursor's own type, so that a date stops before today.
            operator, until = "<", f"cast_to_type(now(), {watermark})"
        else:
            operator, until = "<=", _constant(sync.bound("until"))
        comparisons.append(
            Comparison(name=f"end of {source}", operator=operator, bound=until, moves=False)
        )
    return CursorFilter(
        source=source, column=sync.cursor, comparisons=tuple(comparisons), location=location
    )


def _constant(value: object) -> str:
    # A moment goes in as text, which takes the cursor's own type.
    return literal(str(value) if isinstance(value, datetime) else value)
