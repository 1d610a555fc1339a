"""How statements and rows go through an ADBC connection."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import pyarrow as pa

from pz_core.connectors.adbc import arrow
from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import no_columns
from pz_core.connectors.databases.transport import Rows, Transport
from pz_core.connectors.values.arrow_batches import chunks, metered
from pz_core.errors import Code, ConnectorError

_HAS_ROWS = re.compile(r"\s*(SELECT|WITH|SHOW|PRAGMA|EXPLAIN)\b")
_BATCH_ROWS = 10_000
_PARTS_OF_A_NAME = ("target_table", "target_db_schema", "target_catalog")


class AdbcTransport(Transport):
    small_query_options: ClassVar[Mapping[str, str]] = {}
    """For a statement whose rows go to Python."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.context)
        self.connection = connection
        self.ingest_options: Mapping[str, str] = {"adbc.ingest.temporary": "true"}

    def execute(self, statement: str) -> Rows:
        if not _HAS_ROWS.match(statement):
            self.change(statement)
            return []
        schema, batches = self.connection.query(statement, self.small_query_options)
        columns = pa.Table.from_batches(batches, schema).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def change(self, statement: str) -> int:
        return self.connection.update(statement)

    def begin(self) -> None:
        self.connection.begin()

    def commit(self) -> None:
        self.connection.commit()

    def schema_of(self, query: str) -> pa.Schema:
        """For a query that returns no rows."""
        schema, batches = self._query(query)
        return pa.Table.from_batches(batches, schema).schema

    def _query(self, query: str) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        schema, batches = self.connection.query(query)
        if schema.names:
            return schema, batches
        # Some Flight SQL servers send no columns with no rows.
        empty = pa.Table.from_batches(batches, schema)
        planned = self.connection.planned_schema(query)
        if empty.num_rows or not planned.names:
            raise no_columns()
        return planned, iter(())

    def copy_out(self, query: str, stage: Stage) -> None:
        """The rows go into `stage.relation`, whose columns are `arrow.numbered`."""
        arrow.stage_batches(*self._query(query), stage)

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        """`target` is a loading table's name with no quotes, as ADBC takes it."""
        parts = zip(_PARTS_OF_A_NAME, reversed(target.split(".")), strict=False)
        options = {f"adbc.ingest.{part}": name for part, name in parts}
        options |= {"adbc.ingest.mode": "adbc.ingest.mode.append", **self.ingest_options}
        result = stage.db.sql(f"SELECT {', '.join(values)} FROM {rows}")
        sent = 0
        batches = metered(result.to_arrow_reader(_BATCH_ROWS), stage)
        for chunk in chunks(batches, stage):
            self._ingest(chunk, options)
            sent += chunk.num_rows
        return sent

    def _ingest(self, chunk: pa.Table, options: Mapping[str, str]) -> None:
        try:
            self.connection.ingest(chunk, options)
        except DriverError as error:
            # BigQuery's driver says it in its text alone.
            if not (error.is_unsupported or re.search("unknown .*`adbc.ingest", str(error))):
                raise
            raise ConnectorError(
                Code.NOT_SUPPORTED,
                f"this driver cannot ingest these rows: {self.connection.masked(error)}",
                "use a release of the driver and of the server that has bulk ingestion, and cast "
                "a column of a type that it lacks",
            ) from None
