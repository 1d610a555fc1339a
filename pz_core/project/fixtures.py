"""Reads the rows of a unit test, from its YAML or from a file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pz_core.errors import Code, Location, ProjectError, counted, suggest
from pz_core.frozen import Frozen
from pz_core.project.text import read_text
from pz_core.project.unit_tests import Rows
from pz_core.project.yaml_reader import LocatedList, LocatedMap

FOLDER = "tests/fixtures"

_FORMATS = ("csv", "sql")
_SEPARATORS = ",;\t|"


class CsvCell(str):
    """Its text may stand for a number or a boolean. Text in YAML never does."""


class Fixture(Frozen, kw_only=True):
    names: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]
    """With None for NULL, and for a column that only other rows name."""
    locations: tuple[Location, ...]
    """Of each row."""
    start: Location


class SqlFixture(NamedTuple):
    """A query that gives the rows."""

    sql: str
    start: Location


def read_fixture(written: Rows, root: Path) -> Fixture | SqlFixture:
    if written.fixture is not None:
        file = _find_file(written, root)
        text, start = read_text(root, file), Location(file)
        format_ = written.format or PurePosixPath(file).suffix.lower().removeprefix(".")
    elif isinstance(written.rows, str):
        text, start = written.rows, written.at("rows")
        if "\n" in text:  # A YAML block begins on the line after its key.
            start = Location(start.file, start.line + 1)
        format_ = written.format or "csv"
    else:
        return _from_maps(written)
    if format_ == "sql":
        return SqlFixture(text.strip().removesuffix(";"), start)
    if format_ != "csv":
        raise _bad(written.at("format"), "these rows are a text", "write `format: csv` or sql")
    return _from_csv(text, start)


def _find_file(written: Rows, root: Path) -> str:
    name = written.fixture or ""
    if name.lower().endswith((".csv", ".sql")):
        files = [f"{FOLDER}/{name}", name]
    else:
        formats = [each for each in _FORMATS if written.format in (each, None)] or ["csv"]
        files = [f"{FOLDER}/{name}.{each}" for each in formats]
    for file in files:
        if os.path.isfile(root / file):  # noqa: PTH113 - Path's raises for a long name
            return file
    known = [path.stem for path in (root / FOLDER).glob("*.*") if path.stem != name]
    hint = suggest(name, known, f"create {files[0]}; a fixture is a .csv or a .sql file")
    raise _bad(written.at("fixture"), f"there is no fixture '{name}'", hint)


def _from_maps(written: Rows) -> Fixture:
    rows, start = written.rows, written.at("rows")
    hint = "write rows: [{id: 1, name: ann}, {id: 2}]"
    if not isinstance(rows, LocatedList):
        raise _bad(start, "`rows` must be a list of maps, or a text", hint)
    if rows and written.format not in (None, "dict"):
        raise _bad(start, f"these rows are a list, and no {written.format}", "remove `format`")
    names: dict[str, str] = {}
    by_name = []
    for row, location in zip(rows, rows.locations, strict=True):
        if not isinstance(row, LocatedMap):
            raise _bad(location, "a row must be a map", hint)
        _require_good_names(list(row), location)
        for name, value in row.items():
            if value is None and ":" in name:
                raise _bad(location, f"'{name}' is read as one name", "put a space after the colon")
            if value is None and name.replace(".", "").isdigit():
                message = f"a comma ends a value, so '{name}' is read as a name"
                raise _bad(location, message, "write a number as in 1000.50")
            names.setdefault(name.lower(), name)
        by_name.append({name.lower(): value for name, value in row.items()})
    return Fixture(
        names=tuple(names.values()),
        rows=tuple(tuple(map(row.get, names)) for row in by_name),
        locations=tuple(rows.locations),
        start=start,
    )


def _from_csv(text: str, start: Location) -> Fixture:
    records = list(_records(text, start))
    if not records:
        raise _bad(start, "this CSV has no header", "begin with a line of column names")
    (header, header_location), *body = records
    names = [(name or "").strip() for name in header]
    _require_good_names(names, header_location)
    for cells, location in body:
        if len(cells) != len(names):
            message = f"this row has {counted(len(cells), 'value')}, and the header {len(names)}"
            raise _bad(location, message, "put quotes around a value that holds the separator")
    return Fixture(
        names=tuple(names),
        rows=tuple(tuple(cells) for cells, _ in body),
        locations=tuple(location for _, location in body),
        start=header_location,
    )


def _records(text: str, start: Location) -> Iterator[tuple[list[str | None], Location]]:
    """Python's csv module cannot tell NULL, which is nothing, from the empty text in quotes."""
    header = re.sub('"[^"]*"', "", text.lstrip("\n")).partition("\n")[0]
    separator = re.escape(max(_SEPARATORS, key=header.count))
    field = re.compile(
        rf"""(?: *"(?P<quoted>(?:[^"]|"")*)" *|(?P<plain>(?! *")[^{separator}\n]*))"""
        rf"(?P<end>{separator}|\n|\Z)"
    )
    offset, line = 0, start.line
    while offset < len(text):
        first, location = offset, Location(start.file, line)
        cells: list[str | None] = []
        has_ended = False
        while not has_ended:
            found = field.match(text, offset)
            if found is None:
                hint = 'close it, and write a quote within a value as ""'
                raise _bad(location, "a quote in this row does not end where its value does", hint)
            if found["quoted"] is not None:
                cells.append(CsvCell(found["quoted"].replace('""', '"')))
            else:
                cells.append(CsvCell(found["plain"].strip()) or None)
            offset, has_ended = found.end(), found["end"] in ("\n", "")
        line += text.count("\n", first, offset)
        if cells != [None]:  # A blank line.
            yield cells, location


def _require_good_names(names: list[str], location: Location) -> None:
    folded = [name.lower() for name in names]
    for name in names:
        if not name:
            raise _bad(location, "a column has no name", "name it, or remove it")
        if folded.count(name.lower()) > 1:
            raise _bad(location, f"the column '{name}' is there twice", "keep one")


def _bad(location: Location, message: str, hint: str) -> ProjectError:
    return ProjectError(location.problem(Code.BAD_FIXTURE, message, hint))
