"""Writes workbooks of one sheet, a row at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from pz_core.connectors.api import Context, Stage
from pz_core.connectors.files.file_names import Partition
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.parts import Part, Split
from pz_core.connectors.files.writers.xlsx_cells import Number, kind_of
from pz_core.errors import Code, ConnectorError
from pz_core.sql import Column, columns_of, fetch_value, identifier

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_BATCH_CELLS = 50_000

Row = Sequence[str | None]


class _AllDigits(float):
    """Keeps a double's 17 digits, where XlsxWriter would format it to 16."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def write_xlsx(
    stage: Stage, options: FileWriteOptions, folder: Path, by: Sequence[str]
) -> list[Part]:
    columns = columns_of(stage.db, stage.relation)
    split = Split(by, options.dated_folder)
    _check_size(stage, len(columns), options.header, split)
    parts: list[Part] = []
    for partition, rows in _partitions(stage, [column.name for column in columns], split):
        part = Part(folder / f"{len(parts)}.tmp", partition)
        _write_workbook(part.path, columns, rows, options, stage)
        parts.append(part)
    return parts


def _partitions(
    stage: Stage, names: Sequence[str], by: Split
) -> Iterator[tuple[Partition, Iterable[Row]]]:
    rows = _rows(stage, names, by.texts())
    if not by.columns:
        yield (), rows  # One workbook, even if there are no rows.
        return
    for partition, own in groupby(rows, key=lambda row: tuple(row[len(names) :])):
        yield partition, (row[: len(names)] for row in own)


def _check_size(stage: Stage, columns: int, header: bool, by: Split) -> None:
    if columns > MAX_COLUMNS:
        message = f"there are {columns:,} columns, but a sheet holds {MAX_COLUMNS:,}"
        raise ConnectorError(Code.INEXACT, message, "select fewer, or write format: 'parquet'")
    keys = ", ".join(by.texts()) or "()"
    counts = f"SELECT count(*) AS n FROM {stage.relation} GROUP BY {keys}"
    rows = fetch_value(stage.db, f"SELECT coalesce(max(n), 0) FROM ({counts})")
    if header:
        rows += 1
    if rows > MAX_ROWS:
        what = "rows with the header" if header else "rows"
        raise ConnectorError(
            Code.INEXACT,
            f"there are {rows:,} {what}, but a sheet holds {MAX_ROWS:,}",
            "split them with `partition_by`, or write format: 'parquet'",
        )


def _rows(stage: Stage, names: Sequence[str], partition: Sequence[str]) -> Iterator[Row]:
    """The rows as text, since Python's types would drop nanoseconds and infinite dates.

    Each ends in the values of the SQL `partition`, and those that agree in them follow each other.
    """
    texts = [*(f"{identifier(name)}::VARCHAR" for name in names), *partition]
    query = f"SELECT {', '.join(texts)} FROM {stage.relation}"
    if partition:
        places = ", ".join(str(at + 1) for at in range(len(names), len(texts)))
        query += f" ORDER BY {places}, row_number() OVER ()"
    stage.db.execute(query)
    while batch := stage.db.fetchmany(_BATCH_CELLS // len(names)):
        stage.raise_if_cancelled()
        yield from batch
        stage.meter.add(rows=len(batch))


def _write_workbook(
    path: Path,
    columns: Sequence[Column],
    rows: Iterable[Row],
    options: FileWriteOptions,
    context: Context,
) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    settings = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(path, settings)
    sheet = book.add_worksheet(options.sheet)
    try:
        if options.header:
            for at, column in enumerate(columns):
                _write_text(sheet, 0, at, column.name, column)
        first_line = 1 if options.header else 0
        _write_rows(book, sheet, columns, enumerate(rows, first_line), context)
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that it wraps.
    finally:
        with suppress(OSError):
            sheet.row_data_fh.close()


def _write_rows(
    book: Any,
    sheet: Any,
    columns: Sequence[Column],
    rows: Iterable[tuple[int, Row]],
    context: Context,
) -> None:
    @cache
    def style(shown_as: str | None) -> Any:
        return book.add_format({"num_format": shown_as}) if shown_as else None

    kinds = [kind_of(column.type) for column in columns]
    for at, (name, type_) in enumerate(columns):
        if kinds[at] and type_.startswith(("DATE", "TIMESTAMP")):
            sheet.set_column(at, at, 11 if type_ == "DATE" else 23)  # Or Excel shows ####.
            if type_.endswith(("ZONE", "TZ_NS")):
                context.notify(f"column '{name}' is written in UTC, since Excel has no time zones")
    for line, row in rows:
        for at, (text, kind) in enumerate(zip(row, kinds, strict=True)):
            if text is None:
                continue
            cell = kind.convert(text) if kind else text
            if isinstance(cell, Number):
                sheet.write_number(line, at, _AllDigits(cell.value), style(cell.shown_as))
            elif isinstance(cell, bool):
                sheet.write_boolean(line, at, cell)
            else:
                _write_text(sheet, line, at, cell, columns[at])
                if kind:
                    context.notify(f"column '{columns[at].name}': {kind.fallback} are text cells")


def _write_text(sheet: Any, line: int, at: int, text: str, column: Column) -> None:
    # Excel counts UTF-16 units, so an emoji is two characters.
    length = len(text.encode("utf-16-le")) // 2
    if length > MAX_CHARACTERS:
        raise ConnectorError(
            Code.INEXACT,
            f"column '{column.name}' holds a text of {length:,} characters ({text[:20]!r}...), "
            f"but a cell holds {MAX_CHARACTERS:,}",
            f"shorten it, as in left({identifier(column.name)}::VARCHAR, 16000), "
            "or write format: 'parquet'",
        )
    sheet.write_string(line, at, text)
