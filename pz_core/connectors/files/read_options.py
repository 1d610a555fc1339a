"""The read options of files."""

import codecs
import string
from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, model_validator

from pz_core.connectors.api import ReadOptions
from pz_core.connectors.extras import missing_extra
from pz_core.connectors.files.options import (
    FORMATS,
    Delimiter,
    FilePath,
    Format,
    FormatOptions,
    TimeFormat,
)
from pz_core.connectors.files.store import StoredFile
from pz_core.project.model import Count, Ignored, OptionError, Text, Texts
from pz_core.project.yaml_reader import LocatedMap

NO_QUOTE = "none"
FILENAME = "filename"

_EXTENSIONS = {name: name for name in FORMATS} | {"jsonl": "json", "ndjson": "json", "tab": "tsv"}


def _format_of(path: str) -> str | None:
    name = path.lower().removesuffix(".gz").removesuffix(".zst")
    return _EXTENSIONS.get(PurePath(name).suffix.removeprefix("."))


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        hint = "write it as in utf-8, utf-16, windows-1252 or shift_jis"
        raise OptionError(f"'{name}' is no text encoding", hint) from None
    return codecs.lookup(name).name


def _mark(text: str) -> str:
    if len(text) != 1 or text not in string.punctuation or text in ",;|":
        hint = "write it as in '\"' or '\\'; in source(), a backslash is '\\\\'"
        raise OptionError("it must be one punctuation mark, and no separator", hint)
    return text


def _quote(text: str) -> str:
    return NO_QUOTE if text.lower() in (NO_QUOTE, "") else _mark(text)


class ReaderOptions(FormatOptions):
    """How files are written, wherever they come from. An option that is left out is detected."""

    default_format: ClassVar[str] = "csv"

    format: Format | None = None
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    delimiter: Delimiter | None = None
    quote: Annotated[Text, AfterValidator(_quote)] | None = Field(
        None, description="The character around a value that holds a delimiter, or none."
    )
    escape: Annotated[Text, AfterValidator(_mark)] | None = Field(
        None, description="The character before a quote that is part of a value."
    )
    header: bool = True
    skip_lines: Count | None = Field(None, description="Lines above the header.")
    skip_footer: Count | None = Field(None, description="Lines below the last row.")
    date_format: TimeFormat | None = None
    timestamp_format: TimeFormat | None = None
    decimal_separator: Literal[".", ","] | None = None
    thousands_separator: Literal["", ".", ",", " ", "'"] | None = None
    null_values: Texts = Field(default=(), description="Texts that mean NULL, as in NA.")
    layout: Literal["ndjson", "array"] | None = None
    sheet: Text | None = None

    @property
    def file_format(self) -> str:
        return self.format or self.default_format

    @model_validator(mode="wrap")
    @classmethod
    def _bare_none_means_no_quote(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Take None for 'none', since Jinja makes None of `quote: none` in a source() call."""
        if isinstance(data, LocatedMap) and data.get("quote", NO_QUOTE) is None:
            data = data.without("quote")
            data["quote"] = NO_QUOTE
        return handler(data)

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            message = f"{self.delimiter!r} cannot be the delimiter and also quote or escape it"
            raise OptionError(message, "change one", key="delimiter")
        return self

    @model_validator(mode="after")
    def _separators_differ(self) -> Self:
        if self.decimal_separator and self.decimal_separator == self.thousands_separator:
            message = "decimal_separator and thousands_separator are the same"
            raise OptionError(message, "change one", key="thousands_separator")
        return self


class FileReadOptions(ReaderOptions, ReadOptions):
    path: FilePath | None = Field(
        None, description="A file, a folder or a glob. It may hold {yyyy}, {MM} and so on."
    )
    filename: bool = Field(False, description="Add each row's file as the column `filename`.")
    files_per_partition: Ignored = None

    @property
    def staged_columns(self) -> dict[str, str] | None:
        if self.columns and self.filename and FILENAME not in map(str.lower, self.columns):
            return self.columns | {FILENAME: "VARCHAR"}
        return self.columns

    def of_the_files_own_columns(self) -> Self:
        """Without `filename` among the declared columns, if this option is what gives it."""
        if not (self.columns and self.filename):
            return self
        own = {name: type_ for name, type_ in self.columns.items() if name.lower() != FILENAME}
        return self.model_copy(update={"columns": own or None})

    @property
    def file_format(self) -> str:
        return self.format or _format_of(self.path or "") or self.default_format

    def for_files(self, files: Sequence[StoredFile]) -> Self:
        """These options, with the format that all the files' names show, if `path` shows none."""
        if self.format or _format_of(self.path or ""):
            return self
        formats = {_format_of(file.key) for file in files}
        shared = formats.pop() if len(formats) == 1 else None
        if shared is None or missing_extra(shared):
            return self
        foreign = FORMATS[self.default_format] - FORMATS[shared]
        if self.model_fields_set & foreign:
            return self
        return self.model_copy(update={"format": shared})
