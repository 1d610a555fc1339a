"""Finds the failures in the answer to a write, which may also repeat the rows that were sent."""

import re
from collections.abc import Iterator
from functools import cached_property
from http import HTTPStatus
from typing import Any

from pz_core.connectors.http.documents import as_text, has_id, parse_or_none, plain_key
from pz_core.connectors.http.error_reports import (
    Report,
    alarming_keys,
    has_only_report_keys,
    plain_keys,
    report_text,
    tells_of_error,
)
from pz_core.connectors.http.messages import Answer

_RESULTS = re.compile("data|results?|responses?|items|records|rows|body|summary")
_STATUS = re.compile("code|status(code)?")
_SUSPECT = re.compile("failed|failure|errors$|errorcount|rejected|quarantined|invalid")
_SETTING = re.compile("ignore(?!d)|max|allow")
_DEEPEST = 3


def reports_after_write(sent: bytes, answer: Answer) -> Iterator[Report]:
    rows = _SentRows(sent)
    for found in _results(_documents(answer.body), _DEEPEST, rows):
        failures = [key for key in _failures(found) if not rows.are_repeated(found, key)]
        if failures:
            yield Report(report_text(found, failures), is_certain=not rows.may_be(found, failures))
            continue
        suspects = [key for key in _suspects(found) if not rows.are_repeated(found, key)]
        if suspects:
            yield Report(report_text(found, suspects), is_certain=False)
    if answer.status == HTTPStatus.MULTI_STATUS:
        yield Report("207 Multi-Status", is_certain=False)
    if re.match(rb"\s*<(!doctype html|html)", answer.body, re.I):
        yield Report("it is a web page", is_certain=False)


class _SentRows:
    """The rows of a request, parsed only when its answer holds something that they may explain."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    @cached_property
    def _rows(self) -> list[dict[str, str]]:
        return [_comparable(row) for row in _documents(self._body)]

    def holding(self, found: dict[str, Any], key: str) -> list[dict[str, str]]:
        """The rows that `found` may stand for, and that were sent with this key's value."""
        given = _comparable(found)
        name = plain_key(key)
        same_id = [row for row in self._rows if "id" in row and row["id"] == given.get("id")]
        candidates = same_id or self._rows
        return [row for row in candidates if name in row and row[name] == given.get(name)]

    def are_repeated(self, found: dict[str, Any], key: str) -> bool:
        """Whether `found` surely repeats a row that was sent, with this key's value.

        One equal value may be chance: a failed batch has the status of a failed payment.
        """
        given = _comparable(found)
        is_bare_record = given.keys() == {"id", plain_key(key)}
        return any(
            is_bare_record or row == given or len(row.items() & given.items()) > 1
            for row in self.holding(found, key)
        )

    def may_be(self, found: dict[str, Any], keys: list[str]) -> bool:
        """Whether `found` may be a row that was sent, in part or with fields added to it."""
        if any(row.keys() <= plain_keys(found) for row in self._rows if row):
            return True
        return not has_only_report_keys(found) and all(self.holding(found, key) for key in keys)


def _comparable(row: dict[str, Any]) -> dict[str, str]:
    filled = {key: value for key, value in row.items() if value is not None}
    return {plain_key(key): as_text(value).lower() for key, value in filled.items()}


def _documents(body: bytes) -> list[Any]:
    """The items of an array, one object, or the objects of several lines."""
    whole = parse_or_none(body)
    if whole is None:
        return [parse_or_none(line) for line in body.splitlines()]
    return whole if isinstance(whole, list) else [whole]


def _results(value: Any, depth: int, rows: _SentRows) -> Iterator[dict[str, Any]]:
    """The answer's own objects, and those in their lists of results."""
    items = value if isinstance(value, list) else [value]
    for found in items:
        if not isinstance(found, dict):
            continue
        yield found
        for key, inner in found.items():
            if depth > 0 and _RESULTS.fullmatch(plain_key(key)) and not rows.holding(found, key):
                yield from _results(inner, depth - 1, rows)


def _failures(found: dict[str, Any]) -> list[str]:
    keys = alarming_keys(found)
    for key, value in found.items():
        name = plain_key(key)
        if name == "code" and isinstance(value, str) and _is_plain_record(found):
            continue  # It may be the record's own, as a product's is.
        if _is_bad_status(name, value) or (name == "errors" and type(value) is int and value > 0):
            keys.append(key)
    return keys


def _is_plain_record(found: dict[str, Any]) -> bool:
    return has_id(found) and "message" not in plain_keys(found)


def _is_bad_status(name: str, value: Any) -> bool:
    return bool(_STATUS.fullmatch(name) and re.fullmatch("[45][0-9][0-9]", as_text(value)))


def _suspects(found: dict[str, Any]) -> list[str]:
    """The keys that hint at failure, as in `failed: 1`, `insertErrors` or `status: "rejected"`."""
    keys = []
    for key, value in found.items():
        name = plain_key(key)
        if name == "status":
            is_suspect = isinstance(value, str) and bool(_SUSPECT.search(value.lower()))
        elif _SUSPECT.search(name):
            is_suspect = tells_of_error(value) and not _SETTING.match(name)
        else:
            is_suspect = _is_bad_status(name, value)
        if is_suspect:
            keys.append(key)
    return keys
