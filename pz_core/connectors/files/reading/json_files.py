"""JSON files: an object a line, an array of objects, or objects one after another."""

from collections.abc import Sequence

import duckdb

from pz_core import sql
from pz_core.connectors.files.reading.decoding import as_utf8
from pz_core.connectors.files.reading.json_faults import locate, refuse_damage, refuse_nested_faults
from pz_core.connectors.files.reading.local_file import (
    MAX_RECORD_BYTES,
    Job,
    LocalFile,
    hive_columns,
    selected,
)
from pz_core.connectors.values.json_records import JsonRecords
from pz_core.connectors.values.loader import PEEKED_ROWS, scratch_table
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, literal

_CHUNK = 2**20
_USUAL_RECORD_BYTES = 16 * 2**20


def read_json(files: Sequence[LocalFile], job: Job) -> None:
    files = [as_utf8(file, job, strip_mark=True) for file in files]
    layouts = [_layout(file, job) for file in files]
    try:
        _load(files, layouts, _USUAL_RECORD_BYTES, job)
    except duckdb.InvalidInputException:
        for file, layout in zip(files, layouts, strict=True):
            refuse_damage(file, layout, job)
        # Nothing is wrong, so a record is very long or spans lines.
        layouts = [layout.replace("newline_delimited", "unstructured") for layout in layouts]
        try:
            _load(files, layouts, MAX_RECORD_BYTES, job)
        except duckdb.InvalidInputException as error:
            reason = sql.explain_error(error).message
            raise ConnectorError(Code.DAMAGED_FILE, reason, "correct the JSON") from None


def _layout(file: LocalFile, job: Job) -> str:
    with file.path.open("rb") as stream:
        start = stream.read(_CHUNK)
        stream.seek(max(file.path.stat().st_size - _CHUNK, 0))
        end = stream.read().rstrip()
    if not start:
        raise file.damaged("this file is empty", "export it again; for no rows, write []")
    layout = job.options.layout or ("array" if start.lstrip().startswith(b"[") else "ndjson")
    if layout == "array" and not end.endswith(b"]"):
        refuse_damage(file, layout, job)  # DuckDB takes an array that is cut off after a comma.
    return "array" if layout == "array" else "newline_delimited"


def _load(files: Sequence[LocalFile], layouts: Sequence[str], longest: int, job: Job) -> None:
    folders = list(hive_columns(files, ()))
    # DuckDB would take the first of two equal keys, and say nothing.
    is_plain = "if(len(keys) = 0, json_type(json) = 'OBJECT', len(keys) = list_unique(keys))"
    record = f"if({is_plain}, json, error('no plain object')) AS record"
    scans, labels = [], list[str]()
    for layout in dict.fromkeys(layouts):
        group = [file for file, own in zip(files, layouts, strict=True) if own == layout]
        scans.append(
            f"SELECT {', '.join([record, *selected(folders, hive_columns(group, ()))])}, "
            f"{len(labels)} + file_index::BIGINT AS {FILE_NUMBER} "
            "FROM (SELECT json, json_keys(json) AS keys, file_index "
            f"FROM read_json_objects({glob_literal([file.path for file in group])}, "
            f"format = {literal(layout)}, maximum_object_size = {longest}, "
            "compression = 'uncompressed', hive_partitioning = false))"
        )
        labels += [file.label for file in group]
    query = " UNION ALL ".join(scans)
    if job.columns_only:
        query += f" LIMIT {PEEKED_ROWS}"
    with scratch_table(job.stage, query) as table:
        records = JsonRecords(
            stage=job.stage,
            table=table,
            extra=folders,
            files=labels,
            spelling=job.spelling(),
            locate=lambda keys, text: locate(files, layouts, keys, text, job),
        )
        try:
            records.load(job.options.columns, job.columns_only)
        except ConnectorError as error:
            if error.problems[0].code in (Code.DAMAGED_FILE, Code.LIMIT):
                for file, layout in zip(files, layouts, strict=True):
                    refuse_nested_faults(file, layout, job)
            raise
