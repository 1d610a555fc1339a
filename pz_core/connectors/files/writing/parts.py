"""Drafts files with DuckDB's COPY, in one pass however many partitions there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pz_core.connectors.api import Stage
from pz_core.connectors.files.writing.file_names import NULL_SEGMENT, Partition
from pz_core.sql import fetch_row, identifier, literal


class Part(NamedTuple):
    """A finished file that holds one partition, or every row if there are no partitions."""

    path: Path
    partition: Partition = ()


def copy(stage: Stage, query: str, how: str, folder: Path, by: Sequence[str]) -> list[Part]:
    # No draft ends in its format's extension, since other programs' globs enter hidden folders.
    if not by:
        file = folder / "rows.tmp"
        stage.db.execute(f"COPY ({query}) TO {literal(file)} ({how})")
        return [Part(file)]
    _, files = fetch_row(
        stage.db,
        f"COPY ({query}) TO {literal(folder / 'parts')} ({how}, "
        f"PARTITION_BY ({', '.join(map(identifier, by))}), WRITE_PARTITION_COLUMNS true, "
        "FILE_EXTENSION 'tmp', RETURN_FILES true)",
    )
    paths = sorted(map(Path, files))
    return [Part(path, tuple(map(_value, path.parent.parts[-len(by) :]))) for path in paths]


def _value(hive_folder: str) -> str | None:
    segment = hive_folder.partition("=")[2]
    return None if segment == NULL_SEGMENT else unquote(segment)
