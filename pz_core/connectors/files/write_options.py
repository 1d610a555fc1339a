"""The write options of files."""

from typing import Literal

from pz_core.connectors.files.options import Delimiter, Format, FormatOptions, RootedPath
from pz_core.connectors.options import WriteOptions


class FileWriteOptions(WriteOptions, FormatOptions):
    path: RootedPath | None = None
    format: Format = "parquet"
    delimiter: Delimiter | None = None
    layout: Literal["ndjson", "array"] = "ndjson"

    @property
    def file_format(self) -> str:
        return self.format
