"""Turns pages of records into a relation, by way of a file of their cells as text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import duckdb

from pz_core.connectors.api import Bounds, Context, Read, Stage, digest
from pz_core.connectors.http.documents import MISSING, as_text, dump, follow, steps_of
from pz_core.connectors.http.options.read import PAYLOAD_COLUMNS, HttpReadOptions
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.json_numbers import with_exact_numbers
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.errors import Code
from pz_core.sql import glob_literal, identifier


@dataclass
class _Field:
    """A column that is taken from each record."""

    name: str
    type: str | None
    steps: list[str] | None = None
    """None for the key of the same name."""
    was_found: bool = False
    was_found_by_variant: bool = False
    """A variant is a key that differs from the name only in case."""
    has_namesake: bool = False
    """A record had both this key and a variant of it, so they are two keys."""

    def cell(self, record: Any) -> str | None:
        value = follow(record, [self.name] if self.steps is None else self.steps)
        if value is MISSING:
            return None
        self.was_found = True
        return self._text(value)

    def variant_cell(self, record: Any, variants: set[str]) -> str | None:
        """The value of a key that differs from the name in case, if the name itself is absent."""
        if not isinstance(record, dict) or variants.isdisjoint(record):
            return None
        if self.name in record:
            self.has_namesake = True
            return None
        self.was_found_by_variant = True
        return self._text(next(record[key] for key in record if key in variants))

    def _text(self, value: Any) -> str | None:
        if value is None:
            return None
        return dump(value) if self.type == "JSON" else as_text(value)

    def selected(self, cell: str) -> tuple[str, RawColumn]:
        """The SQL that gives the column from the SQL of its cell, and how it is to be loaded."""
        if self.type is None:
            return cell, RawColumn(self.name, holds="anything")
        if self.type == "JSON":
            return f"{cell}::JSON", RawColumn(self.name, "JSON")
        if duckdb.sqltype(self.type).id in ("list", "array", "struct", "map"):
            cell = with_exact_numbers(cell)
        return cell, RawColumn(self.name, wanted=self.type)


def _fields(options: HttpReadOptions) -> list[_Field]:
    if options.columns:
        steps = {name: steps_of(pointer) for name, pointer in options.pointers.items()}
        return [_Field(name, type_, steps.get(name)) for name, type_ in options.columns.items()]
    # A mirror's keys are text, since each load would otherwise choose a type of its own.
    types: dict[str, str | None] = dict.fromkeys(
        options.sync.keys if options.sync else (), "VARCHAR"
    )
    if cursor := options.cursor_name:
        types[cursor] = options.cursor_type
    return [
        _Field(name, type_) for name, type_ in types.items() if folded(name) not in PAYLOAD_COLUMNS
    ]


def known_columns(options: HttpReadOptions) -> dict[str, str] | None:
    """The columns and their types, or None if only the records can tell the cursor's type."""
    if options.columns:
        return options.columns
    columns = dict(PAYLOAD_COLUMNS)
    for field in _fields(options):
        if field.type is None:
            return None
        columns[field.name] = field.type
    return columns


def fingerprint_of(page: Page) -> str:
    headers = page.answer.headers
    return digest(headers.get("etag") or headers.get("last-modified") or page.digest)


def stage_pages(pages: Iterable[Page], request: Read[HttpReadOptions], stage: Stage) -> str | None:
    """Create the stage's relation. Return the fingerprint, if one page was all of the entity."""
    fields = _fields(request.options)
    with_payload = not request.options.columns
    file = stage.scratch_file()
    rows = 0
    longest_line = 0
    fingerprint = None
    try:
        with file.open("wb") as stream:
            for page in pages:
                for line in _lines(page, fields, with_payload):
                    stream.write(line)
                    longest_line = max(longest_line, len(line))
                rows += len(page.records)
                is_whole = page.number == 1 and request.bounds is None
                fingerprint = fingerprint_of(page) if is_whole else None
                if page.records and request.columns_only:
                    break
                if request.any_row and _has_row_above(page, fields, request.bounds):
                    break
        scan = _scan(file, longest_line)
        load(_input(scan, fields, with_payload), None, stage, request.columns_only)
    finally:
        file.unlink(missing_ok=True)
    if rows:
        _warn_of_absent_keys(fields, stage)
    return fingerprint


