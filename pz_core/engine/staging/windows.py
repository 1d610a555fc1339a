"""How SQL sees a window: as variables, and as bounds on a column."""

from collections.abc import Sequence
from datetime import UTC

from pz_core import sql
from pz_core.connectors.api import Bounds
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.errors import Code, ConnectorError
from pz_core.project.partitions import Window


def window_variables(window: Window) -> dict[str, str]:
    edges = {"partition_start": window.start, "partition_end": window.end}
    moments = {name: sql.literal(edge.astimezone(UTC)) for name, edge in edges.items()}
    dates = {f"{name}.date": sql.literal(edge.date()) for name, edge in edges.items()}
    return moments | dates


def window_bounds(columns: Sequence[sql.Column], name: str, first: Window, last: Window) -> Bounds:
    """The values of the column `name` from the start of `first` to the end of `last`.

    A DATE is a day in the partitions' zone, and a timestamp with no zone is in UTC.
    """
    name = find_column(name, [column.name for column in columns])
    type_ = dict(columns)[name]
    if not is_moment(type_):
        message = f"the window_column '{name}' is {type_}, and not a date or a timestamp"
        raise ConnectorError(Code.BAD_CURSOR, message, "cast it, or declare it in `columns`")
    if type_ == "DATE":
        if first.is_hour:
            message = f"the window_column '{name}' is a date, and the windows are hours"
            raise ConnectorError(Code.BAD_CURSOR, message, "name a timestamp")
        return Bounds(
            column=name, lower=first.start.date(), upper=last.end.date(), includes_upper=False
        )
    zone = UTC if type_ == TIMESTAMPTZ else None
    lower, upper = (edge.astimezone(UTC).replace(tzinfo=zone) for edge in (first.start, last.end))
    return Bounds(column=name, lower=lower, upper=upper, includes_upper=False)


def within(bounds: Bounds) -> str:
    """The bounds as a DuckDB condition."""
    return bounds.condition(sql.identifier(bounds.column), sql.literal)
