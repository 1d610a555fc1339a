"""The options of a write to an API."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pz_core.connectors.api import WriteOptions, strategy_of
from pz_core.connectors.http.options.common import InAnyCase, UrlPath
from pz_core.project.model import OptionError, Positive

KEY = "{key}"


class HttpWriteOptions(WriteOptions):
    path: UrlPath | None = Field(None, description="Below `base_url`. For merge, with {key}.")
    method: Annotated[Literal["POST", "PUT", "PATCH"], InAnyCase] | None = Field(
        None, description="By default, POST for append and PUT for merge."
    )
    rows_per_request: Positive = 500
    body_format: Literal["json_array", "ndjson"] = "json_array"
    errors_in_body: Literal["fail", "ignore"] = Field(
        "fail", description="What an error in an answer with a 2xx status does."
    )

    @model_validator(mode="after")
    def _suits_its_strategy(self) -> Self:
        strategy = strategy_of(self)
        if strategy.removes_other_rows or strategy.keeps_history:
            return self  # No API is written that way, and the compiler's error says so.
        if strategy.overwrites_by_key:
            self._require_one_url_for_each_row()
        elif KEY in (self.path or ""):
            hint = "write `strategy: 'merge'` with `keys`, or take it out"
            raise OptionError(f"{strategy.name} cannot fill in {KEY}", hint, key="path")
        return self

    def _require_one_url_for_each_row(self) -> None:
        if len(self.keys) > 1:
            hint = "join them into one column in the query"
            raise OptionError("a merge over http takes one key", hint, key="keys")
        if KEY not in (self.path or ""):
            hint = f"write it as in `path: '/items/{KEY}'`"
            raise OptionError(f"merge needs a path with {KEY}", hint, key="path")
        if needless := self.model_fields_set & {"rows_per_request", "body_format"}:
            key = min(needless)
            hint = "remove it; merge sends one row a request"
            raise OptionError(f"`{key}` has no effect on merge", hint, key=key)
