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
    if parts.scheme not in _PORTS or not parts.hostname:
        return None
    return Origin(parts.scheme, parts.hostname, port)


def is_listed(origin: Origin, hosts: Iterable[str]) -> bool:
    """Whether one of `hosts` names the origin. A host with no port stands for all its ports."""
    listed = (urlsplit(f"//{host}") for host in hosts)
    return any(each.hostname == origin.host and each.port in (None, origin.port) for each in listed)


def below(base_url: str, path: str) -> str:
    encoded = quote(path.lstrip("/"), safe="/?&=%:@!$'()*+,;{}")
    return f"{base_url.rstrip('/')}/{encoded}"


def resolved(url: str, link: str) -> str:
    """The whole URL, with no fragment, of a link in the answer from `url`."""
    try:
        return urljoin(url, link).partition("#")[0]
    except ValueError:
        message = f"{shown(url)} answered with a link that is no URL"
        raise ConnectorError(Code.REFUSED, message, "check `pagination`") from None


def with_parameters(url: str, parameters: Iterable[tuple[str, str]]) -> str:
    """Add the parameters to the query, in the place of any that have the same names."""
    added = list(parameters)
    if not added:
        return url
    names = {name for name, _ in added}
    start, _, query = url.partition("?")
    pairs = [pair for pair in query.split("&") if pair and _name_in(pair) not in names]
    pairs.append(urlencode(added, quote_via=quote))
    return f"{start}?{'&'.join(pairs)}"


def _name_in(pair: str) -> str:
    name, _, _ = pair.partition("=")
    return unquote_plus(name)


def shown(url: str) -> str:
    """The URL without its query and its user, either of which may hold a key or a signature."""
    parts = urlsplit(url)
    _, _, host_and_port = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host_and_port}{parts.path}"
