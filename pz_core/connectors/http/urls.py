"""Builds and compares URLs, leaving alone whatever a server has already encoded."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote_plus, urlencode, urljoin, urlsplit

from pz_core.errors import Code, ConnectorError

_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def origin_of(url: str) -> Origin | None:
    """None unless it is an http or https URL."""
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    known = parts.scheme in _PORTS and parts.hostname
    return Origin(parts.scheme, parts.hostname or "", port) if known else None


def is_listed(origin: Origin, hosts: Iterable[str]) -> bool:
    """A host with no port stands for all of its ports."""
    listed = (urlsplit(f"//{host}") for host in hosts)
    return any(each.hostname == origin.host and each.port in (None, origin.port) for each in listed)


def below(base_url: str, path: str) -> str:
    encoded = quote(path.lstrip("/"), safe="/?&=%:@!$'()*+,;{}")
    return f"{base_url.rstrip('/')}/{encoded}"


def resolved(url: str, link: str) -> str:
    try:
        return urljoin(url, link).partition("#")[0]
    except ValueError:
        message = f"{shown(url)} answered with a link that is no URL"
        raise ConnectorError(Code.REFUSED, message, "check `pagination`") from None


def with_parameters(url: str, parameters: Iterable[tuple[str, str]]) -> str:
    """These take the place of any that have the same names."""
    added = list(parameters)
    names = {name for name, _ in added}
    start, _, query = url.partition("?")
    kept = [p for p in query.split("&") if p and unquote_plus(p.partition("=")[0]) not in names]
    return f"{start}?{'&'.join([*kept, urlencode(added, quote_via=quote)])}" if added else url


def shown(url: str) -> str:
    """Without the query and the user, either of which may hold a key or a signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
