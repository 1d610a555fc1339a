"""The options of a write to an API."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pz_core.connectors.api import WriteOptions
from pz_core.connectors.http.options import UrlPath
from pz_core.connectors.http.read_options import upper_case
from pz_core.project.model import OptionError, Positive

KEY = "{key}"


class HttpWriteOptions(WriteOptions):
    path: UrlPath | None = Field(None, description="Below `base_url`. For merge, with {key}.")
    method: Annotated[Literal["POST", "PUT", "PATCH"], BeforeValidator(upper_case)] | None = Field(
        None, description="By default, POST for append and PUT for merge."
    )
    rows_per_request: Positive = 500
    body_format: Literal["json_array", "ndjson"] = "json_array"
    errors_in_body: Literal["fail", "ignore"] = Field(
        "fail", description="What an error in an answer with a 2xx status does."
    )

    @model_validator(mode="after")
    def _suits_its_strategy(self) -> Self:
        has_key = KEY in (self.path or "")
        if self.strategy == "append" and has_key:
            hint = "write `strategy: 'merge'` with `keys`, or take it out"
            raise OptionError(f"append cannot fill in {KEY}", hint, key="path")
        if self.strategy != "merge":
            return self
        if len(self.keys) > 1:
            hint = "join them into one column in the query"
            raise OptionError("a merge over http takes one key", hint, key="keys")
        if not has_key:
            hint = f"write it as in `path: '/items/{KEY}'`"
            raise OptionError(f"merge needs a path with {KEY}", hint, key="path")
        for key in sorted(self.model_fields_set & {"rows_per_request", "body_format"}):
            hint = "remove it; merge sends one row a request"
            raise OptionError(f"`{key}` has no effect on merge", hint, key=key)
        return self
