"""Finds the error that an API reports in the body of an answer whose status says success.

A record may have a field named `error` too. So a report is certain only where the object that
holds it is no record, and is otherwise a reason for a warning.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from pz_core.connectors.http.documents import (
    MISSING,
    Number,
    as_text,
    dump,
    follow,
    has_id,
    plain_key,
)
from pz_core.frozen import Frozen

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
_ALL_IS_WELL = {"", "0", "200", "ok", "success", "none", "null", "false", "no", "noerror", "na"}
_ALL_IS_WELL |= {"successful", "noerrors", "done"}


class Report(Frozen):
    text: str
    """The part of the answer that tells of the error, as JSON."""
    is_certain: bool


def at(document: Any, steps: list[str]) -> Iterator[Report]:
    """The report where `error_pointer` says that one would be."""
    found = follow(document, steps)
    if found is not MISSING and found:
        yield Report(as_text(found), is_certain=True)


def around_records(document: Any, steps: list[str], *, has_records: bool) -> Iterator[Report]:
    """The reports in the objects that enclose the records, which `steps` lead to."""
    for depth, step in enumerate(steps):
        enclosing = follow(document, steps[:depth])
        if not isinstance(enclosing, dict):
            continue
        beside = {key: value for key, value in enclosing.items() if key != step}
        keys = alarming_keys(beside)
        if has_records:
            # The status may be that of the thing whose parts the records are.
            keys = [key for key in keys if plain_key(key) != "status"]
        if keys:
            is_record = has_id(beside) or "name" in plain_keys(beside)
            # Beside records, only a list of errors surely tells of a failure, as in GraphQL.
            is_failure = not has_records or any(isinstance(beside[key], list) for key in keys)
            yield Report(report_text(beside, keys), is_certain=is_failure and not is_record)
        elif not has_records:
            yield from _beside_no_records(beside, is_null=follow(document, steps) is None)


def _beside_no_records(beside: dict[str, Any], *, is_null: bool) -> Iterator[Report]:
    """The reports by fainter signs, which count when no rows show that all went well."""
    for key, value in beside.items():
        name = plain_key(key)
        if name in ("meta", "status") and isinstance(value, dict) and alarming_keys(value):
            yield Report(dump({key: value}), is_certain=True)
        elif name in ("code", "status", "statuscode") and re.fullmatch(r"[45]\d\d", as_text(value)):
            # 404 is how some APIs say that nothing matched.
            yield Report(report_text(beside, [key]), is_certain=as_text(value) != "404")
        elif _is_doubtful(name, value, is_null=is_null):
            yield Report(report_text(beside, [key]), is_certain=False)


def _is_doubtful(name: str, value: Any, *, is_null: bool) -> bool:
    if name == "status":  # An API may also say with `false` that nothing matched.
        return value is False or as_text(value).lower().endswith("_error")
    return is_null and name in _REMARK_KEYS and _is_remark(value)


def _is_remark(value: Any) -> bool:
    if isinstance(value, dict):
        value = value.get("message")
    return plain_key(as_text(value)) not in _ALL_IS_WELL


def in_place_of_record(found: dict[str, Any], declared: Collection[str]) -> Iterator[Report]:
    """The report in an object that would be the one record. `declared` are the keys to read."""
    keys = alarming_keys(found)
    if not keys:
        return
    if declared:
        if not _has_declared_keys(found, keys, declared):
            yield Report(report_text(found, keys), is_certain=True)
    elif not has_id(found):
        is_bare = has_only_report_keys(found) or "jsonrpc" in found
        yield Report(report_text(found, keys), is_certain=is_bare)


def has_only_report_keys(found: dict[str, Any]) -> bool:
    return plain_keys(found) <= _REPORT_KEYS


def alarming_keys(found: dict[str, Any]) -> list[str]:
    """The keys whose values say that something failed, as in `ok: false` or `error: "busy"`."""
    keys = []
    for key, value in found.items():
        name = plain_key(key)
        if name in _SUCCESS_KEYS:
            is_alarming = as_text(value) in ("false", "0")
        elif name == "status":
            is_alarming = isinstance(value, str) and value.lower() in _FAILED
        elif name == "errors" and type(value) is int:
            is_alarming = False  # A number of errors is mostly a statistic.
        else:
            is_alarming = name in _ERROR_KEYS and tells_of_error(value)
        if is_alarming:
            keys.append(key)
    return keys


def tells_of_error(value: Any, depth: int = 4) -> bool:
    """False for the ways to say "none": null, [], "OK", {"code": 0, "message": "Done"}."""
    if isinstance(value, Number):
        return False  # A fraction is a measure, such as a margin of error.
    if not isinstance(value, dict | list):
        return plain_key(as_text(value)) not in _ALL_IS_WELL
    if isinstance(value, dict) and as_text(value.get("code", "absent")) in ("0", "200", "ok"):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(tells_of_error(part, depth - 1) for part in parts)


def _has_declared_keys(
    found: dict[str, Any], alarming: list[str], declared: Collection[str]
) -> bool:
    """Whether the object is a record of the kind that was declared."""
    wanted = plain_keys(declared)
    only_in_records = wanted - _REPORT_KEYS
    if only_in_records:
        return not only_in_records.isdisjoint(plain_keys(found))
    return not wanted.isdisjoint(plain_keys(alarming))


def report_text(found: dict[str, Any], alarming: list[str]) -> str:
    """The alarming keys and any that explain them, as JSON."""
    explaining = [key for key in found if plain_key(key) in _EXPLAINING_KEYS]
    return dump({key: found[key] for key in [*alarming, *explaining]})


def plain_keys(keys: Collection[str]) -> set[str]:
    return {plain_key(key) for key in keys}
