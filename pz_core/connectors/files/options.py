"""The read and write options of files."""

import posixpath
from pathlib import PurePath
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from pz_core.connectors.options import ReadOptions, WriteOptions
from pz_core.errors import Code, suggest
from pz_core.project.model import OptionError, Text

FORMATS = ("csv", "tsv", "json", "parquet")


def _format(name: str) -> str:
    if name.lower() in FORMATS:
        return name.lower()
    raise OptionError(f"'{name}' is unknown", suggest(name, FORMATS), code=Code.UNKNOWN_FORMAT)


def _inside_root(path: str) -> str:
    if not PurePath(path).is_absolute() and posixpath.normpath(path).split("/")[0] == "..":
        raise OptionError(
            f"'{path}' leaves the connection's root",
            "move `root` up, or give an absolute path",
            code=Code.PATH_LEAVES_ROOT,
        )
    return path


Format = Annotated[str, AfterValidator(_format)]
RootedPath = Annotated[Text, AfterValidator(_inside_root)]


class FileReadOptions(ReadOptions):
    default_format: ClassVar[str] = "csv"

    path: RootedPath | None = None
    format: Format | None = None
    delimiter: Text | None = None
    layout: Literal["ndjson", "array"] | None = None

    @property
    def file_format(self) -> str:
        extension = PurePath(self.path or "").suffix[1:].lower()
        return self.format or (extension if extension in FORMATS else self.default_format)


class FileWriteOptions(WriteOptions):
    path: RootedPath | None = None
    format: Format = "parquet"
    delimiter: Text | None = None
    layout: Literal["ndjson", "array"] = "ndjson"

    @property
    def file_format(self) -> str:
        return self.format
