"""One request and its whole answer. The only module that uses httpx.

It uses transports and no `httpx.Client`, which logs each URL with any key that is in it.
"""

import gzip
import io
import ipaddress
import logging
import ssl
import zlib
from collections.abc import Mapping
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.request import getproxies, proxy_bypass

import httpx

from pz_core.connectors.api import Context
from pz_core.connectors.http.options import HttpOptions
from pz_core.connectors.http.urls import Origin, origin_of, shown
from pz_core.errors import Code, ConnectorError

_USUAL_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "pz"}

# httpcore's debug log has the headers of each answer, whose links may repeat a key.
_exchanging = ContextVar("exchanging", default=False)
logging.getLogger("httpcore.http11").addFilter(lambda record: not _exchanging.get())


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


class Wire:
    """Keeps a connection to each origin open until it is closed."""

    def __init__(self, options: HttpOptions, context: Context) -> None:
        self._options = options
        self._context = context
        self._limit = int(options.max_response_mb * 2**20)
        self._transports: dict[Origin, httpx.HTTPTransport] = {}

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()

    def exchange(self, request: Request, headers: Mapping[str, str]) -> Answer:
        """Any status is an answer. A failure that may pass is `transient`."""
        seconds = self._options.timeout_seconds
        reset = _exchanging.set(True)
        try:
            return self._exchange(request, headers)
        except httpx.TimeoutException:
            message = f"{request} got no answer within {seconds:g} seconds"
            hint = "check the server, or raise `timeout_seconds`"
            raise ConnectorError(Code.UNREACHABLE, message, hint, transient=True) from None
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            message = f"{request} is no valid request"
            raise ConnectorError(Code.REFUSED, message, "check its URL and `headers`") from None
        except (httpx.TransportError, EOFError) as error:
            message = f"{request} failed: {str(error).rstrip('.') or 'the connection was cut'}"
            hint = "check `base_url` and the network"
            untrusted = "CERTIFICATE_VERIFY_FAILED" in message
            if untrusted:
                hint = "if its authority is a private one, name its certificate in SSL_CERT_FILE"
            raise ConnectorError(Code.UNREACHABLE, message, hint, transient=not untrusted) from None
        except (zlib.error, gzip.BadGzipFile):
            message = f"the answer to {request} cannot be decompressed"
            hint = "add `Accept-Encoding: identity` to `headers`"
            raise ConnectorError(Code.REFUSED, message, hint) from None
        finally:
            _exchanging.reset(reset)

    def _exchange(self, request: Request, headers: Mapping[str, str]) -> Answer:
        typed = {} if request.body is None else {"content-type": request.content_type}
        outgoing = httpx.Request(
            request.method,
            request.url,
            headers=_USUAL_HEADERS | typed | {name.lower(): headers[name] for name in headers},
            content=request.body,
            extensions={"timeout": httpx.Timeout(self._options.timeout_seconds).as_dict()},
        )
        origin = origin_of(request.url)
        # Two parsers must agree, or a link could pass the check of hosts and go elsewhere.
        if origin is None or origin.host not in (outgoing.url.host, outgoing.url.raw_host.decode()):
            raise httpx.InvalidURL("")
        raw = io.BytesIO()
        with closing(self._transport(origin).handle_request(outgoing)) as response:
            for chunk in response.iter_raw():
                self._context.raise_if_cancelled()
                raw.write(chunk)
                self._refuse_excess(raw.tell(), request)
        body = _decoded(raw.getvalue(), response.headers.get("content-encoding", ""), self._limit)
        self._refuse_excess(len(body), request)
        return Answer(
            request=request, status=response.status_code, headers=response.headers, body=body
        )

    def _refuse_excess(self, size: int, request: Request) -> None:
        if size > self._limit:
            message = f"the answer to {request} is over {self._options.max_response_mb:g} MB"
            hint = "ask for smaller pages, or raise `max_response_mb`"
            raise ConnectorError(Code.REFUSED, message, hint)

    def _transport(self, origin: Origin) -> httpx.HTTPTransport:
        if origin not in self._transports:
            # Loading the authorities takes longer than a local request does.
            verify = origin.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            try:
                transport = httpx.HTTPTransport(verify=verify, proxy=_proxy_for(origin))
            except (ValueError, ImportError, OSError) as error:
                message = f"the proxy or certificate settings are unusable ({type(error).__name__})"
                hint = "check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE"
                raise ConnectorError(Code.UNREACHABLE, message, hint) from None
            self._transports[origin] = transport
        return self._transports[origin]


def _decoded(raw: bytes, encoding: str, limit: int) -> bytes:
    """At most one byte over the limit. httpx would inflate each chunk whole, however large."""
    match encoding.lower() if raw else "":
        case "" | "identity":
            return raw
        case "gzip" | "x-gzip":
            with gzip.GzipFile(fileobj=io.BytesIO(raw)) as stream:
                return stream.read(limit + 1)
        case _:
            return zlib.decompressobj().decompress(raw, limit + 1)


def _proxy_for(origin: Origin) -> str | None:
    try:
        is_local = ipaddress.ip_address(origin.host).is_loopback
    except ValueError:
        is_local = origin.host == "localhost"
    if is_local or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    proxies = getproxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
