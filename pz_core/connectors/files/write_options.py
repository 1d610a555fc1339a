"""The write options of files."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.api import WriteOptions
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.options import Delimiter, FilePath, Format, FormatOptions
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
    path: FilePath | None = Field(None, description="A folder; by default the entity's name.")
    format: Format = "parquet"
    partition_by: PartitionColumns = Field(
        default=(), description="Columns whose values name Hive folders, or the date for `path`."
    )
    delimiter: Delimiter | None = None
    header: bool = True
    layout: Literal["ndjson", "array"] = "ndjson"
    compression: Literal["snappy", "zstd", "gzip", "brotli", "lz4", "uncompressed"] = "snappy"
    sheet: Annotated[Text, AfterValidator(_sheet_name)] = "Sheet1"

    @property
    def dated_folder(self) -> DatedPath | None:
        return DatedPath.of(self.path)

    @property
    def hive_columns(self) -> tuple[str, ...]:
        return () if self.dated_folder else self.partition_by

    @model_validator(mode="after")
    def _tokens_have_one_column(self) -> Self:
        if self.dated_folder and len(self.partition_by) != 1:
            raise OptionError(
                "the calendar tokens in `path` need one column to take their date from",
                "name one date or timestamp column in `partition_by`",
                key="path",
            )
        return self

    @property
    def file_format(self) -> str:
        return self.format
