"""The rows in a sheet's XML, with each cell as it is written there."""

from collections.abc import Iterator
from contextlib import closing
from string import digits
from xml.etree.ElementTree import Element

from pz_core.connectors.files.readers.workbooks.book import joined_text
from pz_core.connectors.files.readers.workbooks.parts import Parts, children
from pz_core.connectors.files.readers.workbooks.plain_rows import PlainRows

Cell = tuple[str, str, str, str]
"""The letters of its column, its style, its kind and its value. Each may be empty."""

# Kinds of cell beside those that the format has.
TEXT = "text"
NOT_CALCULATED = "formula with no result"
ZERO_RESULT = "formula with the result 0"


def written_rows(parts: Parts, sheet: str) -> Iterator[tuple[str | None, list[Cell]]]:
    """Each with its number, if the file gives one."""
    namespace = parts.namespace(sheet)
    elements = _CellElements(namespace)
    with closing(parts.blocks(sheet)) as blocks:
        plain = PlainRows(blocks)
        yield from plain
        for row in children(plain.other_xml(), f"{namespace}sheetData"):
            yield row.get("r"), elements.cells_of(row)


class _CellElements:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._cell_tag = f"{namespace}c"
        self._value_tag = f"{namespace}v"
        self._formula_tag = f"{namespace}f"
        self._inline_tag = f"{namespace}is"

    def cells_of(self, row: Element) -> list[Cell]:
        return [self._cell(element) for element in row.findall(self._cell_tag)]

    def _cell(self, element: Element) -> Cell:
        kind = element.get("t", "n")
        value = element.findtext(self._value_tag, "")
        if not value or kind == "inlineStr":
            if (inline := element.find(self._inline_tag)) is not None:
                kind, value = TEXT, joined_text(inline, self._namespace)
            elif kind == "n" and element.find(self._formula_tag) is not None:
                kind = NOT_CALCULATED
        elif value == "0" and kind == "n" and element.find(self._formula_tag) is not None:
            kind = ZERO_RESULT
        return element.get("r", "").rstrip(digits), element.get("s", ""), kind, value
