"""Finds the line of a fault in a JSON file. Slow, so only once a load has failed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import MAX_RECORD_BYTES, LocalFile
from pz_core.connectors.values.json_shapes import MAX_DEPTH
from pz_core.connectors.values.raw_input import Place
from pz_core.errors import Code, ConnectorError

_CHUNK = 2**20
_SPACE = re.compile(r"\s*")
_SPACE_AND_COMMAS = re.compile(r"[\s,]*")


class JsonFile(NamedTuple):
    file: LocalFile
    is_array: bool
    """Its records are the items of one array, and do not simply follow each other."""


class _Pairs(list[tuple[str, Any]]):
    """An object, with any repeated keys still in it."""


def _records(source: JsonFile, job: Job) -> Iterator[tuple[int, Any]]:
    """The line and the value of each record, with numbers as text. Raises at invalid JSON."""
    file = source.file
    in_array = source.is_array
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=str, parse_float=str)
    with file.path.open(encoding="utf-8") as stream:
        text = stream.read(_CHUNK)
        offset = 0
        line = 1
        if in_array:
            offset = len(text) - len(text.lstrip()) + 1  # Just after the opening bracket.
            line += text.count("\n", 0, offset)
        while True:
            between_records = _SPACE_AND_COMMAS if in_array else _SPACE
            gap = between_records.match(text, offset)
            assert gap is not None
            line += gap.group().count("\n")
            offset = gap.end()
            if in_array and text.startswith("]", offset):
                in_array = False
                offset += 1
                continue
            try:
                record, end = decoder.raw_decode(text, offset)
            except RecursionError:
                raise _too_deep(file, line) from None
            except json.JSONDecodeError as error:
                job.stage.raise_if_cancelled()
                rest = text[offset:]
                # A fault on the last line that was read may only be the end of the chunk.
                is_on_last_line = "\n" not in text[error.pos :].rstrip()
                more = stream.read(max(_CHUNK, len(rest))) if is_on_last_line else ""
                if more:
                    if len(rest) > MAX_RECORD_BYTES:
                        raise file.too_long(line) from None
                    text = rest + more
                    offset = 0
                    continue
                if not rest and not in_array:
                    return
                reason = error.msg.removesuffix(" at").lower() if rest else "the array never ends"
                line += text[offset : error.pos].rstrip().count("\n")
                hint = "correct it; if the file was cut off, export it again"
                raise file.damaged(f"this is not valid JSON: {reason}", hint, line) from None
            if end - offset > MAX_RECORD_BYTES:
                raise file.too_long(line)
            yield line, record
            line += text.count("\n", offset, end)
            offset = end


def refuse_damage(source: JsonFile, job: Job) -> None:
    """Raise at the first record that is invalid, is no object, or has one of its keys twice."""
    for line, record in _records(source, job):
        if not isinstance(record, _Pairs):
            hint = 'write each row as an object, as in {"id": 1}, and check `layout`'
            raise source.file.damaged("this record is no object", hint, line)
        _refuse_repeated_key(source.file, record, line)


def refuse_nested_faults(source: JsonFile, job: Job) -> None:
    """Raise at the first record that is too deep, or has a key twice at any depth."""
    for line, record in _records(source, job):
        for depth, value in _containers(record):
            if depth > MAX_DEPTH:
                raise _too_deep(source.file, line)
            if isinstance(value, _Pairs):
                _refuse_repeated_key(source.file, value, line)


def _containers(record: _Pairs) -> Iterator[tuple[int, list[Any]]]:
    """Each object and array in a record, with its depth."""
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


def locate(sources: Sequence[JsonFile], keys: Sequence[str], text: str, job: Job) -> Place:
    """The first record in which one of the keys has this value."""
    wanted = _comparable(text)
    for source in sources:
        for line, record in _records(source, job):
            if any(key in keys and _comparable(value) == wanted for key, value in record):
                return Place(source.file.label, line)
    return Place(sources[0].file.label) if len(sources) == 1 else Place()


def _comparable(value: Any) -> Any:
    """One form for a value in the file and for DuckDB's text of it, which may be spelt anew."""
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    try:
        parsed = json.loads(str(value).strip(), object_pairs_hook=_Pairs, parse_int=float)
    except ValueError:
        return str(value).strip().lower()
    return _comparable(parsed) if isinstance(parsed, list) else str(parsed).lower()
