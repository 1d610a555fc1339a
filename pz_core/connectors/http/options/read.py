"""The options of a read from an API."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    computed_field,
    field_validator,
    model_validator,
)

from pz_core.connectors.api import DeclaredColumn, ReadOptions, TypeName, types_alone
from pz_core.connectors.http.options.common import Pointer, checked_pointer, refuse_beside
from pz_core.connectors.http.options.endpoint import Endpoint, Parents
from pz_core.connectors.http.options.file import FileAnswer
from pz_core.connectors.http.time_formats import NAMED_FORMATS, EpochUnit, Pattern
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.times import is_moment
from pz_core.project.model import Model, OptionError, Text
from pz_core.project.triggers import TimeZone

PAYLOAD_COLUMNS = {"payload": "JSON", "pz_page": "INTEGER", "pz_fetched_at": "TIMESTAMPTZ"}
ITEM_COLUMN = "pz_item"
_ONLY_FOR_RECORDS = {
    *("pagination", "max_pages", "infer_columns", "epoch_unit"),
    *("cursor_pointer", "cursor_type", "cursor_order", "stop_at_watermark"),
}


def _pattern(text: str) -> str:
    try:
        Pattern(text)
    except ValueError:
        hint = "use yyyy, MM, dd, HH, mm, ss and fff from the year down, as in yyyy-MM-dd HH:mm"
        raise OptionError(f"'{text}' is no pattern of a time", hint) from None
    return text


def _watermark_format(text: str) -> str:
    try:
        return text if text in NAMED_FORMATS else _pattern(text)
    except OptionError as error:
        raise OptionError(
            str(error), f"write {', '.join(NAMED_FORMATS)}, or {error.hint}"
        ) from None


class PointedColumn(DeclaredColumn):
    pointer: str | None = Field(None, description="Where it is in a record, as in /user/id.")


class RunDate(Model):
    """What `{{ run_date }}` stands for."""

    offset_days: int = Field(0, ge=-36_500, le=36_500)
    timezone: TimeZone = "UTC"
    format: Annotated[str, AfterValidator(_pattern)] = "yyyy-MM-dd"

    def today(self) -> str:
        now = datetime.now(UTC).astimezone(ZoneInfo(self.timezone))
        return Pattern(self.format).format(now + timedelta(days=self.offset_days))


class HttpReadOptions(Endpoint, ReadOptions):
    _unsupported: ClassVar = {
        "export": "run the job in a Python asset, and read its result with `file`",
        "delta_pointer": "use a cursor, with sync: { mode: incremental } or { mode: mirror }",
        "watermark_time_zone": "remove it: bounds are sent in UTC, so give the read a lookback "
        "that covers the API's offset",
    }

    for_each: Parents | None = Field(None, description="Make the request for each of these.")
    infer_columns: bool = Field(False, description="Make a column of each key of the records.")
    file: FileAnswer | None = Field(None, description="The answer is a file, such as CSV.")
    cursor: Text | None = Field(None, description="A key to give a column beside `payload`.")
    cursor_type: TypeName | None = None
    cursor_pointer: Pointer | None = Field(None, description="Where the cursor is in a record.")
    cursor_order: Literal["asc", "desc"] | None = Field(None, description="How the API sorts.")
    stop_at_watermark: bool = Field(False, description="End a newest-first read at the position.")
    watermark_format: Annotated[str, AfterValidator(_watermark_format)] = "iso8601"
    first_watermark: Text | None = Field(None, description="Sent while there is no watermark.")
    epoch_unit: EpochUnit | None = Field(None, description="Of Unix times in the records.")
    run_date: RunDate = Field(default_factory=RunDate.model_construct)
    _pointers: dict[str, str] = PrivateAttr(default_factory=dict)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pointers(self) -> dict[str, str]:
        """Of the declared columns that have one. Dumped too, so that a change of one shows."""
        return self._pointers

    @property
    def cursor_name(self) -> str | None:
        sync_cursor = self.sync.cursor if self.sync else None
        return self.cursor or sync_cursor or self.window_column

    @property
    def has_payload(self) -> bool:
        """Whether each record is staged whole, as JSON."""
        return not (self.columns or self.infer_columns or self.file)

    @property
    def staged_columns(self) -> dict[str, str] | None:
        added = self.file.file_column if self.file else None
        if self.columns and added and folded(added) not in map(folded, self.columns):
            return self.columns | {added: "VARCHAR"}
        return self.columns

    @field_validator(
        "columns", mode="before", json_schema_input_type=dict[str, str | PointedColumn] | None
    )
    @classmethod
    def _types_alone(cls, columns: Any) -> Any:
        return types_alone(columns, PointedColumn)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_pointers(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        model = handler(data)
        if isinstance(data, dict) and model.columns:
            model._pointers = {
                name: checked_pointer(str(column["pointer"]), key="columns")
                for name, column in data["columns"].items()
                if isinstance(column, dict) and "pointer" in column
            }
        if model.file and model.pointers:
            hint = "declare the key as json or as a struct, and take it apart in SQL"
            raise OptionError("a file's column takes no `pointer`", hint, key="columns")
        return model

    @model_validator(mode="after")
    def _has_one_kind_of_answer(self) -> Self:
        if self.infer_columns:
            refuse_beside(self, "infer_columns", {"columns"}, "remove one of them")
        if self.file:
            hint = "remove it: a file is read whole, under the options of its format"
            refuse_beside(self, "file", _ONLY_FOR_RECORDS, hint)
            if self.file.format != "json":
                hint = "remove it, or write `format: json` in `file`"
                refuse_beside(self, "file", {"items", "error_pointer"}, hint)
        return self

    @model_validator(mode="after")
    def _cursor_is_consistent(self) -> Self:
        cursor = folded(self.cursor_name or "")
        for key in ("cursor_type", "cursor_pointer"):
            if getattr(self, key) and not cursor:
                raise OptionError(f"`{key}` needs a cursor", "add `cursor`", key=key)
        declared = {folded(name): type_ for name, type_ in (self.columns or {}).items()}
        if declared and self.cursor and cursor not in declared:
            message = f"the cursor '{self.cursor}' is not among the `columns`"
            raise OptionError(message, "add it there", key="cursor")
        if self.cursor_type and declared.get(cursor, self.cursor_type) != self.cursor_type:
            message = "`columns` gives the cursor another type"
            raise OptionError(message, "remove `cursor_type`", key="cursor_type")
        if self.has_payload and self.cursor and cursor in [*PAYLOAD_COLUMNS, ITEM_COLUMN]:
            message = f"there is a column '{cursor}' already"
            raise OptionError(message, "declare the `columns`", key="cursor")
        types = [*declared.values(), self.cursor_type or ""]
        if self.epoch_unit and not any(map(is_moment, types)):
            hint = "declare a timestamp in `columns`, or as the `cursor_type`"
            raise OptionError("`epoch_unit` has no column to act on", hint, key="epoch_unit")
        if self.stop_at_watermark and self.cursor_order != "desc":
            hint = "add `cursor_order: desc`, if the API lists the newest first"
            raise OptionError("it needs the newest first", hint, key="stop_at_watermark")
        return self
