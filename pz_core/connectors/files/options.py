"""What the read and write options of files have in common."""

import posixpath
import re
from datetime import datetime
from pathlib import PurePath
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from pz_core.connectors.extras import missing_extra
from pz_core.connectors.files.dated_path import with_checked_tokens
from pz_core.errors import Code, suggest
from pz_core.project.model import Model, OptionError, Text

_VALUES = {"date_format", "timestamp_format"}
_NUMBERS = {"decimal_separator", "thousands_separator"}
_CELLS = {"header", "skip_lines", "skip_footer", "null_values"} | _NUMBERS
_DELIMITED = {"delimiter", "quote", "escape", "encoding"} | _CELLS | _VALUES
FORMATS: dict[str, set[str]] = {
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "json": {"layout", "encoding"} | _VALUES,
    "parquet": {"compression"},
    "xlsx": {"sheet"} | _CELLS | _VALUES,
}
"""Each format, and the options that are its own."""


def usual_delimiter(file_format: str) -> str:
    return "\t" if file_format == "tsv" else ","


def _format(name: str) -> str:
    if name.lower() in FORMATS:
        return name.lower()
    if name.lower() == "avro":  # PipelineZ reads it.
        hint = f"convert the files to one of: {', '.join(FORMATS)}"
        raise OptionError("avro is not supported", hint, code=Code.NOT_SUPPORTED)
    raise OptionError(f"'{name}' is unknown", suggest(name, FORMATS), code=Code.UNKNOWN_FORMAT)


def _inside_root(path: str) -> str:
    if not PurePath(path).is_absolute() and posixpath.normpath(path).split("/")[0] == "..":
        raise OptionError(
            f"'{path}' leaves the connection's root",
            "move `root` up, or give an absolute path",
            code=Code.PATH_LEAVES_ROOT,
        )
    return path


def _delimiter(text: str) -> str:
    if text.lower() in ("\\t", "tab"):
        return "\t"
    if len(text) != 1 or text in '"\r\n\0':
        raise OptionError("it must be one character, and no quote", "write it as in ';' or 'tab'")
    return text


def _time_format(text: str) -> str:
    directives = set(re.findall("%-?(.)", text))
    has_year = "Y" in directives or "y" in directives
    has_day = "d" in directives or "j" in directives
    if has_year and has_day and _is_strptime_format(text):
        return text
    hint = "use %Y, %m, %d, %H, %M and %S, as in '%d/%m/%Y'"
    raise OptionError(f"'{text}' is no strptime format with a year and a day", hint)


def _is_strptime_format(text: str) -> bool:
    """Try it on the empty text, where a valid format fails only because that does not match."""
    try:
        datetime.strptime("", text.replace("%-", "%"))  # noqa: DTZ007
    except (ValueError, re.error) as error:
        return "does not match" in str(error)
    return False


Format = Annotated[str, AfterValidator(_format)]
RootedPath = Annotated[Text, AfterValidator(_inside_root)]
FilePath = Annotated[RootedPath, AfterValidator(with_checked_tokens)]
Delimiter = Annotated[Text, AfterValidator(_delimiter)]
TimeFormat = Annotated[str, AfterValidator(_time_format)]


class FormatOptions(Model):
    @property
    def file_format(self) -> str:
        raise NotImplementedError

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        for key in sorted(self.model_fields_set - FORMATS[self.file_format]):
            if owners := [name for name, own in FORMATS.items() if key in own]:
                raise OptionError(
                    f"'{key}' is an option of {' and '.join(owners)}, not of {self.file_format}",
                    f"remove it, or write format: '{owners[0]}'",
                    code=Code.FOREIGN_FORMAT_OPTION,
                    key=key,
                )
        hint = missing_extra("xlsx") if self.file_format == "xlsx" else None
        if hint:
            message = "xlsx needs packages that are not installed"
            raise OptionError(message, hint, code=Code.MISSING_EXTRA, key="format")
        return self
