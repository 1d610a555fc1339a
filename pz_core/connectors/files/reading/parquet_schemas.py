"""What Parquet files say of their own columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pz_core.connectors.files.reading.local_file import Job, LocalFile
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
    """Files by schema: in one scan, DuckDB would cast them all to the first one's types."""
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
            _root, *elements = (_Element(*element[:5]) for element in rows[number][1])
            schemas[number] = Schema(list(_fields(iter(elements))), [])
        schemas[number].files.append(file)
    return list(schemas.values())


class _Element(NamedTuple):
    name: str
    type: str | None
    children: int | None
    precision: int | None
    is_repeated: bool


def _fields(elements: Iterator[_Element]) -> Iterator[Field]:
    """The schema is a tree, listed depth first."""
    for top in elements:
        tree, unread = [top], top.children or 0
        while unread:
            tree.append(next(elements))
            unread += (tree[-1].children or 0) - 1
        yield Field(
            name=top.name,
            is_nested=len(tree) > 1 or top.is_repeated,
            has_int96=any(each.type == "INT96" for each in tree),
            has_wide_decimal=any((each.precision or 0) > 38 for each in tree),
        )
