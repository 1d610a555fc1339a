"""Drafts files with DuckDB's COPY, in one pass however many partitions there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Stage
from pz_core.connectors.files import hive
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.file_names import Partition
from pz_core.connectors.values.streaming import streamed
from pz_core.sql import fetch_row, identifier, literal


class Part(NamedTuple):
    """A finished file that holds one partition, or every row if there are no partitions."""

    path: Path
    partition: Partition = ()


class Split(NamedTuple):
    """How rows are divided among files: by the values of columns, or by the date in one."""

    columns: Sequence[str]
    dated: DatedPath | None

    def texts(self) -> list[str]:
        """SQL for each part of a row's `Partition`."""
        if self.dated is None or not self.columns:
            return [f"{identifier(name)}::VARCHAR" for name in self.columns]
        digits = f"left(strftime({identifier(self.columns[0])}, '%Y%m%d%H%M'), {self.dated.width})"
        return [f"coalesce({digits}, {literal(self.dated.no_date)})"]


def copy(stage: Stage, query: str, how: str, folder: Path, by: Split) -> list[Part]:
    """Write a file in `folder` for each partition. `how` has COPY's options."""
    # No draft ends in its format's extension, since other programs' globs enter hidden folders.
    if not by.columns:
        file = folder / "rows.tmp"
        stage.db.execute(f"COPY ({streamed(stage.db, query)}) TO {literal(file)} ({how})")
        return [Part(file)]
    names = ", ".join(map(identifier, by.columns))
    if by.dated:
        names = "__pz_date"
        query = f"SELECT *, {by.texts()[0]} AS {names} FROM ({query})"
    _, files = fetch_row(
        stage.db,
        f"COPY ({query}) TO {literal(folder / 'parts')} ({how}, "
        f"PARTITION_BY ({names}), WRITE_PARTITION_COLUMNS {literal(by.dated is None)}, "
        "FILE_EXTENSION 'tmp', RETURN_FILES true)",
    )
    paths = sorted(map(Path, files))
    return [Part(path, _partition_of(path, len(by.columns))) for path in paths]


def _partition_of(file: Path, columns: int) -> Partition:
    """The values in the names of the Hive folders that DuckDB has put a file in."""
    values = []
    for hive_folder in file.parent.parts[-columns:]:
        _, _, value = hive_folder.partition("=")
        values.append(hive.decoded(value))
    return tuple(values)
