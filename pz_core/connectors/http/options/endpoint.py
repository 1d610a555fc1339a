"""One kind of request that a read makes: its own, or that for the list of its parents."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from pz_core.connectors.http import documents, placeholders
from pz_core.connectors.http.options.common import (
    InAnyCase,
    PathTemplate,
    Pointer,
    is_parameter,
    refuse_beside,
    require_form,
)
from pz_core.connectors.http.options.pagination import Pagination
from pz_core.connectors.http.options.status_rules import StatusRule
from pz_core.errors import suggest
from pz_core.project.model import Model, OptionError, Positive, Text

MOST_PAGES = 50_000
_TEMPLATES = ("path", "query", "body")


def _parameter(value: Any) -> Any:
    if not is_parameter(value):
        hint = 'write text, a number or a list of them; quote a placeholder: "{{ watermark }}"'
        raise OptionError("this is no value for a query", hint)
    return value


def _body(body: Any, info: ValidationInfo) -> Any:
    if isinstance(body, str):
        if info.data.get("content_type"):
            return body
        body = documents.parse_or_none(body)
    if not isinstance(body, dict | list):
        hint = 'write a map, as in { since: "{{ watermark }}" }, or name its `content_type`'
        raise OptionError("this is no JSON object or array", hint)
    return body


def _field_name(name: str) -> str:
    if not re.fullmatch("(?!pz_)[a-z_][a-z0-9_]*", name):
        hint = "use small letters, digits and underscores, and do not begin with pz_"
        raise OptionError(f"'{name}' cannot name a field", hint)
    return name


def _field_value(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise OptionError("this is no single value", "write a text, a number, true or false")
    return documents.Number(repr(value)) if isinstance(value, float) else value


FieldName = Annotated[str, AfterValidator(_field_name)]


class Endpoint(Model):
    path: PathTemplate | None = Field(None, description="Below `base_url`.")
    query: dict[str, Annotated[Any, AfterValidator(_parameter)]] = Field(default_factory=dict)
    method: Annotated[Literal["GET", "POST"], InAnyCase] = "GET"
    content_type: Text | None = Field(None, description="With it, a text body is sent as it is.")
    body: Annotated[Any, AfterValidator(_body)] = None
    body_format: Literal["json", "form"] = "json"
    items: Pointer = Field("", description="Where the records are. By default, the whole body.")
    pagination: Pagination | None = None
    max_pages: Positive = MOST_PAGES
    error_pointer: Pointer | None = Field(None, description="Where an answer reports an error.")
    errors_in_body: Literal["fail", "ignore"] = Field(
        "fail", description="What an error in an answer with a 2xx status does."
    )
    on_status: tuple[StatusRule, ...] = Field(default=(), description="The first that fits counts.")
    partial: Literal["accept"] | None = Field(
        None, description="The read may leave out rows that the API has."
    )
    for_each: "Parents | None" = None

    @property
    def used_placeholders(self) -> set[str]:
        return set(placeholders.names_in([getattr(self, key) for key in _TEMPLATES]))

    @property
    def lists(self) -> Iterator["Parents"]:
        """Those of its parents, of their parents, and so on."""
        if self.for_each:
            yield self.for_each
            yield from self.for_each.lists

    @property
    def parent_fields(self) -> list[str]:
        """The outermost first."""
        return [name for each in reversed(list(self.lists)) for name in each.own_fields]

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        known = [*placeholders.NAMES, *(placeholders.ITEM + name for name in self.parent_fields)]
        for key in _TEMPLATES:
            for name in placeholders.names_in(getattr(self, key)):
                if name in known:
                    continue
                hint = suggest(name, known)
                if name.startswith(placeholders.ITEM) and not self.for_each:
                    hint = "add `for_each`, with its `fields`"
                raise OptionError(f"there is no placeholder '{name}'", hint, key=key)
        return self

    @model_validator(mode="after")
    def _body_can_be_sent(self) -> Self:
        pages_in_body = self.pagination is not None and self.pagination.location == "body"
        if (self.body is not None or pages_in_body) and self.method == "GET":
            key = "pagination" if self.body is None else "body"
            raise OptionError("a GET has no body", "add `method: POST`", key=key)
        if self.body_format == "form":
            require_form(self.body)
        has_item = any(
            name.startswith(placeholders.ITEM) for name in placeholders.names_in(self.body)
        )
        if isinstance(self.body, str) and (pages_in_body or has_item):
            message = "pz cannot put a value safely into a body that is a text"
            raise OptionError(message, "write the body as a map", key="body")
        return self


class Parents(Endpoint):
    """`for_each`: a request whose records are the parents, or else their `values`."""

    fields: dict[FieldName, Pointer] = Field(
        default_factory=dict, description="Where each `{{ item.<name> }}` is in a record."
    )
    values: tuple[dict[FieldName, Annotated[Any, AfterValidator(_field_value)]], ...] = Field(
        default=(), description="The parents themselves, in the place of a request."
    )
    concurrency: Annotated[Positive, Field(le=16)] = Field(1, description="Parents read at once.")
    on_missing: Literal["error", "skip"] = Field("error", description="For a parent's 404 or 410.")
    dedupe: bool = Field(False, description="Read parents with the same fields only once.")
    max_items: Positive | None = Field(None, description="Read only the first so many parents.")

    @property
    def own_fields(self) -> list[str]:
        return list(self.values[0] if self.values else self.fields)

    @model_validator(mode="after")
    def _says_who_the_parents_are(self) -> Self:
        if self.values:
            of_a_request = {*Endpoint.model_fields, "fields", "max_items"} - {"for_each"}
            refuse_beside(self, "values", of_a_request, "remove it, since no list is requested")
            if any(each.keys() != self.values[0].keys() for each in self.values):
                raise OptionError("they have different keys", "give each the same", key="values")
        if not self.own_fields or not (self.values or self.path is not None):
            hint = "write { path: /orders, fields: { order_id: /id } }, or list the `values`"
            raise OptionError("it needs `path` and `fields`", hint)
        if twice := set(self.own_fields) & set(self.parent_fields):
            message = f"the field '{min(twice)}' is in the inner `for_each` too"
            raise OptionError(message, "give one of them another name")
        return self
