"""Finds the line of a fault in a JSON file. Slow, so only once a load has failed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pz_core.connectors.files.reading.local_file import MAX_RECORD_BYTES, Job, LocalFile
from pz_core.connectors.values.json_shapes import MAX_DEPTH
from pz_core.connectors.values.loader import Place
from pz_core.errors import Code, ConnectorError

_CHUNK = 2**20
_BETWEEN_RECORDS = {False: re.compile(r"\s*"), True: re.compile(r"[\s,]*")}


class _Pairs(list[tuple[str, Any]]):
    """An object, with any repeated keys still in it."""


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
                raise _too_deep(file, line) from None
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


def refuse_damage(file: LocalFile, layout: str, job: Job) -> None:
    for line, record in _records(file, layout == "array", job):
        if not isinstance(record, _Pairs):
            hint = 'write each row as an object, as in {"id": 1}, and check `layout`'
            raise file.damaged("this record is no object", hint, line)
        _refuse_repeated_key(file, record, line)


def refuse_nested_faults(file: LocalFile, layout: str, job: Job) -> None:
    for line, record in _records(file, layout == "array", job):
        for depth, value in _containers(record):
            if depth > MAX_DEPTH:
                raise _too_deep(file, line)
            if isinstance(value, _Pairs):
                _refuse_repeated_key(file, value, line)


def _containers(record: _Pairs) -> Iterator[tuple[int, list[Any]]]:
    waiting: list[tuple[int, list[Any]]] = [(1, record)]
    while waiting:
        depth, container = waiting.pop()
        yield depth, container
        items = [value for _, value in container] if isinstance(container, _Pairs) else container
        waiting += [(depth + 1, item) for item in items if isinstance(item, list)]


def _refuse_repeated_key(file: LocalFile, pairs: _Pairs, line: int) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise file.damaged(f"the key '{key}' is repeated in this record", "keep one", line)


def _too_deep(file: LocalFile, line: int) -> ConnectorError:
    message = f"this record is nested more than {MAX_DEPTH} levels deep"
    return ConnectorError(Code.LIMIT, message, "flatten it", file=file.label, line=line)


def locate(
    files: Sequence[LocalFile], layouts: Sequence[str], keys: Sequence[str], text: str, job: Job
) -> Place:
    wanted = _comparable(text)
    for file, layout in zip(files, layouts, strict=True):
        for line, record in _records(file, layout == "array", job):
            if any(key in keys and _comparable(value) == wanted for key, value in record):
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
