"""A catalog that speaks Iceberg's REST protocol."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyiceberg.table
import requests
from pyiceberg.catalog import Catalog as Library
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, NoSuchTableError

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.objects.failures import (
    CUT,
    NO_ANSWER,
    NOBODY_THERE,
    is_busy,
    tls_fault,
)
from pz_core.connectors.iceberg.catalogs.served import ServedCatalog
from pz_core.connectors.iceberg.failures import LONGEST_REASON
from pz_core.connectors.iceberg.options import IcebergOptions
from pz_core.errors import Code, ConnectorError
from pz_core.secrets import Scrubber

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 60
_DELEGATION = "X-Iceberg-Access-Delegation"
_CHECK_ADDRESS = "check `endpoint`, any `oauth2_server_uri`, and the network"


class _Library(RestCatalog):
    """The library has no public way to either of these."""

    def _config_headers(self, session: requests.Session) -> None:
        """It is called for each new session, before its first request."""
        super()._config_headers(session)
        timed = partial(session.request, timeout=(_CONNECT_SECONDS, _SILENCE_SECONDS))
        session.request = timed  # type: ignore[method-assign]
        if not session.headers[_DELEGATION]:
            del session.headers[_DELEGATION]

    def _load_file_io(self, properties: Any = None, location: str | None = None) -> Any:
        """Only keeps the properties. The library would import any class that they name."""
        return SimpleNamespace(properties=properties)


def _response_behind(error: Exception) -> requests.Response | None:
    cause = error.__cause__
    return cause.response if isinstance(cause, requests.HTTPError) else None


class Rest(ServedCatalog):
    def __init__(self, options: IcebergOptions, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self._lock = threading.Lock()
        self._library: Library | None = None

    @contextmanager
    def connected(self, context: Context) -> Iterator[Library]:
        with self._lock:
            if self._library is None:
                self._library = _Library("pz", **self._settings())
        yield self._library

    def _settings(self) -> dict[str, Any]:
        options = self.options
        endpoint = (options.endpoint or "").rstrip("/")
        settings: dict[str, Any] = {
            "uri": endpoint,
            "oauth2-server-uri": options.oauth2_server_uri or f"{endpoint}/v1/oauth/tokens",
            "snapshot-loading-mode": "all",
        }
        if options.warehouse:
            settings["warehouse"] = options.warehouse
        if options.token:
            settings["token"] = options.token.get_secret_value()
        elif options.client_secret is not None:
            secret = options.client_secret.get_secret_value()
            settings["credential"] = f"{options.client_id}:{secret}"
            settings["scope"] = options.oauth2_scope
        else:
            settings["auth"] = {"type": "noop"}  # Or it would send "Bearer None".
        if options.storage_key_id:
            settings[f"header.{_DELEGATION}"] = ""
        return settings

    def find(self, name: str, library: Library) -> pyiceberg.table.Table | None:
        try:
            return library.load_table(name)
        except NoSuchTableError as error:
            # The library also takes the 404 of a gateway that has lost its catalog for this.
            response = _response_behind(error)
            if response is not None and not response.text.lstrip().startswith("{"):
                raise self.unreachable("another server answered 404", _CHECK_ADDRESS) from None
            return None

    def offered_for(self, table: pyiceberg.table.Table) -> Mapping[str, str]:
        """Not the table's own properties, which anyone who may write it can set."""
        vended = {
            key: value
            for key, value in table.io.properties.items()
            if table.properties.get(key) != value
        }
        return {**table.catalog.properties, **table.config, **vended}

    def check(self, context: Context) -> None:
        """A catalog may give its configuration to anyone, so this asks about a namespace too."""

        def sign_in(library: Library) -> None:
            with suppress(ForbiddenError):
                library.namespace_exists("default")

        self.call(sign_in, context)

    def explain(self, error: Exception) -> ConnectorError | None:
        """The library's own texts hold whole answers, which can repeat a token."""
        if (response := _response_behind(error)) is not None:
            return self._refusal(response)
        if isinstance(error, requests.exceptions.SSLError):
            message = f"cannot reach {self.label}: {tls_fault(error)}"
            hint = "check `endpoint`; name a private authority's certificate in REQUESTS_CA_BUNDLE"
            return ConnectorError(Code.UNREACHABLE, message, hint)
        if isinstance(error, requests.Timeout):
            return self.unreachable(NO_ANSWER, _CHECK_ADDRESS)
        if isinstance(error, requests.RequestException):
            if re.search("NewConnectionError|NameResolutionError", str(error)):
                return self.unreachable(NOBODY_THERE, _CHECK_ADDRESS)
            return self.unreachable(CUT, _CHECK_ADDRESS)
        return None

    def _refusal(self, response: requests.Response) -> ConnectorError:
        status, request = response.status_code, response.request
        if is_busy(status):
            message = f"{self.label} is busy or failing: it answered {self._answer(response)}"
            return ConnectorError(Code.UNREACHABLE, message, "try again later", transient=True)
        if "urlencoded" in str(request.headers.get("Content-Type")):
            message = f"the sign-in to {self.label} is refused ({status})"
            hint = "check `client_id`, `client_secret`, `oauth2_scope` and `oauth2_server_uri`"
            return ConnectorError(Code.ACCESS_DENIED, message, hint)
        if status in (401, 419):
            message = f"{self.label} does not accept the credentials ({status})"
            hint = "check `token`, or `client_id` and `client_secret`"
            return ConnectorError(Code.ACCESS_DENIED, message, hint)
        message = f"{self.label} answered {self._answer(response)}"
        if status == 403:
            return ConnectorError(Code.ACCESS_DENIED, message, "check what this user is granted")
        if "/v1/config" in request.path_url:
            hint = "check `warehouse`, and `endpoint`, which ends before /v1"
            return ConnectorError(Code.BAD_OPTION, f"{message} when asked what it serves", hint)
        return ConnectorError(Code.REFUSED, message, "check the names, and the catalog's own log")

    def _answer(self, response: requests.Response) -> str:
        """The status, and the catalog's own words if it gave them as the protocol has it."""
        try:
            words = " ".join(response.json()["error"]["message"].split())
        except (ValueError, LookupError, TypeError, AttributeError):
            return str(response.status_code)
        secrets = [str(response.request.headers.get("Authorization", "")).removeprefix("Bearer ")]
        if self.options.client_secret:
            secrets.append(self.options.client_secret.get_secret_value())
        return f"{response.status_code} ({Scrubber(secrets).text(words)[:LONGEST_REASON]})"
