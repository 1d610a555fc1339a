"""What signs a request, and what must therefore never be shown."""

import json
import math
import re
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote_plus, urlencode

from pydantic import SecretStr

from pz_core.connectors.http import documents
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.connection import HEADER_TEXT, Auth, HttpOptions
from pz_core.connectors.http.sending.rate_limits import is_rate_limited
from pz_core.connectors.http.urls import with_parameters
from pz_core.errors import Code, ConnectorError
from pz_core.secrets import SHORTEST_SCRUBBED, Scrubber

Send = Callable[[Request, dict[str, str]], Answer]

_RENEWAL_MARGIN_SECONDS = 60


def _plain(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _with_escaped_quotes(secrets: set[str]) -> set[str]:
    """Add each secret as httpx spells it when it quotes a header that it cannot parse."""
    return secrets | {secret.replace("'", "\\'") for secret in secrets}


class Credentials:
    """Signs the requests of one connection. Its threads share one token."""

    def __init__(self, options: HttpOptions) -> None:
        self._auth = options.auth
        self._headers = {name: _plain(value) for name, value in options.headers.items()}
        auth_values = dict(options.auth or {}).values()
        self._secrets = {_plain(value) for value in auth_values if isinstance(value, SecretStr)}
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = -math.inf

    def scrub(self, text: str, shortest: int = SHORTEST_SCRUBBED) -> str:
        """Mask every credential and header value, since an error often quotes what was sent."""
        secrets = self._secrets.copy()  # Another thread may add a token.
        in_json = {json.dumps(secret)[1:-1] for secret in secrets}
        with_escaped_slashes = {secret.replace("/", "\\/") for secret in in_json}
        spellings = _with_escaped_quotes(secrets) | in_json | with_escaped_slashes
        text = Scrubber(spellings, shortest).text(text)
        values = set(self._headers.values())
        last_words = {value.rpartition(" ")[2] for value in values}  # As in "Token abc123".
        return Scrubber(_with_escaped_quotes(values | last_words)).text(text)

    def sign(self, request: Request, send: Send) -> tuple[Request, dict[str, str]]:
        """The request to make, and its headers. `send` is used if a token has to be fetched."""
        auth = self._auth
        headers = dict(self._headers)
        if auth is None:
            return request, headers
        if auth.param:
            url = with_parameters(request.url, [(auth.param, _plain(auth.key))])
            return replace(request, url=url), headers
        if auth.header:
            headers[auth.header] = _plain(auth.key)
        elif auth.type == "basic":
            headers["Authorization"] = self._basic(auth.user or "", _plain(auth.password))
        elif auth.token_url:
            headers["Authorization"] = f"Bearer {self._fresh_token(auth, send)}"
        else:
            headers["Authorization"] = f"Bearer {_plain(auth.token)}"
        return request, headers

    def discard_token(self, refused: dict[str, str]) -> bool:
        """Give up the token in these headers, and say whether another can be fetched."""
        with self._lock:
            if refused.get("Authorization") == f"Bearer {self._token}":
                self._renew_at = -math.inf
            return bool(self._token)

    def _basic(self, user: str, password: str) -> str:
        encoded = b64encode(f"{user}:{password}".encode()).decode()
        self._secrets.add(encoded)
        return f"Basic {encoded}"

    def _fresh_token(self, auth: Auth, send: Send) -> str:
        with self._lock:
            now = time.monotonic()
            if now >= self._renew_at:
                self._token, lifetime = _granted(self._request_token(auth, send))
                self._secrets.add(self._token)
                self._renew_at = now + lifetime - min(_RENEWAL_MARGIN_SECONDS, lifetime / 2)
            return self._token

    def _request_token(self, auth: Auth, send: Send) -> Answer:
        """Send the client's secret in the form, then in a header: servers take one or the other."""
        form = {"grant_type": "client_credentials"}
        if auth.scope:
            form["scope"] = auth.scope
        client = auth.client_id or ""
        secret = _plain(auth.client_secret)
        request = Request(
            method="POST",
            url=auth.token_url or "",
            body=urlencode(form | {"client_id": client, "client_secret": secret}).encode(),
            content_type="application/x-www-form-urlencoded",
        )
        answer = send(request, {})
        if answer.status in (400, 401):
            header = {"Authorization": self._basic(quote_plus(client), quote_plus(secret))}
            second = send(replace(request, body=urlencode(form).encode()), header)
            return second if second.status == 200 else answer
        return answer


def _granted(answer: Answer) -> tuple[str, float]:
    """The token, and the seconds that it lasts. No error quotes the body, which may hold it."""
    grant = {}
    lifetime = math.inf
    with suppress(ValueError, TypeError):
        grant = dict(documents.parse(answer.body))
        lifetime = float(documents.as_text(grant.get("expires_in")))
    token = grant.get("access_token")
    is_usable = isinstance(token, str) and re.fullmatch(HEADER_TEXT, token)
    if answer.status == 200 and token and is_usable:
        return token, lifetime
    if is_rate_limited(answer):
        message = f"{answer.request} answered {answer.status}, since its rate limit is reached"
        raise ConnectorError(Code.REFUSED, message, "try later, or raise `retry.max_attempts`")
    error = grant.get("error")
    reason = f" ({error})" if isinstance(error, str) and re.fullmatch("[a-z_]+", error) else ""
    raise ConnectorError(
        Code.ACCESS_DENIED if answer.status in (400, 401, 403) else Code.REFUSED,
        f"{answer.request} answered {answer.status} with no usable access_token{reason}",
        "check `token_url`, `client_id`, `client_secret` and `scope`",
    )