def _scan(file: Path, longest_line: int) -> str:
    """SQL that reads each line of the file as a list of texts, named `cells`."""
    most_bytes = max(2 * longest_line, 2**24)
    return (
        f"read_json({glob_literal([file])}, format = 'newline_delimited', records = false, "
        f"columns = {{cells: 'VARCHAR[]'}}, maximum_object_size = {most_bytes}, "
        "compression = 'uncompressed', hive_partitioning = false)"
    )


def _warn_of_absent_keys(fields: list[_Field], context: Context) -> None:
    for field in fields:
        if not field.was_found and not field.was_found_by_variant:
            message = f"no record has a value for the column '{field.name}', so it is NULL"
            hint = "check its name or its `pointer`, and `items`"
            context.warn(Code.MISSING_COLUMN, message, hint)


def _variants(page: Page, fields: list[_Field]) -> list[tuple[_Field, set[str]]]:
    """Each field with the page's keys that differ from its name in case; empty if none does."""
    keys: set[str] = set()
    for record in page.records:
        if isinstance(record, dict):
            keys.update(record)
    spellings = defaultdict[str, set[str]](set)
    for key in keys:
        spellings[folded(key)].add(key)
    found = []
    for field in fields:
        # A pointer is followed exactly as it is written.
        variants = spellings[folded(field.name)] - {field.name} if field.steps is None else set()
        found.append((field, variants))
    return found if any(variants for _, variants in found) else []


def _lines(page: Page, fields: list[_Field], with_payload: bool) -> Iterator[bytes]:
    """For each record, a JSON array of texts: the payload columns, the fields, the variants."""
    page_cells = [str(page.number), page.fetched_at.isoformat()]
    variants = _variants(page, fields)
    for record in page.records:
        cells = [field.cell(record) for field in fields]
        # Only the last page tells whether a variant counts, so it gets a cell of its own.
        cells += [field.variant_cell(record, keys) for field, keys in variants]
        if with_payload:
            cells = [dump(record), *page_cells, *cells]
        try:
            line = dump(cells).encode()
        except UnicodeEncodeError:
            hint = "declare `columns`, and leave out the one that holds it"
            raise page.refusal("has a text with half of a surrogate pair", hint) from None
        yield line + b"\n"


def _input(scan: str, fields: list[_Field], with_payload: bool) -> Input:
    fixed = PAYLOAD_COLUMNS if with_payload else {}
    parts = [
        (f"cells[{index}]::{type_}", RawColumn(name, type_))
        for index, (name, type_) in enumerate(fixed.items(), 1)
    ]
    for index, field in enumerate(fields, len(fixed) + 1):
        cell = f"cells[{index}]"
        if field.was_found_by_variant and not field.has_namesake:
            cell = f"coalesce({cell}, cells[{index + len(fields)}])"
        parts.append(field.selected(cell))
    listed = ", ".join(f"{value} AS {identifier(column.name)}" for value, column in parts)
    return Input(query=f"SELECT {listed} FROM {scan}", columns=[column for _, column in parts])


def _has_row_above(page: Page, fields: list[_Field], bounds: Bounds | None) -> bool:
    """Whether the page surely has a row within the bounds.

    Only a lower bound that is a number is compared. For any other bounds, every page is read.
    """
    if bounds is None:
        return bool(page.records)
    if bounds.upper is not None or not isinstance(bounds.lower, int | Decimal):
        return False
    cursors = [field for field in fields if folded(field.name) == folded(bounds.column)]
    cells = [field.cell(record) for field in cursors for record in page.records]
    for field, keys in _variants(page, cursors):
        if not field.has_namesake:
            cells += [field.variant_cell(record, keys) for record in page.records]
    try:
        return any(Decimal(cell) > bounds.lower for cell in cells if cell)
    except InvalidOperation:
        return False
