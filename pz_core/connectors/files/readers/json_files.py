"""JSON files: an object a line, an array of objects, or objects one after another."""

from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.files.readers.encoding import as_utf8
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.joined_columns import hive_columns, selected
from pz_core.connectors.files.readers.json_faults import (
    JsonFile,
    locate,
    refuse_damage,
    refuse_nested_faults,
)
from pz_core.connectors.files.readers.local_file import MAX_RECORD_BYTES, LocalFile
from pz_core.connectors.values.json_records import JsonRecords
from pz_core.connectors.values.loader import PEEKED_ROWS
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, literal

_CHUNK = 2**20


class _Parser(NamedTuple):
    """Settings of DuckDB's read_json_objects."""

    format: str
    """For a file that is no array."""
    longest_record: int


_QUICK = _Parser("newline_delimited", 16 * 2**20)
_LENIENT = _Parser("unstructured", MAX_RECORD_BYTES)


def read_json(files: Sequence[LocalFile], job: Job) -> None:
    texts = [as_utf8(file, job, strip_mark=True) for file in files]
    sources = [_survey(file, job) for file in texts]
    try:
        _load(sources, _QUICK, job)
    except duckdb.InvalidInputException:
        for source in sources:
            refuse_damage(source, job)
        # Nothing is wrong, so a record is very long or spans lines.
        try:
            _load(sources, _LENIENT, job)
        except duckdb.InvalidInputException as error:
            reason = sql.explain_error(error).message
            raise ConnectorError(Code.DAMAGED_FILE, reason, "correct the JSON") from None


def _survey(file: LocalFile, job: Job) -> JsonFile:
    with file.path.open("rb") as stream:
        start = stream.read(_CHUNK)
        stream.seek(max(file.path.stat().st_size - _CHUNK, 0))
        end = stream.read().rstrip()
    if not start:
        raise file.damaged("this file is empty", "export it again; for no rows, write []")
    if job.options.layout:
        source = JsonFile(file, is_array=job.options.layout == "array")
    else:
        source = JsonFile(file, is_array=start.lstrip().startswith(b"["))
    if source.is_array and not end.endswith(b"]"):
        refuse_damage(source, job)  # DuckDB takes an array that is cut off after a comma.
    return source


def _load(sources: Sequence[JsonFile], parser: _Parser, job: Job) -> None:
    folders = list(hive_columns([source.file for source in sources], ()))
    by_format: dict[str, list[LocalFile]] = {}
    for source in sources:
        by_format.setdefault("array" if source.is_array else parser.format, []).append(source.file)
    # DuckDB would take the first of two equal keys, and say nothing.
    is_plain = "if(len(keys) = 0, json_type(json) = 'OBJECT', len(keys) = list_unique(keys))"
    record = f"if({is_plain}, json, error('no plain object')) AS record"
    scans = []
    labels: list[str] = []
    for json_format, group in by_format.items():
        scans.append(
            f"SELECT {', '.join([record, *selected(folders, hive_columns(group, ()))])}, "
            f"{len(labels)} + file_index::BIGINT AS {FILE_NUMBER} "
            "FROM (SELECT json, json_keys(json) AS keys, file_index "
            f"FROM read_json_objects({glob_literal([file.path for file in group])}, "
            f"format = {literal(json_format)}, maximum_object_size = {parser.longest_record}, "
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
            added=job.added_columns([file for group in by_format.values() for file in group]),
            inferences=job.inferences,
            spelling=job.spelling(),
            locate=lambda keys, text: locate(sources, keys, text, job),
        )
        try:
            records.load(job.options.columns, job.columns_only)
        except ConnectorError as error:
            if error.problems[0].code in (Code.DAMAGED_FILE, Code.LIMIT):
                for source in sources:
                    refuse_nested_faults(source, job)  # The same error, with its line.
            raise
