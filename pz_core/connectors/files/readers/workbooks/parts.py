"""The XML documents within a workbook's archive, which its specification calls parts."""

import posixpath
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from zipfile import ZipFile

from defusedxml import ElementTree

_BLOCK_BYTES = 2**14  # The elements of a larger block overflow the processor's cache.


class Link(NamedTuple):
    """A part that another one refers to."""

    kind: str
    part: str


class Parts:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        # Parts are named without regard to case.
        self._members = {name.lower(): name for name in archive.namelist()}

    def links(self, part: str) -> dict[str, Link]:
        """By their ids, the links of `part`. Those of the archive itself belong to ""."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self.whole(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, unquote(link.attrib["Target"])))
            kind = posixpath.basename(link.attrib["Type"])
            links[link.attrib["Id"]] = Link(kind, target.lstrip("/"))
        return links

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def whole(self, part: str) -> Element:
        root: Element = ElementTree.fromstring(self._archive.read(self._member(part)))
        return root

    def namespace(self, part: str) -> str:
        """What the tags of a part begin with. It differs in the format that Excel calls strict."""
        with self._archive.open(self._member(part)) as stream:
            _, root = next(ElementTree.iterparse(stream, events=["start"]))
        return str(root.tag[: root.tag.find("}") + 1])

    def blocks(self, part: str) -> Generator[bytes, None, None]:
        self.namespace(part)  # Entities are declared before the root, so this refuses them.
        with self._archive.open(self._member(part)) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block

    def _member(self, part: str) -> str:
        if part not in self:
            raise ValueError(f"it lacks {part}")
        return self._members[part.lower()]


def children(blocks: Iterable[bytes], parent: str) -> Iterator[Element]:
    """Each element within the tag `parent`, with only a few of them in memory at a time.

    This parser is quick and would expand entities, so give it only what `Parts.blocks` has read.
    """
    builder = TreeBuilder()
    document = builder.start("document", {})  # Shows the tree while it is being built.
    parser = XMLParser(target=builder)
    for block in blocks:
        parser.feed(block)
        if (found := document.find(f".//{parent}")) is not None:
            yield from found[:-1]  # The last may go on in the next block.
            del found[:-1]
    parser.close()
    yield from document.iterfind(f".//{parent}/*")
