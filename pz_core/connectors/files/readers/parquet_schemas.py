"""What Parquet files say of their own columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.sql import glob_literal, literal


class Field(NamedTuple):
    """A top-level column."""

    name: str
    is_nested: bool
    has_int96: bool
    """It holds the timestamps of Spark, Hive and Impala, which have nanoseconds."""
    has_wide_decimal: bool
    """It holds decimals of over 38 digits."""


class Schema(NamedTuple):
    fields: list[Field]
    files: list[LocalFile]


def scan(files: Sequence[LocalFile], int96_as: str = "timestamp") -> str:
    paths = glob_literal([file.path for file in files])
    return f"read_parquet({paths}, hive_partitioning = false, int96_as = {literal(int96_as)})"


def schemas_of(files: Sequence[LocalFile], job: Job) -> list[Schema]:
    """Group files by schema. In one scan, DuckDB would cast them all to the first one's types."""
    rows = job.stage.db.execute(
        "SELECT list(file_name), elements FROM (SELECT file_name, list((name, type, num_children, "
        "precision, repetition_type = 'REPEATED', converted_type, scale, logical_type) "
        "ORDER BY column_id) AS elements "
        f"FROM parquet_schema({glob_literal([file.path for file in files])}) GROUP BY 1) GROUP BY 2"
    ).fetchall()
    number_of = {name: number for number, (names, _) in enumerate(rows) for name in names}
    schemas: dict[int, Schema] = {}
    for file in files:
        number = number_of[str(file.path)]
        if number not in schemas:
            _, listed = rows[number]
            _root, *elements = (_Element(*element) for element in listed)
            schemas[number] = Schema(list(_fields(iter(elements))), files=[])
        schemas[number].files.append(file)
    return list(schemas.values())


class _Element(NamedTuple):
    name: str
    type: str | None
    children: int | None
    precision: int | None
    is_repeated: bool
    # These only tell schemas apart.
    converted_type: str | None
    scale: int | None
    logical_type: str | None


def _fields(elements: Iterator[_Element]) -> Iterator[Field]:
    """The top-level columns of a schema, which is a tree that is listed depth first."""
    for top in elements:
        tree = [top]
        unread = top.children or 0
        while unread:
            tree.append(next(elements))
            unread += (tree[-1].children or 0) - 1
        yield Field(
            name=top.name,
            is_nested=len(tree) > 1 or top.is_repeated,
            has_int96=any(each.type == "INT96" for each in tree),
            has_wide_decimal=any((each.precision or 0) > 38 for each in tree),
        )
