"""Finds the error that an API reports in the body of an answer whose status says success.

A record may have a field named `error` too. So a report is certain only where the object that
holds it is no record, and is otherwise a reason for a warning.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pz_core.connectors.http.documents import Number, as_text, dump, follow, has_id, plain_key

# Keys are compared in lower case, and without their punctuation.
_ERROR_KEYS = {"error", "errors", "errormessage", "errormessages", "errormsg"}
_ERROR_KEYS |= {"errorcode", "errcode", "errmsg"}
_SUCCESS_KEYS = {"ok", "success", "issuccess"}
_FAILED = {"error", "fail", "failed", "failure"}
_REMARK_KEYS = {"message", "msg", "error", "code"}
_EXPLAINING_KEYS = {"message", "msg", "detail", "details", "description", "reason", "title"}
_EXPLAINING_KEYS |= {"code", "errorcode", "errordescription", "status", "statuscode", "type"}
_WRAPPING_KEYS = {"data", "result", "results", "response", "meta", "extensions", "warnings"}
_WRAPPING_KEYS |= {"requestid", "traceid", "timestamp", "path", "retryafter", "documentationurl"}
_REPORT_KEYS = _ERROR_KEYS | _SUCCESS_KEYS | _EXPLAINING_KEYS | _WRAPPING_KEYS
_RESULT_KEYS = {"data", "result", "results", "response", "responses", "items", "records", "rows"}
_ALL_IS_WELL = {"", "0", "200", "ok", "success", "none", "null", "false", "no", "noerror", "na"}
_ALL_IS_WELL |= {"successful", "noerrors", "done"}


@dataclass(frozen=True)
class Report:
    text: str
    """The part of the answer that tells of the error, as JSON."""
    is_certain: bool


def around_records(document: Any, steps: list[str], *, has_records: bool) -> Iterator[Report]:
    """The reports in the objects that enclose the records, which `steps` lead to."""
    for depth, step in enumerate(steps):
        enclosing = follow(document, steps[:depth])
        if not isinstance(enclosing, dict):
            continue
        beside = {key: value for key, value in enclosing.items() if key != step}
        keys = _alarming_keys(beside)
        if has_records:
            # The status may be that of the thing whose parts the records are.
            keys = [key for key in keys if plain_key(key) != "status"]
        if keys:
            is_record = has_id(beside) or "name" in _plain_keys(beside)
            # Beside records, only a list of errors surely tells of a failure, as in GraphQL.
            is_failure = not has_records or any(isinstance(beside[key], list) for key in keys)
            yield Report(_text(beside, keys), is_certain=is_failure and not is_record)
        elif not has_records:
            yield from _beside_no_records(beside, is_null=follow(document, steps) is None)


def _beside_no_records(beside: dict[str, Any], *, is_null: bool) -> Iterator[Report]:
    """With no rows to show that all went well, fainter signs count too."""
    for key, value in beside.items():
        name = plain_key(key)
        if name in ("meta", "status") and isinstance(value, dict) and _alarming_keys(value):
            yield Report(dump({key: value}), is_certain=True)
        elif name in ("code", "status", "statuscode") and re.fullmatch(r"[45]\d\d", as_text(value)):
            # 404 is how some APIs say that nothing matched.
            yield Report(_text(beside, [key]), is_certain=as_text(value) != "404")
        elif is_null and name in _REMARK_KEYS and _is_remark(value):
            yield Report(_text(beside, [key]), is_certain=False)


def _is_remark(value: Any) -> bool:
    if isinstance(value, dict):
        value = value.get("message")
    return plain_key(as_text(value)) not in _ALL_IS_WELL


def in_place_of_record(found: dict[str, Any], declared: Collection[str]) -> Iterator[Report]:
    """The report in an object that would be the one record. `declared` are the keys to read."""
    keys = _alarming_keys(found)
    if not keys:
        return
    if declared:
        if not _has_declared_keys(found, keys, declared):
            yield Report(_text(found, keys), is_certain=True)
    elif not has_id(found):
        is_bare = _plain_keys(found) <= _REPORT_KEYS or "jsonrpc" in found
        yield Report(_text(found, keys), is_certain=is_bare)


def after_write(document: Any, columns: Collection[str]) -> Iterator[Report]:
    """The reports in the answer to a write, which may repeat the rows or have a result for each."""
    sent = _plain_keys(columns)
    for found in _results(document, sent):
        keys = _alarming_keys(found, counts=True)
        if keys and _has_declared_keys(found, keys, columns):
            keys = [key for key in keys if plain_key(key) not in sent]
        if keys:
            # A stored row may come back with fields of the server's own.
            yield Report(_text(found, keys), is_certain=not sent <= _plain_keys(found))


def _results(value: Any, sent: set[str], depth: int = 3) -> Iterator[dict[str, Any]]:
    """The answer's own object, and those in its lists of results. None is a value of a column."""
    for found in value if isinstance(value, list) else [value]:
        if not isinstance(found, dict):
            continue
        yield found
        for key, inner in found.items():
            if depth and plain_key(key) in _RESULT_KEYS - sent:
                yield from _results(inner, sent, depth - 1)


def _alarming_keys(found: dict[str, Any], *, counts: bool = False) -> list[str]:
    """With `counts`, a number of `errors` is one too; in a read, that is mostly a statistic."""
    keys = []
    for key, value in found.items():
        name = plain_key(key)
        if name in _SUCCESS_KEYS:
            is_alarming = as_text(value) in ("false", "0")
        elif name == "status":
            is_alarming = isinstance(value, str) and value.lower() in _FAILED
        elif name == "errors" and type(value) is int:
            is_alarming = counts and value > 0
        else:
            is_alarming = name in _ERROR_KEYS and _tells_of_error(value)
        if is_alarming:
            keys.append(key)
    return keys


def _tells_of_error(value: Any, depth: int = 4) -> bool:
    """False for the ways to say "none": null, [], "OK", {"code": 0, "message": "Done"}."""
    if isinstance(value, Number):
        return False  # A fraction is a measure, such as a margin of error.
    if not isinstance(value, dict | list):
        return plain_key(as_text(value)) not in _ALL_IS_WELL
    if isinstance(value, dict) and as_text(value.get("code", "absent")) in ("0", "200", "ok"):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_tells_of_error(part, depth - 1) for part in parts)


def _has_declared_keys(
    found: dict[str, Any], alarming: list[str], declared: Collection[str]
) -> bool:
    """Whether the object is a record of the kind that was declared."""
    wanted = _plain_keys(declared)
    if telling := wanted - _REPORT_KEYS:
        return not telling.isdisjoint(_plain_keys(found))
    return not wanted.isdisjoint(_plain_keys(alarming))


def _text(found: dict[str, Any], alarming: list[str]) -> str:
    explaining = [key for key in found if plain_key(key) in _EXPLAINING_KEYS]
    return dump({key: found[key] for key in [*alarming, *explaining]})


def _plain_keys(keys: Collection[str]) -> set[str]:
    return {plain_key(key) for key in keys}
