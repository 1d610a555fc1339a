"""A request and its answer. Their `str` and `repr` leave out all that may hold a secret."""

import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pz_core.connectors.http import documents
from pz_core.connectors.http.urls import shown
from pz_core.frozen import Frozen

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^",<])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"(?P<quoted>[^"]*)"|(?P<bare>[^\s;]+))', re.I)


class Request(Frozen, kw_only=True):
    method: str = "GET"
    url: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Its own, besides those of the connection."""
    body: bytes | None = field(default=None, repr=False)
    content_type: str = JSON
    label: str | None = None
    """How messages name it, if not by its URL."""
    save_to: Path | None = None
    """The body of a successful answer goes to this file, and only its start is kept in memory."""

    def __str__(self) -> str:
        return f"{self.method} {self.label or shown(self.url)}"


class Answer(Frozen, kw_only=True):
    request: Request
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """Ignores the case of names."""
    cookies: tuple[str, ...] = field(default=(), repr=False)
    """Those that it sets, each as name=value."""
    body: bytes = field(repr=False)

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def next_link(self) -> str | None:
        """The link with the relation `next` in the Link header.

        httpx's `Response.links` misses it in `rel="next last"`, in `REL=Next` and in a URL with a
        semicolon, and the read would then end early with no sign.
        """
        for link, parameters in _LINK.findall(self.headers.get("link", "")):
            if "next" in _relations(parameters):
                return str(link)
        return None


def _relations(link_parameters: str) -> list[str]:
    found = _RELATION.search(link_parameters)
    if found is None:
        return []
    return (found["quoted"] or found["bare"] or "").lower().split()


def parameters_of(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """For a query or a form, in which a list repeats its name."""
    parameters = []
    for name, value in values.items():
        items = value if isinstance(value, list) else [value]
        parameters += [(name, documents.as_text(item)) for item in items]
    return parameters


def encoded(body: Any, *, as_form: bool) -> bytes | None:
    """A text goes as it is."""
    if body is None:
        return None
    text = urlencode(parameters_of(body)) if as_form else documents.as_text(body)
    return text.encode()
