"""The options of a read whose answer is a file."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pz_core.connectors.files.options import Format
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.http.options.common import refuse_beside
from pz_core.project.model import Text, without_values

_FOR_XML = "ask the API for CSV or JSON"
_LAYOUTS = {"lines": "ndjson", "document": None}


class FileAnswer(FileReadOptions):
    _unsupported: ClassVar = {"records": _FOR_XML}

    format: Annotated[Format | None, without_values(xml=_FOR_XML)] = None
    layout: Literal["ndjson", "array", "lines", "document"] | None = None  # type: ignore[assignment]
    archive: Literal["auto", "zip", "gzip", "none"] = "auto"
    members: Text | None = Field(None, description="A glob for the files to read in a zip archive.")
    if_missing: Literal["error", "empty"] = Field("error", description="If `members` matches none.")
    file_column: Text | None = Field(None, description="A column for the name of each row's file.")

    def for_readers(self, columns: dict[str, str] | None) -> FileReadOptions:
        given = self.model_fields_set & FileReadOptions.model_fields.keys()
        options = {key: getattr(self, key) for key in given}
        if self.layout in _LAYOUTS:
            options["layout"] = _LAYOUTS[self.layout]
        return FileReadOptions.model_construct(**options, columns=columns)

    @model_validator(mode="after")
    def _has_only_keys_of_a_file(self) -> Self:
        of_the_read = {"path", "columns", "retry", "sync", "window_column"}
        refuse_beside(self, "file", of_the_read, "put it beside `file`, and not within it")
        refuse_beside(self, "file", {"filename"}, "write `file_column: filename`")
        if self.archive in ("gzip", "none"):
            refuse_beside(self, f"archive: {self.archive}", {"members"}, "remove one of them")
        return self
