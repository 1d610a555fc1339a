"""Which windows of time a run covers."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from pz_core.engine.planning.plan import Plan
from pz_core.engine.request import Span
from pz_core.errors import bad_argument
from pz_core.graph import Node
from pz_core.project.partitions import Partitioning, Window

Windows = Mapping[str, Sequence[Window]]
"""Those of each planned node that is partitioned, by its name, oldest first."""


def plan_windows(plan: Plan, span: Span | None, now: datetime) -> Windows:
    """With no `span`, each node has the latest window that is complete at `now`."""
    partitioned = {node.name: node.partitioning for node in plan.all(Node) if node.partitioning}
    if span is not None and not partitioned:
        raise bad_argument("nothing that is selected is partitioned", "leave out --partition")
    distinct = {str(each): each for each in partitioned.values()}
    windows = {label: windows_of(each, span, now) for label, each in distinct.items()}
    return {name: windows[str(each)] for name, each in partitioned.items()}


def windows_of(partitioning: Partitioning, span: Span | None, now: datetime) -> list[Window]:
    current = partitioning.index_at(now)
    if span is None:
        if current < 1:
            raise bad_argument(f"no window {partitioning} is complete", "name one with --partition")
        return [partitioning.window(current - 1)]
    if isinstance(span, str):
        span = _parse_span(span, partitioning)
    start, end = (moment.astimezone(UTC) for moment in span)
    if start >= end:
        raise bad_argument("this range of partitions ends before it starts", "swap its ends")
    last_index = partitioning.index_at(end - timedelta(microseconds=1))
    if partitioning.index_at(start) < 0 or last_index > current:
        hint = f"name windows from {partitioning.start} up to the present"
        raise bad_argument(f"not all of that is among the partitions {partitioning}", hint)
    return list(partitioning.windows_within(start, end))


def _parse_span(text: str, partitioning: Partitioning) -> tuple[datetime, datetime]:
    first, dots, last = text.partition("..")
    start, end = _parse_period(first, partitioning)
    if dots:
        _, end = _parse_period(last, partitioning)
    return start, end


def _parse_period(text: str, partitioning: Partitioning) -> tuple[datetime, datetime]:
    """The month, day or instant that `text` names."""
    # Dagster writes an hour as 2026-01-03-14:00.
    text = re.sub(r"^(\d{4}-\d\d-\d\d)-", r"\1T", text.strip())
    try:
        if len(text) == len("2026-01"):
            start = datetime.fromisoformat(f"{text}-01")
            end = (start + timedelta(days=31)).replace(day=1)
        else:
            start = datetime.fromisoformat(text)
            is_day = len(text) <= len("2026-01-03")
            end = start + (timedelta(days=1) if is_day else timedelta(seconds=1))
    except (ValueError, OverflowError):
        hint = "write 2026-01-03, 2026-01, 2026-01-03T14:00 or 2026-01-01..2026-01-31"
        raise bad_argument(f"'{text}' names no partition", hint) from None
    zone = start.tzinfo or partitioning.zone
    return start.replace(tzinfo=zone), end.replace(tzinfo=zone)
