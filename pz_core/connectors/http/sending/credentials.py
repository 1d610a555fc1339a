"""What signs a request, and what must therefore never be shown."""

import json
import math
import threading
import time
from base64 import b64encode
from dataclasses import replace
from typing import NamedTuple, Protocol

from pz_core.connectors.api import Context, secrets_in
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.auth import Auth, Inject
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.connectors.http.sending.grants import Grant, Hide, Send, plain
from pz_core.connectors.http.sending.session import Session
from pz_core.connectors.http.urls import with_parameters
from pz_core.errors import Code, ConnectorError
from pz_core.secrets import SHORTEST_SCRUBBED, Scrubber

_RENEWAL_MARGIN_SECONDS = 60
_MOST_FRUITLESS_SIGN_INS = 2


class _SignIn(Protocol):
    def sign_in(self, send: Send, context: Context) -> Grant: ...


class Signed(NamedTuple):
    request: Request
    token: str


class Credentials:
    """Signs the requests of one connection. Its threads share one token."""

    def __init__(self, options: HttpOptions) -> None:
        self._auth = options.auth
        self._headers = {name: plain(value) for name, value in options.headers.items()}
        self._secrets = set(secrets_in(options.auth))
        self._sign_in = _sign_in_of(options, self._secrets.add)
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = -math.inf
        self._refusal: ConnectorError | None = None
        self._fruitless_sign_ins = 0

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

    def sign(self, request: Request, send: Send, context: Context) -> Signed:
        """`send` is used if a token has to be fetched."""
        request = replace(request, headers=(*self._headers.items(), *request.headers))
        if self._auth is None:
            return Signed(request, "")
        if self._sign_in:
            token = self._fresh_token(self._sign_in, send, context)
        else:
            token = self._fixed_token(self._auth)
        place = _place_of_token(self._auth)
        if place.query:
            url = with_parameters(request.url, [(place.query, token)])
            return Signed(replace(request, url=url), token)
        header = (place.header or "", place.prefix + token)
        return Signed(replace(request, headers=(*request.headers, header)), token)

    def discard_if_ended(self, token: str, status: int) -> bool:
        """Give up a token that this status says has ended. True if another can be fetched."""
        if not (self._sign_in and self._auth):
            return False
        if status not in (401, *self._auth.reauth_status):
            self._fruitless_sign_ins = 0
            return False
        with self._lock:
            if token != self._token:
                return True
            # A login may answer a wrong password with a token that is good for nothing.
            if self._fruitless_sign_ins >= _MOST_FRUITLESS_SIGN_INS:
                return False
            self._renew_at = -math.inf
            return True

    def _fixed_token(self, auth: Auth) -> str:
        if auth.type != "basic":
            return plain(auth.key or auth.token)
        encoded = b64encode(f"{auth.user}:{plain(auth.password)}".encode()).decode()
        self._secrets.add(encoded)
        return encoded

    def _fresh_token(self, sign_in: _SignIn, send: Send, context: Context) -> str:
        with self._lock:
            # Each further try with a wrong password would bring the account nearer to a lock.
            if self._refusal:
                raise self._refusal
            now = time.monotonic()
            if now >= self._renew_at:
                try:
                    grant = sign_in.sign_in(send, context)
                except ConnectorError as error:
                    if error.problems[0].code == Code.ACCESS_DENIED:
                        self._refusal = error
                    raise
                self._fruitless_sign_ins += 1
                margin = min(_RENEWAL_MARGIN_SECONDS, grant.seconds / 2)
                self._token, self._renew_at = grant.token, now + grant.seconds - margin
            return self._token


def _sign_in_of(options: HttpOptions, hide: Hide) -> _SignIn | None:
    auth = options.auth
    if auth and auth.login:
        return Session(auth, options.base_url, hide)
    if auth and auth.token_url:
        from pz_core.connectors.http.sending.oauth import OAuth  # oauthlib is slow to import.

        return OAuth(auth, hide)
    return None


def _place_of_token(auth: Auth) -> Inject:
    if auth.inject:
        return auth.inject
    if auth.type == "api_key":
        return Inject.model_construct(header=auth.header, query=auth.param)
    if auth.login and auth.token_pointer is None:
        return Inject.model_construct(header="Cookie")
    scheme = "Basic" if auth.type == "basic" else "Bearer"
    return Inject.model_construct(header="Authorization", prefix=f"{scheme} ")


def _with_escaped_quotes(secrets: set[str]) -> set[str]:
    """Add each secret as httpx spells it when it quotes a header that it cannot parse."""
    return secrets | {secret.replace("'", "\\'") for secret in secrets}
