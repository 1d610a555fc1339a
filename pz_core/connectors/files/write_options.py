"""The write options of files."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from pz_core.connectors.api import WriteOptions
from pz_core.connectors.files.options import Delimiter, Format, FormatOptions, RootedPath
from pz_core.errors import Code
from pz_core.project.model import OptionError, Text, Texts


def _sheet_name(name: str) -> str:
    length = len(name.encode("utf-16-le")) // 2  # Excel counts UTF-16 units.
    if length > 31 or re.search(r"[\[\]:*?/\\\x00-\x1f]|^'|'$", name):
        raise OptionError(
            f"Excel does not allow a sheet named '{name}'",
            "use at most 31 characters, none of []:*?/\\, and no ' at either end",
        )
    return name


def _partition_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    if len({name.lower() for name in names}) < len(names):
        raise OptionError("a column is listed twice", "list each once")
    if hidden := [name for name in names if name.startswith(".")]:
        raise OptionError(f"the folders of '{hidden[0]}' would be hidden", "rename the column")
    return names


PartitionColumns = Annotated[Texts, AfterValidator(_partition_columns)]


class FileWriteOptions(WriteOptions, FormatOptions):
    path: RootedPath | None = Field(None, description="A folder; by default the entity's name.")
    format: Format = "parquet"
    partition_by: PartitionColumns = Field(
        default=(), description="Columns whose values name Hive folders."
    )
    delimiter: Delimiter | None = None
    header: bool = True
    layout: Literal["ndjson", "array"] = "ndjson"
    compression: Literal["snappy", "zstd", "gzip", "brotli", "lz4", "uncompressed"] = "snappy"
    sheet: Annotated[Text, AfterValidator(_sheet_name)] = "Sheet1"

    @field_validator("path")
    @classmethod
    def _refuse_calendar_tokens(cls, path: str | None) -> str | None:
        if token := re.search(r"\{(yyyy|yy|MM|dd|HH|mm)\}", path or ""):
            raise OptionError(
                f"date folders such as {token[0]} are not supported",
                "select the year, month or day as columns, and name them in `partition_by`",
                code=Code.NOT_SUPPORTED,
            )
        return path

    @property
    def file_format(self) -> str:
        return self.format
