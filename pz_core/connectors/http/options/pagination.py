"""How an API hands out its pages."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from pz_core.connectors.http.documents import plain_key
from pz_core.connectors.http.options.common import (
    HeaderName,
    Keys,
    Pointer,
    checked_header_name,
    refuse_beside,
    require_keys,
    require_one,
)
from pz_core.project.model import Count, Ignored, Model, OptionError, Positive, Text

_NUMBERED = Keys(
    optional=(
        *("param", "start", "size_param", "size", "stop_on_short_page"),
        *("has_more", "is_last", "location", "concurrency"),
    )
)
_PAGINATION_KEYS = {
    "link_header": Keys(optional=("has_more", "is_last")),
    "next_url": Keys(needed=("pointer",), optional=("has_more", "is_last")),
    "cursor": Keys(
        needed=("param",), optional=("pointer", "header", "has_more", "is_last", "location")
    ),
    "page": _NUMBERED,
    "offset": _NUMBERED,
}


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
    is_last: Pointer | None = Field(None, description="Where a page says the opposite.")
    location: Literal["query", "body", "header"] = Field(
        "query", description="Where `param` and `size_param` are sent."
    )
    concurrency: Ignored = None

    @property
    def is_numbered(self) -> bool:
        """Whether pz works out the next request itself, with no link or token from the API."""
        return self.strategy in ("page", "offset")

    @property
    def end_flag(self) -> str | None:
        """Where a page says with true or false whether it is the last."""
        return self.is_last if self.has_more is None else self.has_more

    @model_validator(mode="after")
    def _has_one_flag_for_its_end(self) -> Self:
        if self.has_more is not None:
            refuse_beside(self, "has_more", {"is_last"}, "remove one of them")
        name = plain_key((self.has_more or "").rpartition("/")[2])
        if re.fullmatch("(is)?last(page)?|endofstream|done", name):
            message = f"{self.has_more} is true on the last page, which is the other way round"
            raise OptionError(message, f"write `is_last: {self.has_more}`", key="has_more")
        return self

    @model_validator(mode="after")
    def _has_the_keys_of_its_strategy(self) -> Self:
        require_keys(self, "strategy", _PAGINATION_KEYS[self.strategy])
        if self.strategy == "cursor":
            require_one(self, "strategy", "pointer", "header")
        for key in ("stop_on_short_page", "size_param"):
            if getattr(self, key) and not self.size:
                raise OptionError(f"`{key}` needs `size`", "add `size: 100`", key=key)
        for key in ("param", "size_param"):
            name = getattr(self, key)
            if name and self.location == "header":
                checked_header_name(name, key=key)
            elif name and self.location == "query" and name.startswith("/"):
                message = f"'{name}' points into a body, and would be sent in the query"
                raise OptionError(message, "add `location: body`", key=key)
        return self
