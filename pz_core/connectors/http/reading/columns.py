"""Stages records under their declared columns, or else each as one `payload`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pz_core.connectors.api import Read, Stage
from pz_core.connectors.http.documents import dump
from pz_core.connectors.http.options.read import ITEM_COLUMN, PAYLOAD_COLUMNS, HttpReadOptions
from pz_core.connectors.http.reading.fields import Field, fields_of
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.spool import spooling
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.sql import identifier


def known_columns(options: HttpReadOptions) -> dict[str, str] | None:
    """The columns and their types, or None if only an answer can tell."""
    if not options.has_payload:
        return options.staged_columns
    columns = _payload_columns(options)
    for field in fields_of(options):
        if field.type is None:
            return None
        columns[field.name] = field.type
    return columns


def stage_columns(pages: Iterable[Page], read: Read[HttpReadOptions], stage: Stage) -> None:
    options = read.options
    fields = fields_of(options)
    with spooling(stage) as spool:
        for page in pages:
            for cells in _rows(page, fields, options):
                spool.add(cells, page)
        load(_input(spool.scan(), fields, options), None, stage, read.columns_only)
    if spool.count:
        for field in fields:
            field.warn_of_doubts(stage)


def _payload_columns(options: HttpReadOptions) -> dict[str, str]:
    if not options.has_payload:
        return {}
    return PAYLOAD_COLUMNS | ({ITEM_COLUMN: "JSON"} if options.for_each else {})


def _variants(page: Page, fields: list[Field]) -> list[tuple[Field, set[str]]]:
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
        variants = spellings[folded(field.name)] - {field.name} if field.is_found_by_name else set()
        found.append((field, variants))
    return found if any(variants for _, variants in found) else []


def _rows(page: Page, fields: list[Field], options: HttpReadOptions) -> Iterator[list[str | None]]:
    """For each record, the texts of the payload columns, the fields and the variants."""
    has_payload = options.has_payload
    page_cells = [str(page.number), page.fetched_at.isoformat()]
    if options.for_each:
        item = {name: page.parent.fields.get(name) for name in options.parent_fields}
        page_cells.append(dump(item))
    variants = _variants(page, fields)
    for record in page.records:
        cells = [field.cell(record, page.parent) for field in fields]
        # Only the last page tells whether a variant counts, so it gets a cell of its own.
        cells += [field.variant_cell(record, keys) for field, keys in variants]
        yield [dump(record), *page_cells, *cells] if has_payload else cells


def _input(scan: str, fields: list[Field], options: HttpReadOptions) -> Input:
    fixed = _payload_columns(options)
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
