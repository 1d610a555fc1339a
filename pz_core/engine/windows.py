"""Which windows of time a run covers, and how SQL sees one."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pz_core import sql
from pz_core.connectors.api import Bounds
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.engine.plan import Plan
from pz_core.errors import Code, ConnectorError, bad_argument
from pz_core.graph import Node
from pz_core.project.partitions import Partitioning, Window

Span = str | tuple[datetime, datetime]
"""As `--partition` takes it, or a half-open span of time."""


def planned_windows(plan: Plan, span: Span | None, now: datetime) -> dict[str, list[Window]]:
    """The windows of each planned node that is partitioned."""
    nodes = plan.graph.all(Node, plan.nodes)
    partitioned = {node.name: node.partitioning for node in nodes if node.partitioning}
    if span is not None and not partitioned:
        raise bad_argument("nothing that is selected is partitioned", "leave out --partition")
    distinct = {str(each): each for each in partitioned.values()}
    windows = {label: _windows(each, span, now) for label, each in distinct.items()}
    return {name: windows[str(each)] for name, each in partitioned.items()}


def _windows(partitioning: Partitioning, span: Span | None, now: datetime) -> list[Window]:
    current = partitioning.index_at(now)
    if span is None:
        if current < 1:
            raise bad_argument(f"no window {partitioning} is complete", "name one with --partition")
        return [partitioning.window(current - 1)]
    if isinstance(span, str):
        first, dots, last = span.partition("..")
        span = _period(first, partitioning)[0], _period(last if dots else first, partitioning)[1]
    start, end = (moment.astimezone(UTC) for moment in span)
    if start >= end:
        raise bad_argument("this range of partitions ends before it starts", "swap its ends")
    last_index = partitioning.index_at(end - timedelta(microseconds=1))
    if partitioning.index_at(start) < 0 or last_index > current:
        hint = f"name windows from {partitioning.start} up to the present"
        raise bad_argument(f"not all of that is among the partitions {partitioning}", hint)
    return list(partitioning.windows_within(start, end))


def _period(text: str, partitioning: Partitioning) -> tuple[datetime, datetime]:
    """The month, day or instant that `text` names."""
    # Dagster writes an hour as 2026-01-03-14:00.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)-", r"\1T", text.strip())
    try:
        start = datetime.fromisoformat(text + "-01" * (len(text) == 7))
        end = start + (timedelta(days=1) if len(text) <= 10 else timedelta(seconds=1))
        if len(text) == 7:
            end = (start + timedelta(days=31)).replace(day=1)
    except (ValueError, OverflowError):
        hint = "write 2026-01-03, 2026-01, 2026-01-03T14:00 or 2026-01-01..2026-01-31"
        raise bad_argument(f"'{text}' names no partition", hint) from None
    zone = start.tzinfo or partitioning.zone
    return start.replace(tzinfo=zone), end.replace(tzinfo=zone)


def window_variables(window: Window) -> dict[str, str]:
    edges = {"partition_start": window.start, "partition_end": window.end}
    return {name: sql.literal(edge.astimezone(UTC)) for name, edge in edges.items()} | {
        f"{name}.date": sql.literal(edge.date()) for name, edge in edges.items()
    }


def window_bounds(columns: Sequence[sql.Column], name: str, first: Window, last: Window) -> Bounds:
    """A DATE is a day in the partitions' zone, and a timestamp with no zone is in UTC."""
    name = find_column(name, [column.name for column in columns])
    type_ = dict(columns)[name]
    if not is_moment(type_):
        message = f"the window_column '{name}' is {type_}, and not a date or a timestamp"
        raise ConnectorError(Code.BAD_CURSOR, message, "cast it, or declare it in `columns`")
    if type_ == "DATE":
        if first.name.endswith("Z"):
            message = f"the window_column '{name}' is a date, and the windows are hours"
            raise ConnectorError(Code.BAD_CURSOR, message, "name a timestamp")
        return Bounds(
            column=name, lower=first.start.date(), upper=last.end.date(), includes_upper=False
        )
    zone = UTC if type_ == TIMESTAMPTZ else None
    lower, upper = (edge.astimezone(UTC).replace(tzinfo=zone) for edge in (first.start, last.end))
    return Bounds(column=name, lower=lower, upper=upper, includes_upper=False)


def within(bounds: Bounds) -> str:
    return bounds.condition(sql.identifier(bounds.column), sql.literal)
