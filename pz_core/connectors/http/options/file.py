"""The options of a read whose answer is a file."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pz_core.connectors.files.options import Format
from pz_core.connectors.files.read_options import FileReadOptions, ReaderOptions
from pz_core.connectors.http.options.common import refuse_beside
from pz_core.project.model import Text, without_values

_FOR_XML = "ask the API for CSV or JSON"
_Layouts = Literal["ndjson", "array", "lines", "document"]


def _own_layout(layout: object) -> object:
    """PipelineZ has other names. Its document may be an array or an object."""
    if layout == "lines":
        return "ndjson"
    return None if layout == "document" else layout


class FileAnswer(ReaderOptions):
    _unsupported: ClassVar = {"records": _FOR_XML}

    format: Annotated[Format | None, without_values(xml=_FOR_XML)] = None
    layout: Annotated[
        Literal["ndjson", "array"] | None,
        BeforeValidator(_own_layout, json_schema_input_type=_Layouts),
    ] = None
    archive: Literal["auto", "zip", "gzip", "none"] = "auto"
    members: Text | None = Field(None, description="A glob for the files to read in a zip archive.")
    if_missing: Literal["error", "empty"] = Field("error", description="If `members` matches none.")
    file_column: Text | None = Field(None, description="A column for the name of each row's file.")

    def for_readers(self, columns: dict[str, str] | None) -> FileReadOptions:
        given = self.model_fields_set & ReaderOptions.model_fields.keys()
        options = {key: getattr(self, key) for key in given}
        return FileReadOptions.model_construct(**options, columns=columns)

    @model_validator(mode="after")
    def _only_an_archive_has_members(self) -> Self:
        if self.archive in ("gzip", "none"):
            refuse_beside(self, f"archive: {self.archive}", {"members"}, "remove one of them")
        return self
