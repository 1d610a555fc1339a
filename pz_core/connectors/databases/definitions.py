"""Takes a CREATE TABLE apart, for databases that change a column only by defining it anew."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pz_core.connectors.databases.tables import Alteration

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$]+|\S""",
    re.S,
)
_BEGINS_TABLE_CONSTRAINT = {"CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"}
_MARKS_GENERATED = {"GENERATED", "AS"}
_ENDS_TYPE = {
    *_BEGINS_TABLE_CONSTRAINT,
    *_MARKS_GENERATED,
    *("NOT", "NULL", "DEFAULT", "REFERENCES", "USING", "AUTO_INCREMENT", "COMMENT", "INVISIBLE"),
}


class Definition(NamedTuple):
    body: str
    """All that follows the table's name."""
    stored_columns: list[str]
    """Those that are not generated."""


def altered_definition(create_table: str, alteration: Alteration) -> Definition:
    dropped = {column.name for column in alteration.dropped}
    natives = {column.name: native for column, native in alteration.retyped.items()}
    items, options = _parsed(create_table)
    kept, stored = [], []
    for first, *rest in items:
        name = _unquoted(first)
        if first.upper() in _BEGINS_TABLE_CONSTRAINT:
            constraint = " ".join([first, *rest])
            if not is_about_dropped(constraint, alteration):
                kept.append(constraint)
        elif name not in dropped:
            if name in natives:
                rest = [natives[name], *_after_type(rest)]
            if _MARKS_GENERATED.isdisjoint(map(str.upper, rest)):
                stored.append(name)
            kept.append(" ".join([first, *rest]))
    return Definition(f"({', '.join(kept)}) {options}", stored)


def column_definition(create_table: str, name: str) -> tuple[str, str]:
    """The column's type with any collation, and the rest of its definition."""
    items, _ = _parsed(create_table)
    words = next(rest for first, *rest in items if _unquoted(first) == name)
    rest = _after_type(words)
    return " ".join(words[: len(words) - len(rest)]), " ".join(rest)


def unique_constraints(create_table: str) -> list[str]:
    """Of a definition as MySQL shows it, where none is part of a column's."""
    items, _ = _parsed(create_table)
    return [" ".join(words) for words in items if words[0].upper() in ("PRIMARY", "UNIQUE")]


def _parsed(create_table: str) -> tuple[list[list[str]], str]:
    """The words of each column and constraint, and what follows their list."""
    parts = _top_level(create_table)
    opening = next(index for index, part in enumerate(parts) if part.startswith("("))
    items = list(_split(_top_level(parts[opening][1:-1])))
    return items, " ".join(parts[opening + 1 :])


def is_about_dropped(definition: str, alteration: Alteration) -> bool:
    """Whether a constraint or an index goes with a column, as it would in Postgres."""
    return any(mentions(definition, column.name) for column in alteration.dropped)


def mentions(definition: str, column: str) -> bool:
    _, _, in_brackets = definition.partition("(")
    names = [_unquoted(word).lower() for word in _TOKEN.findall(in_brackets) if word[0] != "'"]
    if "references" in names:  # What follows is another table's.
        names = names[: names.index("references")]
    return column.lower() in names


def _top_level(text: str) -> list[str]:
    """Its words without comments. What is in brackets, or follows with no space, stays together."""
    parts: list[str] = []
    depth = start = end = 0
    for token in _TOKEN.finditer(text):
        if depth == 0:
            start = token.start()
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth or token[0].startswith(("--", "/*")):
            continue
        part = text[start : token.end()]
        continues = parts and start == end and part[0] not in "(," and parts[-1][-1] not in '),"`]'
        if continues:
            parts[-1] += part
        else:
            parts.append(part)
        end = token.end()
    return parts


def _split(parts: list[str]) -> Iterator[list[str]]:
    item: list[str] = []
    for part in parts:
        if part == ",":
            yield item
            item = []
        else:
            item.append(part)
    yield item


def _after_type(words: list[str]) -> list[str]:
    for index, word in enumerate(words):
        if word.upper() in _ENDS_TYPE:
            return words[index:]
    return []


def _unquoted(name: str) -> str:
    if name[0] == "[":
        return name[1:-1]
    if name[0] in "\"`'":
        return name[1:-1].replace(name[0] * 2, name[0])
    return name
