"""What the sheets of a workbook share: their list, texts, number formats and calendar."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.utils.escape import unescape

from pz_core.connectors.files.readers.workbooks.parts import Parts, children

GENERAL = "General"
# Chinese, Japanese and Korean Excel have more dates and times built in, which no file spells out.
_BUILT_IN = {
    **dict.fromkeys([*range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
    **BUILTIN_FORMATS,
}


class Sheet(NamedTuple):
    name: str
    part: str
    is_visible: bool


class Book:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        main = [link.part for link in parts.links("").values() if link.kind == "officeDocument"]
        if not main:
            raise ValueError("it lacks the list of its sheets")
        self._root = parts.whole(main[0])
        self._links = parts.links(main[0])
        counts_from_1904 = self._is_set("workbookPr", "date1904")
        self.epoch = MAC_EPOCH if counts_from_1904 else WINDOWS_EPOCH
        self.calculates_on_load = self._is_set("calcPr", "fullCalcOnLoad")

    def sheets(self) -> list[Sheet]:
        """Those that hold cells, as opposed to a chart."""
        sheets = []
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            link = self._links.get(link_id)
            if link and link.kind == "worksheet":
                is_visible = sheet.get("state", "visible") == "visible"
                sheets.append(Sheet(sheet.attrib["name"], link.part, is_visible))
        if not sheets:
            raise ValueError("it has no sheet of cells")
        return sheets

    def shared_texts(self) -> list[str]:
        """The texts that cells refer to by number."""
        part = self._part("sharedStrings")
        if part is None:
            return []
        namespace = self.parts.namespace(part)
        items = children(self.parts.blocks(part), f"{namespace}sst")
        return [joined_text(item, namespace) for item in items]

    def number_formats(self) -> list[str]:
        """The format of each style that cells refer to by number."""
        part = self._part("styles")
        if part is None:
            return []
        styles = self.parts.whole(part)
        formats = _BUILT_IN | {
            int(own.attrib["numFmtId"]): own.attrib["formatCode"]
            for own in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        return [
            formats.get(int(style.get("numFmtId", 0)), GENERAL)
            for style in styles.iterfind("{*}cellXfs/{*}xf")
        ]

    def _part(self, kind: str) -> str | None:
        parts = (link.part for link in self._links.values() if link.kind == kind)
        return next((part for part in parts if part in self.parts), None)

    def _is_set(self, tag: str, flag: str) -> bool:
        settings = self._root.find("{*}" + tag)
        return settings is not None and settings.get(flag) in ("1", "true")


def joined_text(item: Element, namespace: str) -> str:
    """A text that may come in runs, each with a font of its own. Phonetic hints are left out."""
    text = item.findtext(f"{namespace}t", "")
    for run in item.findall(f"{namespace}r"):
        text += run.findtext(f"{namespace}t", "")
    return unescaped(text)


def unescaped(text: str) -> str:
    """A character may be written as _x000D_, and one beyond U+FFFF as two of those."""
    if "_x" not in text:
        return text
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16")
