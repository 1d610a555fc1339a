"""The options of an http connection."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from pz_core.connectors.api import ConnectionOptions
from pz_core.connectors.http.options.auth import Auth
from pz_core.connectors.http.options.common import HeaderName, HeaderValue, Url, UrlPath
from pz_core.connectors.http.urls import origin_of
from pz_core.project.model import Model, OptionError, Texts

_TIMES_AS_LARGE_UNPACKED = 20


def _without_query(url: str) -> str:
    if "?" in url:
        raise OptionError("it must end before the ?", "use a read's `query`, or `auth` for a key")
    return url


def _hosts(hosts: tuple[str, ...]) -> tuple[str, ...]:
    for host in hosts:
        if "${" not in host and (re.search(r"[/@?#*\s]", host) or not origin_of(f"http://{host}")):
            raise OptionError(f"'{host}' is no host", "write cdn.example.com, or add a :port")
    return hosts


class WaitHeader(Model):
    """A header other than Retry-After in which the API says how long to wait."""

    header: HeaderName
    kind: Literal["seconds", "ms", "epoch"] = "seconds"


class HttpOptions(ConnectionOptions):
    _unsupported: ClassVar = {
        "proxy": "set the environment variables HTTPS_PROXY and NO_PROXY",
        "tls": "name a private authority in the environment variable SSL_CERT_FILE; "
        "pz sends no client certificate",
    }

    base_url: Annotated[Url, AfterValidator(_without_query)]
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    auth: Auth | None = None
    timeout_seconds: float = Field(30, gt=0, le=86_400, description="The longest silence.")
    max_response_mb: float = Field(256, gt=0, le=10**6, description="Once decompressed.")
    max_download_mb: float = Field(4096, gt=0, le=10**8, description="For a read with `file`.")
    retry_after: WaitHeader | None = None
    allow_hosts: Annotated[Texts, AfterValidator(_hosts)] = Field(
        default=(), description="Where else links may lead. They get no credentials."
    )
    check_path: UrlPath | None = Field(None, description="For `pz validate --connect`.")

    @property
    def max_unpacked_mb(self) -> float:
        return self.max_download_mb * _TIMES_AS_LARGE_UNPACKED
