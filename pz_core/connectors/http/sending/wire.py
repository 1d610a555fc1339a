"""One request and its whole answer. The only module that uses httpx.

It uses httpx's transports, and no `httpx.Client`. A client logs each URL at INFO, with any key that
is in its query. It also sends loopback through a proxy, and fails on proxy settings that the
request does not need.
"""

import gzip
import ipaddress
import ssl
import threading
import zlib
from contextlib import closing
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from pz_core.connectors.api import Context
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.connectors.http.sending.bodies import Body
from pz_core.connectors.http.sending.sockets import Sockets
from pz_core.connectors.http.urls import Origin, origin_of
from pz_core.errors import Code, ConnectorError

_USUAL_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "pz"}


class Wire:
    """Keeps its connections open until it is closed. Several threads may use it at once."""

    def __init__(self, options: HttpOptions, stopping: threading.Event) -> None:
        self._options = options
        self._sockets = Sockets(stopping)
        self._lock = threading.Lock()
        self._transports: dict[Origin, httpx.HTTPTransport] = {}

    def close(self) -> None:
        self._sockets.close()
        for transport in self._transports.values():
            transport.close()

    def exchange(self, request: Request, context: Context) -> Answer:
        """Any status is an answer. A failure that may pass is `transient`."""
        try:
            return self._exchange(request, context)
        except httpx.TimeoutException:
            seconds = self._options.timeout_seconds
            message = f"{request} got no answer within {seconds:g} seconds"
            hint = "check the server, or raise `timeout_seconds`"
            raise ConnectorError(Code.UNREACHABLE, message, hint, transient=True) from None
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            message = f"{request} is no valid request"
            raise ConnectorError(Code.REFUSED, message, "check its URL and `headers`") from None
        except (httpx.TransportError, EOFError) as error:
            raise _connection_failure(request, error) from None
        except (zlib.error, gzip.BadGzipFile):
            message = f"the answer to {request} cannot be decompressed"
            hint = "add `Accept-Encoding: identity` to `headers`"
            raise ConnectorError(Code.REFUSED, message, hint) from None

    def _exchange(self, request: Request, context: Context) -> Answer:
        outgoing = self._outgoing(request)
        origin = origin_of(request.url)
        # Two parsers must agree, or a link could pass the check of hosts and go elsewhere.
        if origin is None or origin.host not in (outgoing.url.host, outgoing.url.raw_host.decode()):
            raise httpx.InvalidURL("")
        with closing(self._transport(origin).handle_request(outgoing)) as response:
            body = Body(
                request=request,
                chunks=response.iter_raw(),
                encoding=response.headers.get("content-encoding", ""),
                options=self._options,
                context=context,
            )
            file = request.save_to if response.is_success else None
            content = body.save(file) if file else body.read()
        context.raise_if_cancelled()  # A socket that was shut can look like the end of the body.
        cookies = response.headers.get_list("set-cookie")
        return Answer(
            request=request,
            status=response.status_code,
            headers=response.headers,
            cookies=tuple(cookie.partition(";")[0].strip() for cookie in cookies),
            body=content,
        )

    def _outgoing(self, request: Request) -> httpx.Request:
        all_headers = dict(_USUAL_HEADERS)
        if request.save_to or request.method == "HEAD":
            all_headers["accept"] = "*/*"
        if request.body is not None:
            all_headers["content-type"] = request.content_type
        all_headers.update({name.lower(): value for name, value in request.headers})
        extensions = {
            "timeout": httpx.Timeout(self._options.timeout_seconds).as_dict(),
            "trace": self._trace,
        }
        return httpx.Request(
            request.method,
            request.url,
            headers=all_headers,
            content=request.body,
            extensions=extensions,
        )

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """httpcore calls this before and after each step of a request."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._sockets.add(details["return_value"].get_extra_info("socket"))
        _keep_out_of_log(event, details)

    def _transport(self, origin: Origin) -> httpx.HTTPTransport:
        with self._lock:
            if origin not in self._transports:
                self._transports[origin] = _new_transport(origin)
            return self._transports[origin]


def _keep_out_of_log(event: str, details: dict[str, object]) -> None:
    """Empty the outcome of each step of our own requests, which httpcore then logs at DEBUG.

    It holds the answer's headers, whose links may repeat a key. The details of a step that
    starts are its arguments: httpcore still needs them, and they show no query and no header.
    """
    if not event.endswith(".started"):
        details.clear()


def _connection_failure(request: Request, error: Exception) -> ConnectorError:
    reason = str(error).rstrip(".") or "the connection was cut"
    message = f"{request} failed: {reason}"
    if _is_untrusted_certificate(error):
        hint = "if its authority is a private one, name its certificate in SSL_CERT_FILE"
        return ConnectorError(Code.UNREACHABLE, message, hint)
    hint = "check `base_url` and the network"
    return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)


def _is_untrusted_certificate(error: BaseException) -> bool:
    if isinstance(error, ssl.SSLCertVerificationError):
        return True
    return error.__context__ is not None and _is_untrusted_certificate(error.__context__)


def _new_transport(origin: Origin) -> httpx.HTTPTransport:
    verify: ssl.SSLContext | bool = True
    if origin.scheme == "http":
        # It needs no authorities, and loading them takes longer than a local request does.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.HTTPTransport(verify=verify, proxy=_proxy_for(origin))
    except (ValueError, ImportError, OSError) as error:
        message = f"the proxy or certificate settings are unusable ({type(error).__name__})"
        hint = "check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE"
        raise ConnectorError(Code.UNREACHABLE, message, hint) from None


def _proxy_for(origin: Origin) -> str | None:
    """The URL of the proxy that the environment names for this origin, if it names one."""
    if _is_loopback(origin.host) or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    proxies = getproxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
