"""What every dialect over ADBC has in common."""

import uuid
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from pz_core import sql
from pz_core.connectors.adbc import arrow
from pz_core.connectors.adbc.loading import ROW_NUMBER, LoadingTable
from pz_core.connectors.adbc.transport import AdbcTransport
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.server import ServerDialect
from pz_core.connectors.databases.tables import Table, TableColumn
from pz_core.connectors.values.arrow_batches import chunks
from pz_core.connectors.values.columns import distinct_names
from pz_core.connectors.values.loader import Input, RawColumn, load

T = TypeVar("T", bound=AdbcTransport, covariant=True)


class AdbcDialect(ServerDialect[T]):
    def start(self, *, writes: bool) -> None:
        """The first step on a new connection."""

    def send_ahead(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> str:
        staged = sql.columns_of(stage.db, rows)
        names = arrow.numbered(len(columns))
        # A name of this write's own, so that no other write's rows can get into it.
        own_name = f"_pz_load_{uuid.uuid4().hex}"
        carriers = list(map(self.carrier, staged, columns))
        loading = self.create_loading_table(own_name, table, carriers)
        LoadingTable(self, loading, table, carriers, stage).fill(rows)
        values = map(self.from_carrier, map(self.quote, names), columns)
        return f"SELECT {', '.join(values)} FROM {self.relation(loading)}"

    def carrier(self, staged: sql.Column, column: TableColumn) -> TableColumn:
        """The loading table's column for this one. Its own type shows what it would change."""
        return column

    def from_carrier(self, value: str, column: TableColumn) -> str:
        """SQL for a value of the loading table, as the column is to be given it."""
        return value

    @abstractmethod
    def create_loading_table(
        self, name: str, table: Table, carriers: Sequence[TableColumn]
    ) -> Table:
        """With the column ROW_NUMBER, and `arrow.numbered` ones of the carriers' types."""

    def loading_columns(self, values: Sequence[str]) -> str:
        """A select list that gives a loading table the types of these values."""
        named = zip(values, arrow.numbered(len(values)), strict=True)
        listed = ", ".join(f"{value} AS {self.quote(name)}" for value, name in named)
        return f"CAST(0 AS BIGINT) AS {self.quote(ROW_NUMBER)}, {listed}"

    def checksum_of_all(self, query: str) -> object:
        """For a database with no hash function that pz knows: each row is fetched, and let go."""
        _, batches = self.transport.connection.query(query)
        rows = hashes = 0
        with sql.connect(threads=1) as db:
            for chunk in chunks(batches, self.transport.connection.context):
                rows += chunk.num_rows
                hashes += arrow.sum_of_hashes(db, chunk)
        return rows, hashes


AnyAdbcDialect = AdbcDialect[AdbcTransport]


def load_numbered(
    raw: str,
    columns: Sequence[RawColumn],
    decoded: Sequence[str],
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    """Stage what `copy_out` has left in `raw`. In `decoded`, {0} stands for each one's value."""
    names = distinct_names(column.name for column in columns)
    values = map(str.format, decoded, arrow.numbered(len(columns)))
    listed = ", ".join(
        f"{value} AS {sql.identifier(name)}" for value, name in zip(values, names, strict=True)
    )
    named = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    load(Input(query=f"SELECT {listed} FROM {raw}", columns=named), declared, stage)
