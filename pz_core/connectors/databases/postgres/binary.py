"""Rows in the binary format of COPY, which the server takes a third faster than text.

pgpq encodes them from Arrow. It is given only numbers, texts and bytes: for the other types DuckDB
works out the number or the bytes that Postgres stores.
"""

import re
from collections.abc import Generator, Sequence
from importlib.util import find_spec

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import TableColumn

_BATCH_ROWS = 2048
"""DuckDB holds as many at once itself, however long they are."""
_SINCE_2000 = (
    "CASE WHEN isfinite({value}) THEN {number} WHEN {value} > '2000-01-01' THEN {most} "
    "WHEN {value} IS NOT NULL THEN -{most} - 1 END::{type}"
)
"""Postgres counts from that year, and has the ends of the range stand for the infinities."""
_DATE = _SINCE_2000.format(
    value="{0}", number="{0} - DATE '2000-01-01'", most=2**31 - 1, type="INTEGER"
)
_MOMENT = _SINCE_2000.format(
    value="{0}", number="epoch_us({0}) - 946684800000000", most=2**63 - 1, type="BIGINT"
)
# By the column's type without its size, and the DuckDB type of the rows. {0} stands for a value.
_VALUES = {
    ("boolean", "BOOLEAN"): "{0}",
    ("smallint", "SMALLINT"): "{0}",
    ("integer", "INTEGER"): "{0}",
    ("bigint", "BIGINT"): "{0}",
    ("real", "FLOAT"): "{0}",
    ("double precision", "DOUBLE"): "{0}",
    ("numeric", "DECIMAL"): "{0}",
    ("text", "VARCHAR"): "{0}",
    ("character varying", "VARCHAR"): "{0}",
    ("character", "VARCHAR"): "{0}",
    ("json", "JSON"): "{0}::VARCHAR",
    ("jsonb", "JSON"): "chr(1) || {0}::VARCHAR",  # The format's version comes first.
    ("bytea", "BLOB"): "{0}",
    ("uuid", "UUID"): "{0}::BLOB",
    ("date", "DATE"): _DATE,
    ("time without time zone", "TIME"): "epoch_us({0})",
    ("timestamp without time zone", "TIMESTAMP"): _MOMENT,
    ("timestamp with time zone", "TIMESTAMP WITH TIME ZONE"): _MOMENT,
}


def binary_values(staged: Sequence[sql.Column], columns: Sequence[TableColumn]) -> list[str] | None:
    """DuckDB SQL for each column as `encoded` needs it. None if the rows have to go as text."""
    # An installation that was upgraded without naming its extras lacks pgpq.
    if find_spec("pgpq") is None:
        return None
    values = []
    for staged_column, column in zip(staged, columns, strict=True):
        value = _VALUES.get((_unsized(column.native), _unsized(staged_column.type)))
        if value is None:
            return None
        values.append(value.format(sql.identifier(staged_column.name)))
    return values


def _unsized(type_: str) -> str:
    return re.sub(r"\([\d,]*\)", "", type_)


def encoded(values: Sequence[str], rows: str, stage: Stage) -> Generator[bytes, None, None]:
    import pgpq
    import pyarrow as pa

    stage.db.execute("SET SESSION arrow_large_buffer_size = true")  # Or a batch ends at 2 GB.
    named = ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))
    with stage.db.sql(f"SELECT {named} FROM {rows}").to_arrow_reader(_BATCH_ROWS) as batches:
        encoder = pgpq.ArrowToPostgresBinaryEncoder(batches.schema)
        yield encoder.write_header()
        try:
            for batch in batches:
                stage.raise_if_cancelled()
                yield encoder.write_batch(batch)
                stage.meter.add(rows=batch.num_rows)
        except (OSError, pa.ArrowException) as error:  # DuckDB's own, as Arrow passes it on.
            raise duckdb.Error(str(error)) from None
        yield encoder.finish()
