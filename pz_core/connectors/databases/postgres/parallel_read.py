"""Reads ranges of one column over several connections, which all see one snapshot."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import pairwise

from pz_core import sql
from pz_core.connectors.databases.postgres.read import Part, select_list, spellings, stage_parts
from pz_core.connectors.databases.postgres.session import PostgresSession
from pz_core.connectors.databases.session import Selection, TableColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


def fetch_in_parts(
    session: PostgresSession,
    opening: Callable[[], AbstractContextManager[PostgresSession]],
    selection: Selection,
    declared: dict[str, str] | None,
    by: TableColumn,
    count: int,
) -> None:
    columns = spellings(selection.columns, declared)
    first, *others = (
        selection.query(select_list(columns), each)
        for each in _ranges(session, selection, by, count)
    )
    [(snapshot,)] = session.execute("SELECT pg_export_snapshot()")

    def copy(query: str) -> Part:
        with opening() as own:
            own.execute(f"SET TRANSACTION SNAPSHOT {sql.literal(snapshot)}")
            return own.copy_out(query)

    with ThreadPoolExecutor(count) as pool:
        rest = pool.map(copy, others)
        parts = [session.copy_out(first), *rest]
    stage_parts(parts, columns, declared, session.stage)


def _ranges(
    session: PostgresSession, selection: Selection, by: TableColumn, count: int
) -> list[str | None]:
    """Conditions that hold each row exactly once, NULL and infinity included."""
    name, type_ = session.quote(by.name), by.type or "DECIMAL"
    if not (is_number(type_) or is_moment(type_)):
        message = f"the partition_column '{by.name}' is {by.native}"
        raise ConnectorError(Code.BAD_OPTION, message, "name a number, a date or a timestamp")
    wide, finite = ("", f"isfinite({name})") if is_moment(type_) else ("::numeric", None)
    ends = selection.query([f"min({name}){wide} AS low", f"max({name}){wide} AS high"], finite)
    edge = f"(low + (high - low) * i / {count})::{by.native}"
    steps = f"({ends}) AS ends, generate_series(1, {count - 1}) AS i"
    edges = session.execute(f"SELECT {edge}::text FROM {steps} WHERE low < high ORDER BY i")
    constants = [f"{sql.literal(edge)}::{by.native}" for (edge,) in edges]
    if not constants:
        return [None]
    return [
        f"({name} < {constants[0]} OR {name} IS NULL)",
        *(f"{name} >= {low} AND {name} < {high}" for low, high in pairwise(constants)),
        f"{name} >= {constants[-1]}",
    ]
