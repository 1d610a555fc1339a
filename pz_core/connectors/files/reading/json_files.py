"""JSON files: an object a line, an array of objects, or objects one after another."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import duckdb

from pz_core import sql
from pz_core.connectors.files.reading.decoding import as_utf8
from pz_core.connectors.files.reading.local_file import (
    MAX_RECORD_BYTES,
    Job,
    LocalFile,
    hive_columns,
    selected,
)
from pz_core.connectors.values.binding import folded
from pz_core.connectors.values.json_records import JsonRecords
from pz_core.connectors.values.loading import PEEKED_ROWS, Place, load, scratch_table
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, literal

_CHUNK = 2**20
_USUAL_RECORD_BYTES = 16 * 2**20
_BETWEEN_RECORDS = {False: re.compile(r"\s*"), True: re.compile(r"[\s,]*")}


class _Pairs(list[tuple[str, Any]]):
    """An object, with any repeated keys still in it."""


def read_json(files: Sequence[LocalFile], job: Job) -> None:
    files = [as_utf8(file, job, strip_mark=True) for file in files]
    layouts = [_layout(file, job) for file in files]
    try:
        _load(files, layouts, _USUAL_RECORD_BYTES, job)
    except duckdb.InvalidInputException:
        for file, layout in zip(files, layouts, strict=True):
            _refuse_damage(file, layout, job)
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
        _refuse_damage(file, layout, job)  # DuckDB takes an array that is cut off after a comma.
    return "array" if layout == "array" else "newline_delimited"


def _load(files: Sequence[LocalFile], layouts: Sequence[str], longest: int, job: Job) -> None:
    folders = list(hive_columns(files, ()))
    # DuckDB would take the first of two equal keys, and say nothing.
    is_plain = "json_type(json) = 'OBJECT' AND len(json_keys(json)) = list_unique(json_keys(json))"
    record = f"if({is_plain}, json, error('no plain object')) AS record"
    scans = []
    for layout in dict.fromkeys(layouts):
        group = [file for file, own in zip(files, layouts, strict=True) if own == layout]
        scans.append(
            f"SELECT {', '.join([record, *selected(folders, hive_columns(group, ()))])} "
            f"FROM read_json_objects({glob_literal([file.path for file in group])}, "
            f"format = {literal(layout)}, maximum_object_size = {longest}, "
            "compression = 'uncompressed', hive_partitioning = false)"
        )
    query = " UNION ALL ".join(scans) + f" LIMIT {PEEKED_ROWS}" * job.columns_only
    with scratch_table(job.stage, query) as table:
        source = JsonRecords(job.stage, table).as_input(
            job.options.columns, job.spelling(), folders
        )
        source = replace(source, locate=lambda key, text: _locate(files, layouts, key, text, job))
        load(source, job.options.columns, job.stage, job.columns_only)


def _records(file: LocalFile, in_array: bool, job: Job) -> Iterator[tuple[int, Any]]:
    """Each record with its line, for errors only. Numbers stay text."""
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=str, parse_float=str)
    with file.path.open(encoding="utf-8") as stream:
        text, position, line = stream.read(_CHUNK), 0, 1
        if in_array:
            position = len(text) - len(text.lstrip()) + 1
            line += text.count("\n", 0, position)
        while True:
            gap = _BETWEEN_RECORDS[in_array].match(text, position)
            assert gap is not None
            line, position = line + gap[0].count("\n"), gap.end()
            if in_array and text.startswith("]", position):
                in_array, position = False, position + 1
                continue
            try:
                record, end = decoder.raw_decode(text, position)
            except RecursionError:
                raise file.damaged("this record is nested too deeply", "flatten it", line) from None
            except json.JSONDecodeError as error:
                job.stage.raise_if_cancelled()
                rest = text[position:]
                cut_short = "\n" not in text[error.pos :].rstrip()
                if cut_short and (more := stream.read(max(_CHUNK, len(rest)))):
                    if len(rest) > MAX_RECORD_BYTES:
                        raise file.too_long(line) from None
                    text, position = rest + more, 0
                    continue
                if not rest and not in_array:
                    return
                reason = error.msg.removesuffix(" at").lower() if rest else "the array never ends"
                line += text[position : error.pos].rstrip().count("\n")
                hint = "correct it; if the file was cut off, export it again"
                raise file.damaged(f"this is not valid JSON: {reason}", hint, line) from None
            if end - position > MAX_RECORD_BYTES:
                raise file.too_long(line)
            yield line, record
            line, position = line + text.count("\n", position, end), end


def _refuse_damage(file: LocalFile, layout: str, job: Job) -> None:
    for line, record in _records(file, layout == "array", job):
        if not isinstance(record, _Pairs):
            hint = 'write each row as an object, as in {"id": 1}, and check `layout`'
            raise file.damaged("this record is no object", hint, line)
        for key, count in Counter(key for key, _ in record).items():
            if count > 1:
                raise file.damaged(f"the key '{key}' is repeated in this record", "keep one", line)


def _locate(
    files: Sequence[LocalFile], layouts: Sequence[str], column: str, text: str, job: Job
) -> Place:
    wanted = _comparable(text)
    for file, layout in zip(files, layouts, strict=True):
        for line, record in _records(file, layout == "array", job):
            values = (value for key, value in record if folded(key) == folded(column))
            if any(_comparable(value) == wanted for value in values):
                return file.label, line
    return files[0].label if len(files) == 1 else None, None


def _comparable(value: Any) -> Any:
    """DuckDB respells numbers and nested values as it extracts them."""
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    try:
        parsed = json.loads(str(value).strip(), object_pairs_hook=_Pairs, parse_int=float)
    except ValueError:
        return str(value).strip().lower()
    return _comparable(parsed) if isinstance(parsed, list) else str(parsed).lower()
