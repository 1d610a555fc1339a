"""Makes a source and a pipeline of a seed, with the types and the NULLs that dbt gives it."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from string import ascii_lowercase

from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.parts import Part
from pz_core.dbt.converting.queries import plain_or_quoted
from pz_core.dbt.converting.warehouse import SEEDS
from pz_core.dbt.jinja.relations import Catalog
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import DbtFolder
from pz_core.errors import Location
from pz_core.project.column_types import canonical_type
from pz_core.project.model import OptionError
from pz_core.project.references import Reference

_NULLS = ["null", "NULL", "Null"]
_DIGITS = r"\d+(_\d+)*"
_NUMBER = re.compile(
    rf"[-+]?({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})(e[-+]?\d{{1,3}})?|[-+]?(nan|inf|infinity)",
    re.A | re.I,
)
_DRESSED_NUMBER = re.compile(r"-?[$€£¥]?\d[\d,]*\.?\d*[%€]?", re.A)
# How pz and DuckDB are sure to read a value alike.
_USUAL_SPELLINGS = {
    "integer": r"-?\d+",
    "bigint": r"-?\d+",
    "double": r"-?\d+(\.\d+)?",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?",
    "boolean": "(?i)true|false",
}


def seed_query(node: Node, part: Part, folder: DbtFolder, catalog: Catalog, notes: Notes) -> str:
    """Also gives the part its file and its entity."""
    file = f"{part.name}.csv"
    part.files[f"seeds/{file}"] = folder.root / node.start.file
    delimiter = str(node.config.get("delimiter") or ",")
    header, rows = _read(node, folder, delimiter, notes)
    names = _column_names(header)
    stated = node.config.get("column_types") or {}
    declared, selected = {}, []
    for index, name in enumerate(names):
        cells = [row[index].strip() for row in rows]
        values = [cell for cell in cells if cell.lower() not in ("", "null")]
        type_ = _known(stated[name], node) if name in stated else _inferred(values)
        column = plain_or_quoted(name)
        spelling = _USUAL_SPELLINGS.get(type_)
        declared[name] = "varchar"
        if canonical_type(type_) == "VARCHAR":
            selected.append(f"nullif({column}, '') as {column}")
            if name not in stated and values and all(map(_DRESSED_NUMBER.fullmatch, values)):
                message = f"'{name}' has numbers with a separator or a sign, and is read as text"
                notes.differs(node.start, message, "write them as plain numbers")
        elif spelling and all(re.fullmatch(spelling, value) for value in values):
            declared[name] = type_  # So a later value that does not fit is refused.
            selected.append(column)
        else:
            selected.append(f"nullif({column}, '')::{type_} as {column}")
    part.entity = (SEEDS, part.name)
    part.entity_settings["read"] = {
        "path": file,
        # Nothing is left to be detected, since dbt detects nothing.
        "encoding": "utf-8",
        "delimiter": delimiter,
        "quote": '"',
        "skip_lines": 0,
        "skip_footer": 0,
        "null_values": _NULLS,
        "columns": declared,
    }
    if names != [name.strip() for name in header]:  # Then only their order can bind them.
        part.entity_settings["read"] |= {"header": False, "skip_lines": 1}
    columns = catalog.as_template(",\n    ".join(selected))
    return f"select\n    {columns}\nfrom {{{{ {Reference(*part.entity)} }}}}\n"


def _read(
    node: Node, folder: DbtFolder, delimiter: str, notes: Notes
) -> tuple[list[str], list[list[str]]]:
    hint = "mend the file, so that `dbt seed` loads it"
    try:
        text = (folder.root / node.start.file).read_bytes().decode("utf-8-sig")
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        records = [(row, Location(node.start.file, reader.line_num)) for row in reader if row]
    except (OSError, UnicodeDecodeError, csv.Error, TypeError) as error:
        raise NotCarried(f"it cannot be read as a CSV file in UTF-8: {error}", hint) from None
    if not records:
        raise NotCarried("it is empty", hint)
    names = records[0][0]
    if all(name.startswith(" ") for name in names[1:]) and names[1:]:
        message = "pz may drop the space after each separator, and dbt keeps it"
        notes.differs(node.start, message, "remove those spaces")
    if len(names) == 1 and re.search(r"\n\r?\n", text):
        notes.differs(node.start, "a blank line is no row, where dbt may load a NULL", "write null")
    for row, place in records[1:]:
        if len(row) != len(names):
            raise NotCarried(f"this row has {len(row)} values, not {len(names)}", hint, place)
        if row == names or not "".join(row).strip():
            message = "pz passes over a row that is empty or repeats the header, and dbt loads it"
            notes.differs(place, message, "remove the row, or write null in it")
        if any(cell.strip().lower() == "null" and cell not in _NULLS for cell in row):
            message = "pz and dbt may not agree on whether this spelling of null is NULL"
            notes.differs(place, message, "leave the value empty, or write null with no spaces")
    return names, [row for row, _ in records[1:]]


def _column_names(header: list[str]) -> list[str]:
    """dbt calls a column with no name by its letter, and numbers a name that is repeated."""
    names: list[str] = []
    for index, written in enumerate(header):
        name = wanted = written or ascii_lowercase[index % 26] * (index // 26 + 1)
        number = 1
        while name in names:
            number += 1
            name = f"{wanted}_{number}"
        names.append(name)
    if len({name.strip().lower() for name in names}) < len(names):
        raise NotCarried("two names in its header differ only in case or spaces", "rename one")
    return names


def _known(written: object, node: Node) -> str:
    try:
        canonical_type(str(written))
    except OptionError:
        place = node.config.at("column_types")
        raise NotCarried(f"DuckDB has no type {written}", "name one that it has", place) from None
    return str(written).lower() if str(written).lower() in _USUAL_SPELLINGS else str(written)


def _inferred(values: Sequence[str]) -> str:
    """dbt goes by what a value could be read as, so 007 and 7.0 are the integer 7."""
    if all(map(_NUMBER.fullmatch, values)):
        numbers = list(map(Decimal, values))
        if not all(each.is_finite() and each == each.to_integral_value() for each in numbers):
            return "double"
        return "integer" if all(-(2**31) <= number < 2**31 for number in numbers) else "bigint"
    if _all_parse(values, lambda value: _by_format(value, "%Y-%m-%d")):
        return "date"
    if _all_parse(values, lambda value: _by_format(value, "%Y-%m-%d %H:%M:%S")):
        return "timestamp"
    if all("T" in value for value in values) and _all_parse(values, datetime.fromisoformat):
        return "timestamp"
    if all(value.lower() in ("true", "false") for value in values):
        return "boolean"
    return "varchar"


def _by_format(value: str, pattern: str) -> datetime:
    return datetime.strptime(value, pattern)  # noqa: DTZ007 - only whether it parses matters


def _all_parse(values: Sequence[str], parse: Callable[[str], datetime]) -> bool:
    try:
        for value in set(values):
            parse(value)
    except ValueError:
        return False
    return True
