"""YAML with 1.2 typing, in which every key and item knows its line.

Values are built from the parser's events, since PyYAML's own constructor types by YAML 1.1,
accepts repeated keys and has no limits.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import yaml

from pz_core.errors import Code, Location, ProjectError

MAX_DEPTH = 64
MAX_VALUES = 1_000_000

# PyYAML has the faster parser only where it was built with libyaml.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# A leading zero or plus marks a code, such as a postcode or a phone number: those stay text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TOO_DEEP = f"YAML nested over {MAX_DEPTH} deep"
_NO_BREAK_HINT = "replace the no-break spaces (U+00A0) on this line with ordinary spaces"
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys(["null", "Null", "NULL", "~", ""]),
}


class WrittenNumber(float):
    """A fraction that prints as it was typed, so `1.10` and long decimals keep their digits."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __repr__(self) -> str:
        return self.text


class LocatedMap(dict[str, Any]):
    """A map that knows where it starts, and where each key was written."""

    def __init__(self, location: Location, /, **items: Any) -> None:
        super().__init__(items)
        self.location = location
        self.places: dict[str, Location] = {}

    def at(self, key: str) -> Location:
        return self.places.get(key, self.location)

    def without(self, *keys: str) -> "LocatedMap":
        rest = LocatedMap(self.location, **{k: v for k, v in self.items() if k not in keys})
        rest.places = self.places
        return rest

    def renamed(self, old: str, new: str) -> "LocatedMap":
        if old not in self:
            return self
        return self.without(old).overlaid(LocatedMap(self.at(old), **{new: self[old]}))

    def overlaid(self, other: "LocatedMap") -> "LocatedMap":
        """The keys of both, with the value and the place that `other` gives where it has one."""
        both = LocatedMap(self.location, **(self | other))
        both.places = self.places | {key: other.at(key) for key in other}
        return both


class LocatedList(list[Any]):
    """A list that knows where each item was written."""

    def __init__(self) -> None:
        super().__init__()
        self.locations: list[Location] = []


def parse_yaml(text: str, file: str) -> LocatedMap:
    """The file's one top-level map. A file of comments alone is an empty map."""
    try:
        return _Builder(yaml.parse(text, _LOADER), file).document()
    except yaml.MarkedYAMLError as error:
        unclosed = error.context_mark if "while scanning" in (error.context or "") else None
        mark = unclosed or error.problem_mark
        line = mark.line + 1 if mark else 1
        reason = error.problem
    except yaml.reader.ReaderError as error:
        # The C parser counts its position in bytes, so look for the character itself.
        position = max(text.find(chr(error.character)), 0)
        line = text.count("\n", 0, position) + 1
        reason = error.reason
    if reason == "exceeded maximum nesting depth":  # The parser looks ahead, and may see it first.
        raise ProjectError(Location(file, line).problem(Code.LIMIT, _TOO_DEEP, "flatten it"))
    lines = text.split("\n")
    hint = _syntax_hint(lines[min(line, len(lines)) - 1])
    raise ProjectError(
        Location(file, line).problem(Code.BAD_CONFIG, f"this is not valid YAML: {reason}", hint)
    )


def _syntax_hint(line: str) -> str:
    if "\t" in line:
        return "indent with spaces, not tabs"
    if "\xa0" in line:
        return _NO_BREAK_HINT
    if line.startswith("```"):
        return "remove the ``` lines, which belong to Markdown"
    if "${" in line or "{{" in line:
        return 'put quotes around a value with braces, as in "${NAME}"'
    return "check the indentation, and put quotes around a value that holds : # * or a bracket"


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def document(self) -> LocatedMap:
        found = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            value = self._value(next(self._events), depth=0)
            if value is None:
                continue
            if found is not None:
                self._refuse(event, "this file holds a second YAML document", "remove the ---")
            if isinstance(value, str) and ":\xa0" in value:
                self._refuse(event, "a no-break space is not a space in YAML", _NO_BREAK_HINT)
            if not isinstance(value, LocatedMap):
                self._refuse(event, "this file must be a map", "write lines of `key: value`")
            found = value
        return LocatedMap(Location(self._file)) if found is None else found

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            self._refuse(event, _TOO_DEEP, "flatten it", Code.LIMIT)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self._refuse(event, "YAML tags are not supported", "quote a value that starts with !")
        count_before = self._count
        self._spend(event, 1)
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._map(event, depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(depth)
        else:
            self._spend(event, len(event.value) // 64)  # An alias of a long text is as costly.
            value = event.value if event.style or event.tag else _typed(event.value)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count_before)
        return value

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            message = f"no anchor &{event.anchor} comes before this alias"
            self._refuse(event, message, "quote a value that starts with *")
        value, size = self._anchors[event.anchor]
        self._spend(event, size)
        return value

    def _spend(self, event: yaml.Event, values: int) -> None:
        self._count += values
        if self._count > MAX_VALUES:
            message = f"this YAML expands to more than {MAX_VALUES:,} values"
            self._refuse(event, message, "use fewer aliases", Code.LIMIT)

    def _list(self, depth: int) -> LocatedList:
        items = LocatedList()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.locations.append(self._locate(event))
            items.append(self._value(event, depth + 1))
        return items

    def _map(self, start: yaml.Event, depth: int) -> LocatedMap:
        result = LocatedMap(self._locate(start))
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                self._refuse(event, "a key must be plain text", "quote a value that starts with {")
            key = event.value
            if not event.style and (key.startswith("\xa0") or ":\xa0" in key):
                self._refuse(event, "a no-break space is not a space in YAML", _NO_BREAK_HINT)
            if key in result.places:
                hint = f"keep either this one or the one on line {result.at(key).line}"
                self._refuse(event, f"the key '{key}' is repeated", hint)
            value = self._value(next(self._events), depth + 1)
            if key == "<<":
                self._merge(event, value, result)
            else:
                result[key] = value
                result.places[key] = self._locate(event)
        return result

    def _merge(self, event: yaml.Event, value: Any, into: LocatedMap) -> None:
        """Apply `<<`, whose value is a map of defaults or a list of them."""
        maps = value if isinstance(value, list) else [value]
        for defaults in maps:
            if not isinstance(defaults, dict):
                self._refuse(event, "<< merges only maps", "write `<<: *anchor`")
            for key, default in defaults.items():
                into.setdefault(key, default)

    def _locate(self, event: Any) -> Location:
        return Location(self._file, event.start_mark.line + 1)

    def _refuse(
        self, event: yaml.Event, message: str, hint: str, code: Code = Code.BAD_CONFIG
    ) -> NoReturn:
        raise ProjectError(self._locate(event).problem(code, message, hint))


def _typed(plain: str) -> Any:
    if plain in _WORDS:
        return _WORDS[plain]
    if _INTEGER.fullmatch(plain):
        return int(plain)
    if _FRACTION.fullmatch(plain) and not plain.lstrip("-").isdigit():
        return WrittenNumber(plain)
    return plain
