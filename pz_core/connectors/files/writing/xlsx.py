"""Writes workbooks of one sheet, a row at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from pz_core.connectors.api import Stage
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.parts import Part
from pz_core.connectors.files.writing.xlsx_cells import Number, kind_of
from pz_core.errors import Code, ConnectorError
from pz_core.sql import Column, columns_of, fetch_value, identifier

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_BATCH_CELLS = 50_000

Row = Sequence[str | None]


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a double needs up to 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def write_xlsx(
    stage: Stage, options: FileWriteOptions, folder: Path, by: Sequence[str]
) -> list[Part]:
    columns = columns_of(stage.db, stage.relation)
    _check_size(stage, len(columns), options.header, by)
    names = [column.name for column in columns]
    positions = [names.index(name) for name in by]
    rows = _rows(stage, names, positions)
    groups = groupby(rows, lambda row: tuple(row[at] for at in positions)) if by else [((), rows)]
    parts: list[Part] = []
    for partition, group in groups:
        parts.append(Part(folder / f"{len(parts)}.tmp", partition))
        _write_workbook(parts[-1].path, columns, group, options, stage)
    return parts


def _check_size(stage: Stage, columns: int, header: bool, by: Sequence[str]) -> None:
    if columns > MAX_COLUMNS:
        message = f"there are {columns:,} columns, but a sheet holds {MAX_COLUMNS:,}"
        raise ConnectorError(Code.INEXACT, message, "select fewer, or write format: 'parquet'")
    keys = ", ".join(f"{identifier(name)}::VARCHAR" for name in by) or "()"
    counts = f"SELECT count(*) AS n FROM {stage.relation} GROUP BY {keys}"
    rows = fetch_value(stage.db, f"SELECT coalesce(max(n), 0) FROM ({counts})") + header
    if rows > MAX_ROWS:
        raise ConnectorError(
            Code.INEXACT,
            f"there are {rows:,} rows{' with the header' * header}, but a sheet holds {MAX_ROWS:,}",
            "split them with `partition_by`, or write format: 'parquet'",
        )


def _rows(stage: Stage, names: Sequence[str], together: Sequence[int]) -> Iterator[Row]:
    """Values come as text, since Python's types would drop nanoseconds and infinite dates."""
    texts = ", ".join(f"{identifier(name)}::VARCHAR" for name in names)
    query = f"SELECT {texts} FROM {stage.relation}"
    if together:
        query += f" ORDER BY {', '.join(str(at + 1) for at in together)}, row_number() OVER ()"
    stage.db.execute(query)
    while batch := stage.db.fetchmany(_BATCH_CELLS // len(names)):
        stage.raise_if_cancelled()
        yield from batch


def _write_workbook(
    path: Path,
    columns: Sequence[Column],
    rows: Iterable[Row],
    options: FileWriteOptions,
    stage: Stage,
) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    settings = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(path, settings)
    sheet = book.add_worksheet(options.sheet)
    try:
        if options.header:
            for at, column in enumerate(columns):
                _write_text(sheet, 0, at, column.name, column)
        _write_rows(book, sheet, columns, enumerate(rows, options.header), stage)
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that it wraps.
    finally:
        with suppress(OSError):
            sheet.row_data_fh.close()


def _write_rows(
    book: Any, sheet: Any, columns: Sequence[Column], rows: Iterable[tuple[int, Row]], stage: Stage
) -> None:
    style = cache(lambda shown_as: shown_as and book.add_format({"num_format": shown_as}))
    kinds = [kind_of(column.type) for column in columns]
    for at, (name, type_) in enumerate(columns):
        if kinds[at] and type_.startswith(("DATE", "TIMESTAMP")):
            sheet.set_column(at, at, 11 if type_ == "DATE" else 23)  # Or Excel shows ####.
            if type_.endswith(("ZONE", "TZ_NS")):
                stage.notify(f"column '{name}' is written in UTC, since Excel has no time zones")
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
                    stage.notify(f"column '{columns[at].name}': {kind.fallback} are text cells")


def _write_text(sheet: Any, line: int, at: int, text: str, column: Column) -> None:
    # Excel counts UTF-16 units, so an emoji is two characters.
    if (length := len(text.encode("utf-16-le")) // 2) > MAX_CHARACTERS:
        raise ConnectorError(
            Code.INEXACT,
            f"column '{column.name}' holds a text of {length:,} characters ({text[:20]!r}...), "
            f"but a cell holds {MAX_CHARACTERS:,}",
            f"shorten it, as in left({identifier(column.name)}::VARCHAR, 16000), "
            "or write format: 'parquet'",
        )
    sheet.write_string(line, at, text)
