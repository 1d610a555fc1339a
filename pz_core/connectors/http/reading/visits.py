"""The requests to one endpoint for one parent."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from pz_core.connectors.api import Read, Value
from pz_core.connectors.http import placeholders
from pz_core.connectors.http.documents import MISSING, Number, as_text, steps_of, with_value
from pz_core.connectors.http.messages import FORM, JSON, Answer, Request, encoded, parameters_of
from pz_core.connectors.http.options.endpoint import Endpoint, Parents
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.placeholders import ITEM
from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.sending.client import Client
from pz_core.connectors.http.time_formats import spelled
from pz_core.connectors.http.urls import below, origin_of, shown, with_parameters
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class Parent(NamedTuple):
    number: int
    """Its place among the parents, from 1."""
    fields: Mapping[str, Any]
    """With those of its own parents. One that its record lacks is left out."""


NO_PARENT = Parent(0, {})


class Skipped(Exception):
    """The first answer of a visit is one to pass over. The message says which."""


class Visit(Frozen):
    client: Client
    endpoint: Endpoint
    parent: Parent
    read: Read[HttpReadOptions]
    run_date: str

    def request(self, paging: Mapping[str, Any] | None = None) -> Request:
        """`paging` has the number or the token of a page, by the name that it is sent under."""
        endpoint, paging = self.endpoint, paging or {}
        location = endpoint.pagination.location if endpoint.pagination else None
        query = placeholders.filled(endpoint.query, self._values)
        if isinstance(endpoint.body, str):
            body = placeholders.filled_text(endpoint.body, self._values)
        else:
            body = placeholders.filled(endpoint.body, self._values)
        headers: tuple[tuple[str, str], ...] = ()
        if location == "body":
            for name, value in paging.items():
                body = with_value(body, steps_of(name) if name[0] == "/" else [name], value)
            body = {} if body is None else body
        elif location == "header":
            headers = tuple(parameters_of(paging))
        else:
            query |= paging
        as_form = endpoint.body_format == "form"
        return Request(
            method=endpoint.method,
            url=with_parameters(self._url, parameters_of(query)),
            headers=headers,
            body=encoded(body, as_form=as_form),
            content_type=endpoint.content_type or (FORM if as_form else JSON),
            label=self._label,
        )

    def first_answer(self, request: Request) -> Answer:
        """A successful one. Raises `Skipped` for one that the options pass over."""
        answer = self.client.follow(request)
        if answer.is_success:
            return answer
        listing, rule = self.endpoint.for_each, self.client.rule_for(answer)
        is_missing = rule is None and answer.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
        is_ruled_out = rule is not None and rule.action == "skip" and not has_position(self.read)
        if is_ruled_out or (is_missing and listing and listing.on_missing == "skip"):
            raise Skipped(self.client.api.credentials.scrub(f"{request} answered {answer.status}"))
        refusal = self.client.refusal(answer)
        if is_missing and listing:
            # Not found would mean that there is no such entity, which may be read as empty.
            hint = "check `path`; if a parent can be gone, set on_missing: skip in `for_each`"
            raise ConnectorError(Code.REFUSED, refusal.problems[0].message, hint)
        raise refusal

    @property
    def expected_keys(self) -> Sequence[str]:
        """The keys of a record that something is taken from."""
        options = self.read.options
        if isinstance(self.endpoint, Parents):
            pointers = list(self.endpoint.fields.values())
            names = []
        else:
            pointers = list(options.pointers.values())
            from_elsewhere = {*options.pointers, *options.parent_fields}
            names = [name for name in options.columns or {} if name not in from_elsewhere]
        return names + [steps_of(pointer)[0] for pointer in pointers if pointer]

    @cached_property
    def _values(self) -> placeholders.Values:
        values: dict[str, Any] = {"run_date": self.run_date}
        bounds, format_ = self.read.bounds, self.read.options.watermark_format
        if first := self.read.options.first_watermark:
            values["watermark"] = Number(first) if re.fullmatch("0|[1-9][0-9]*", first) else first
        if bounds and bounds.lower is not None:
            values["watermark"] = _spelled(bounds.lower, format_, round_up=False)
        if bounds and bounds.upper is not None:
            values["window_upper"] = _spelled(bounds.upper, format_, round_up=True)
        for name in self.endpoint.used_placeholders:
            if name.startswith(ITEM):
                values[name] = self._field(name.removeprefix(ITEM))
        if not (self.read.columns_only or self.read.any_row):
            templates = [self.endpoint.query, self.endpoint.body]
            if text := next(placeholders.texts_lost_without(templates, values), None):
                message = f"a bound has no value yet, and the rest of this would go with it: {text}"
                raise ConnectorError(Code.BAD_OPTION, message, placeholders.HOW_TO_GIVE_BOUNDS)
        return values

    def _field(self, name: str) -> Any:
        value = self.parent.fields.get(name, MISSING)
        if value is MISSING or value is None or isinstance(value, dict | list):
            message = f"parent {self.parent.number:,} has no single value for the field '{name}'"
            raise ConnectorError(Code.REFUSED, message, "check its pointer in `fields`")
        return value

    @property
    def _path(self) -> str:
        path = self.endpoint.path
        return quote(self.read.entity, safe="") if path is None else path

    @property
    def _link(self) -> str | None:
        """The parent's own link, if the path is nothing but a field that holds a whole URL."""
        name = placeholders.only_name_in(self._path)
        link = as_text(self._values.get(name or "", ""))
        return link.partition("#")[0] if origin_of(link) else None

    @cached_property
    def _url(self) -> str:
        base_url = self.client.api.options.base_url
        return self._link or below(base_url, placeholders.filled_path(self._path, self._values))

    @cached_property
    def _label(self) -> str | None:
        """A parent's values stand in quotes beside their names, where redaction finds them."""
        if self.endpoint.for_each is None or self._link:
            return None
        path, _, _ = self._path.partition("?")
        url = shown(below(self.client.api.options.base_url, placeholders.shown_path(path)))
        values = [
            f"'{name.removeprefix(ITEM)}' = '{as_text(self._values[name])}'"
            for name in placeholders.names_in(path)
        ]
        return f"{url} for {', '.join(values) or f'parent {self.parent.number:,}'}"


def _spelled(bound: Value, format_: str, *, round_up: bool) -> str | Number:
    if isinstance(bound, date):
        return spelled(bound, format_, round_up=round_up)
    return Number(format(Decimal(bound), "f"))
