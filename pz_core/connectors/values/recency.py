"""Tells a mistyped time from a recent one, so that it does not outdate all that follow."""

from datetime import UTC, datetime, timedelta

from pz_core import sql
from pz_core.connectors.values.times import is_moment


def latest_plausible_time() -> datetime:
    """A later one is yet to come in every time zone."""
    return datetime.now(UTC) + timedelta(days=1)


def is_plausible(value: str, type_: str) -> str:
    """A condition in DuckDB's SQL. Any number is."""
    if is_moment(type_):
        return f"({value} <= {sql.literal(latest_plausible_time())})"
    return f"({value} IS NOT NULL)"
