"""Reads ranges of one column over several connections, which all see one snapshot."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import chain, pairwise

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.csv_files import CsvFile
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.connectors.databases.postgres.read import select_list, stage_files
from pz_core.connectors.databases.postgres.texts import text_columns
from pz_core.connectors.databases.tables import SourceQuery, TableColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


def split(
    dialect: PostgresDialect, query: SourceQuery, by: TableColumn, parts: int
) -> list[str | None]:
    """Conditions on `by`, of which each row meets exactly one, NULL and infinity included."""
    name = dialect.quote(by.name)
    if is_moment(by.type or ""):
        ends = query.select([f"min({name}) AS low", f"max({name}) AS high"], f"isfinite({name})")
    elif by.type is None or is_number(by.type):
        # As numeric, since the distance between them may overflow the column's own type.
        ends = query.select([f"min({name})::numeric AS low", f"max({name})::numeric AS high"])
    else:
        message = f"the partition_column '{by.name}' is {by.native}"
        raise ConnectorError(Code.BAD_OPTION, message, "name a number, a date or a timestamp")
    edge = f"(low + (high - low) * i / {parts})::{by.native}"
    steps = f"({ends}) AS ends, generate_series(1, {parts - 1}) AS i"
    found = dialect.transport.execute(
        f"SELECT {edge}::text FROM {steps} WHERE low < high ORDER BY i"
    )
    edges = [f"{sql.literal(text)}::{by.native}" for (text,) in found]
    if not edges:
        return [None]
    return [
        f"({name} < {edges[0]} OR {name} IS NULL)",
        *(f"{name} >= {low} AND {name} < {high}" for low, high in pairwise(edges)),
        f"{name} >= {edges[-1]}",
    ]


def fetch_in_parts(
    dialect: PostgresDialect,
    connect: Callable[[], AbstractContextManager[PostgresDialect]],
    query: SourceQuery,
    conditions: Sequence[str | None],
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    """As `dialect.fetch`, with a new connection for each condition but the first."""
    columns = text_columns(query.columns, declared)
    first, *others = [query.select(select_list(columns), each) for each in conditions]
    [(snapshot,)] = dialect.transport.execute("SELECT pg_export_snapshot()")

    def copy_on_new_connection(select: str) -> list[CsvFile]:
        with connect() as other:
            other.transport.execute(f"SET TRANSACTION SNAPSHOT {sql.literal(snapshot)}")
            return list(other.transport.copy_out(select, stage))

    with ThreadPoolExecutor(len(conditions)) as pool:
        other_files = pool.map(copy_on_new_connection, others)
        files = chain(dialect.transport.copy_out(first, stage), chain.from_iterable(other_files))
        stage_files(files, columns, declared, stage)
