"""Reads the Parquet columns that DuckDB's usual scan would round.

Each function gives a query of one column, whose rows are in the order of the usual scan's.
"""

from collections.abc import Sequence
from decimal import Decimal
from importlib.util import find_spec

from pz_core import sql
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.parquet_schemas import Field, scan
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, identifier


def nanoseconds(files: Sequence[LocalFile], field: Field, name: str, job: Job) -> str | None:
    """An INT96 column, or None if microseconds hold it. `name` is DuckDB's for it."""
    column = identifier(name)
    in_parts = scan(files, "struct")
    is_finer = f"nanosecond({column}.time) % 1000 <> 0"
    if field.is_nested:
        is_finer = rf"""regexp_matches(to_json({column}), '"time":"[0-9:]{{8}}\.[0-9]{{7}}')"""
    if not _any(f"{in_parts} WHERE {is_finer}", job):
        return None
    as_nanoseconds = scan(files, "timestamp_ns")
    if not _any(f"{as_nanoseconds} WHERE contains({column}::VARCHAR, 'infinity')", job):
        return f"SELECT {column} FROM {as_nanoseconds}"
    message = f"'{field.name}' has both nanoseconds and years outside 1678 to 2261"
    if field.is_nested:
        raise ConnectorError(
            Code.INEXACT, message, "leave it out of `columns`", file=files[0].label
        )
    if not job.options.columns:
        job.warn(files[0], f"{message}, so it is read as text", "cast it in SQL")
    return f"SELECT {column}.date || ' ' || {column}.time FROM {in_parts}"


def wide_decimals(files: Sequence[LocalFile], field: Field, job: Job) -> str:
    """A decimal column of over 38 digits, as text. DuckDB would make doubles of it."""
    if field.is_nested or not find_spec("pyarrow"):
        hint = "declare it double to accept that, or leave it out of `columns`"
        if not field.is_nested:
            hint = f"run `pip install pyarrow` to read it exactly; or {hint}"
        message = f"'{field.name}' has decimals of over 38 digits, which DuckDB would round"
        raise ConnectorError(Code.INEXACT, message, hint, file=files[0].label)
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = job.stage.scratch_file()
    schema = pa.schema({"text": pa.string()})
    with pq.ParquetWriter(path, schema) as writer:
        for file in files:
            try:
                with pq.ParquetFile(file.path) as source:
                    for batch in source.iter_batches(columns=[field.name]):
                        job.stage.raise_if_cancelled()
                        texts = [_text(value) for value in batch.column(0).to_pylist()]
                        writer.write_table(pa.table([texts], schema=schema))
            except pa.ArrowInvalid as error:
                hint = "if it was cut off, copy it again"
                raise file.damaged(f"this is no readable Parquet: {error}", hint) from None
    return f"FROM read_parquet({glob_literal([path])}, hive_partitioning = false)"


def _text(value: Decimal | None) -> str | None:
    """The decimal without the zeros that only fill up its column's scale."""
    if value is None:
        return None
    text = format(value, "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _any(rows: str, job: Job) -> bool:
    return bool(sql.fetch_value(job.stage.db, f"SELECT EXISTS (FROM {rows})"))
