"""The options of a read from an API."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    computed_field,
    field_validator,
    model_validator,
)

from pz_core.connectors.api import ReadOptions, TypeName
from pz_core.connectors.http import documents, placeholders
from pz_core.connectors.http.options.connection import (
    HeaderName,
    Keys,
    UrlPath,
    require_keys,
    require_one,
)
from pz_core.connectors.values.columns import folded
from pz_core.errors import suggest
from pz_core.project.model import Count, Model, OptionError, Positive, Text

PAYLOAD_COLUMNS = {"payload": "JSON", "pz_page": "INTEGER", "pz_fetched_at": "TIMESTAMPTZ"}

_NUMBERED = Keys(
    optional=("param", "start", "size_param", "size", "stop_on_short_page", "has_more")
)
_PAGINATION_KEYS = {
    "link_header": Keys(optional=("has_more",)),
    "next_url": Keys(needed=("pointer",), optional=("has_more",)),
    "cursor": Keys(needed=("param",), optional=("pointer", "header", "has_more")),
    "page": _NUMBERED,
    "offset": _NUMBERED,
}


def _pointer(pointer: str, *, key: str | None = None) -> str:
    if pointer and not pointer.startswith("/"):
        hint = "start it with a slash, and put one between keys, as in /data/items"
        raise OptionError(f"'{pointer}' is no JSON pointer", hint, key=key)
    return pointer


def _known_placeholders(template: Any) -> Any:
    for name in placeholders.names_in(template):
        if name not in placeholders.NAMES:
            message = f"there is no placeholder '{name}'"
            raise OptionError(message, suggest(name, placeholders.NAMES))
    return template


def _parameter(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    if any(item is None or isinstance(item, dict | list) for item in items):
        hint = 'write text, a number or a list of them; quote a placeholder: "{{ watermark }}"'
        raise OptionError("this is no value for a query", hint)
    return _known_placeholders(value)


def _body(body: Any) -> Any:
    if isinstance(body, str):
        body = documents.parse_or_none(body)
    if not isinstance(body, dict | list):
        hint = 'write a map, as in { since: "{{ watermark }}" }'
        raise OptionError("this is no JSON object or array", hint)
    return _known_placeholders(body)


def upper_case(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


Pointer = Annotated[str, AfterValidator(_pointer)]


class PointedColumn(Model):
    type: str
    pointer: str | None = Field(None, description="Where it is in a record, as in /user/id.")


class Pagination(Model):
    strategy: Literal["link_header", "next_url", "cursor", "page", "offset"]
    pointer: Pointer | None = Field(None, description="Where the next link or token is.")
    header: HeaderName | None = Field(None, description="The header that has the next token.")
    param: Text | None = None
    start: Count | None = None
    size_param: Text | None = None
    size: Positive | None = None
    stop_on_short_page: bool = False
    has_more: Pointer | None = Field(None, description="Where a page says if there is another.")

    @property
    def is_numbered(self) -> bool:
        """Whether pz works out the next request itself, with no link or token from the API."""
        return self.strategy in ("page", "offset")

    @model_validator(mode="after")
    def _has_the_keys_of_its_strategy(self) -> Self:
        require_keys(self, "strategy", _PAGINATION_KEYS[self.strategy])
        if self.strategy == "cursor":
            require_one(self, "strategy", "pointer", "header")
        for key in ("stop_on_short_page", "size_param"):
            if getattr(self, key) and not self.size:
                raise OptionError(f"`{key}` needs `size`", "add `size: 100`", key=key)
        return self


class HttpReadOptions(ReadOptions):
    path: UrlPath | None = Field(None, description="Below `base_url`. By default, the entity.")
    query: dict[str, Annotated[Any, AfterValidator(_parameter)]] = Field(default_factory=dict)
    method: Annotated[Literal["GET", "POST"], BeforeValidator(upper_case)] = "GET"
    body: Annotated[Any, AfterValidator(_body)] = Field(None, description="Sent as JSON.")
    items: Pointer = Field("", description="Where the records are. By default, the whole body.")
    pagination: Pagination | None = None
    cursor: Text | None = Field(None, description="A key to give a column beside `payload`.")
    cursor_type: TypeName | None = None
    watermark_format: placeholders.WatermarkFormat = "iso8601"
    max_pages: Positive = 50_000
    errors_in_body: Literal["fail", "ignore"] = Field(
        "fail", description="What an error in an answer with a 2xx status does."
    )
    partial: Literal["accept"] | None = Field(
        None, description="The read may end although the API says that it has more."
    )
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

    @field_validator(
        "columns", mode="before", json_schema_input_type=dict[str, str | PointedColumn] | None
    )
    @classmethod
    def _types_alone(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        return {name: _type_of(name, column) for name, column in columns.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _keep_pointers(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        model = handler(data)
        if isinstance(data, dict) and model.columns:
            model._pointers = {
                name: column["pointer"]
                for name, column in data["columns"].items()
                if isinstance(column, dict) and "pointer" in column
            }
        return model

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.body is not None and self.method == "GET":
            raise OptionError("a GET has no body", "add `method: POST`", key="body")
        cursor = folded(self.cursor_name or "")
        if self.cursor_type and not cursor:
            raise OptionError("`cursor_type` needs a cursor", "add `cursor`", key="cursor_type")
        declared = {folded(name): type_ for name, type_ in (self.columns or {}).items()}
        if declared and self.cursor and cursor not in declared:
            message = f"the cursor '{self.cursor}' is not among the `columns`"
            raise OptionError(message, "add it there", key="cursor")
        if self.cursor_type and declared.get(cursor, self.cursor_type) != self.cursor_type:
            message = "`columns` gives the cursor another type"
            raise OptionError(message, "remove `cursor_type`", key="cursor_type")
        if not declared and self.cursor and cursor in PAYLOAD_COLUMNS:
            message = f"there is a column '{cursor}' already"
            raise OptionError(message, "declare the `columns`", key="cursor")
        return self


def _type_of(name: str, column: Any) -> Any:
    if not isinstance(column, dict):
        return column
    if unknown := column.keys() - PointedColumn.model_fields.keys():
        key = min(unknown)
        message = f"unknown key '{key}' in the column '{name}'"
        raise OptionError(message, suggest(key, PointedColumn.model_fields), key=name)
    if "type" not in column:
        hint = "write it as in { type: bigint, pointer: /user/id }"
        raise OptionError(f"the column '{name}' has no type", hint, key=name)
    _pointer(str(column.get("pointer", "")), key=name)
    return column["type"]
