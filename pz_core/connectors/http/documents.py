"""Parses and prints JSON with every digit kept, and follows JSON pointers."""

import json
import re
import uuid
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

MISSING: Any = object()
"""Stands for a key that is absent, where None stands for a JSON null."""
_MARK = uuid.uuid4().hex


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was written."""

    text: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' is repeated in one object")
    return found


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def parse(text: str | bytes) -> Any:
    """Raises ValueError for anything but strict JSON."""
    try:
        return json.loads(
            text, parse_float=Number, parse_constant=_refuse_constant, object_pairs_hook=_object
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def parse_or_none(text: str | bytes) -> Any:
    """As `parse`, with None for a body that is no JSON."""
    try:
        return parse(text)
    except ValueError:
        return None


def _marked(value: object) -> str:
    # The encoder prints no raw text, so a number goes as a string whose quotes are then cut off.
    return f"<{_MARK}{value.text}{_MARK}>" if isinstance(value, Number) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_marked)


def dump(value: Any) -> str:
    return _ENCODER.encode(value).replace(f'"<{_MARK}', "").replace(f'{_MARK}>"', "")


def as_text(value: Any) -> str:
    """A string itself, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Number):
        return value.text
    if type(value) is int:  # Quicker than the encoder. A bool is an int too, but is spelled apart.
        return str(value)
    return dump(value)


def steps_of(pointer: str) -> list[str]:
    """The keys along a JSON pointer: ["data", "rows"] for /data/rows."""
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def follow(value: Any, steps: list[str]) -> Any:
    """The value that the steps lead to, or MISSING. In a list, -1 is the last item."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and _is_index(step, value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def _is_index(step: str, items: list[Any]) -> bool:
    return step.removeprefix("-").isdecimal() and -len(items) <= int(step) < len(items)


def with_value(document: Any, steps: list[str], value: Any) -> Any:
    """A copy that has the value at the end of the steps, and an object for each that it lacked."""
    if not steps:
        return value
    step, *rest = steps
    if isinstance(document, list) and _is_index(step, document):
        items = list(document)
        items[int(step)] = with_value(items[int(step)], rest, value)
        return items
    keys = document if isinstance(document, dict) else {}
    return keys | {step: with_value(keys.get(step), rest, value)}


@lru_cache(maxsize=1024)  # Every record of a list has the same keys.
def plain_key(key: str) -> str:
    """In lower case and without punctuation, so that `hasMore` is `has_more`."""
    return re.sub(r"[\W_]", "", key).lower()


def has_id(found: dict[str, Any]) -> bool:
    """Whether the object is a record itself, rather than what encloses some."""
    if "jsonrpc" in found:
        return False  # Its id is that of the request.
    return any(plain_key(key) in ("id", "uuid") and found[key] is not None for key in found)
