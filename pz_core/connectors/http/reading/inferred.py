"""`infer_columns`: stages records as a JSON file's are, with a typed column for each key."""

from collections.abc import Collection, Iterable
from typing import Any

from pz_core import sql
from pz_core.connectors.api import Read, Stage
from pz_core.connectors.http.documents import MISSING, dump
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.reading.fields import Field, field_named
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.spool import spooling
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.converter import Spelling
from pz_core.connectors.values.json_records import JsonRecords
from pz_core.connectors.values.loader import conform
from pz_core.connectors.values.raw_input import Place
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.connectors.values.several_files import FILE_NUMBER


def stage_inferred(
    pages: Iterable[Page],
    sample: Iterable[Page],
    texts: Collection[str],
    read: Read[HttpReadOptions],
    stage: Stage,
) -> None:
    """The records of `sample` count for the columns and their types, and are not staged."""
    added = _added_fields(read.options)
    with spooling(stage) as wanted, spooling(stage) as sampled:
        for spool, own_pages in ((wanted, pages), (sampled, sample)):
            for page in own_pages:
                for record in page.records:
                    spool.add([dump(_with_fields(record, added, page))], page)
        rows = f"FROM {wanted.scan()}"
        if sampled.count:
            rows += f" UNION ALL FROM {sampled.scan()}"
        query = f"SELECT cells[1]::JSON AS record, 0 AS {FILE_NUMBER} FROM ({rows})"
        with scratch_table(stage, query) as table:
            JsonRecords(
                stage=stage,
                table=table,
                extra=(),
                files=(),
                spelling=Spelling(),
                added={},
                inferences=None,
                locate=lambda keys, text: Place(),
                texts=frozenset(map(folded, texts)),
            ).load(None, read.columns_only)
    if sampled.count:
        relation = stage.relation
        stage.db.execute(
            f"CREATE OR REPLACE TABLE {relation} AS FROM {relation} LIMIT {wanted.count}"
        )
    types = {folded(field.name): field.type for field in added if field.type}
    columns = sql.columns_of(stage.db, stage.relation)
    conform({name: types.get(folded(name), type_) for name, type_ in columns}, stage)
    for field in added:
        field.warn_of_doubts(stage)


def _added_fields(options: HttpReadOptions) -> list[Field]:
    """Those of the parent, and a cursor that is not simply a key of the record."""
    names = {name: name for name in options.parent_fields}
    if options.cursor_name and (options.cursor_type or options.cursor_pointer):
        names[folded(options.cursor_name)] = options.cursor_name
    return [field_named(name, options) for name in names.values()]


def _with_fields(record: Any, fields: list[Field], page: Page) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise page.refusal("has a record that is no object", "remove `infer_columns`")
    if not fields:
        return record
    values = {}
    for field in fields:
        cell = field.cell_in_any_case(record, page.parent)
        value = cell if field.type else field.value(record, page.parent)
        values[field.name] = None if value is MISSING else value
    taken = set(map(folded, values))
    return values | {key: value for key, value in record.items() if folded(key) not in taken}
