"""A request and its answer. Their `str` and `repr` leave out all that may hold a secret."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pz_core.connectors.http.urls import shown


@dataclass(frozen=True, kw_only=True)
class Request:
    method: str = "GET"
    url: str = field(repr=False)
    body: bytes | None = field(default=None, repr=False)
    content_type: str = "application/json"

    def __str__(self) -> str:
        return f"{self.method} {shown(self.url)}"


@dataclass(frozen=True, kw_only=True)
class Answer:
    request: Request
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """Ignores the case of names."""
    body: bytes = field(repr=False)
