"""Begins a session with a login request of the API's own kind."""

from typing import Any

from pydantic import SecretStr

from pz_core.connectors.api import Context
from pz_core.connectors.http import documents
from pz_core.connectors.http.documents import follow, steps_of
from pz_core.connectors.http.messages import FORM, Answer, Request, encoded
from pz_core.connectors.http.options.auth import Auth
from pz_core.connectors.http.sending.grants import (
    Grant,
    Hide,
    Send,
    is_usable,
    no_grant,
    plain,
    stated_seconds,
)
from pz_core.connectors.http.urls import below
from pz_core.errors import ConnectorError


class Session:
    def __init__(self, auth: Auth, base_url: str, hide: Hide) -> None:
        self._auth = auth
        self._base_url = base_url
        self._hide = hide

    def sign_in(self, send: Send, context: Context) -> Grant:
        auth = self._auth
        answer = send(self._request())
        document = documents.parse_or_none(answer.body)
        if auth.token_pointer is None:
            token = self._cookies_of(answer)
        else:
            token = _token_in(document, auth.token_pointer, answer)
        self._hide(token)
        stated = None
        if auth.expires_in_pointer is not None:
            stated = follow(document, steps_of(auth.expires_in_pointer))
        seconds = stated_seconds(stated)
        return Grant(token, min(seconds, auth.ttl.total_seconds()) if auth.ttl else seconds)

    def _request(self) -> Request:
        login = self._auth.login
        assert login is not None
        as_form = login.body_format == "form"
        return Request(
            method=login.method,
            url=login.url or below(self._base_url, login.path or ""),
            headers=tuple((name, plain(value)) for name, value in login.headers.items()),
            body=encoded(_revealed(login.body), as_form=as_form),
            content_type=FORM if as_form else login.content_type,
        )

    def _cookies_of(self, answer: Answer) -> str:
        """A login that sets cookies often redirects too."""
        cookies = "; ".join(answer.cookies)
        if answer.status >= 400 or not is_usable(cookies):
            hint = "check `login`; if the token is in the answer's body, add `token_pointer`"
            raise _no_session(answer, "no session cookie", hint)
        for cookie in answer.cookies:
            self._hide(cookie.partition("=")[2])
        return cookies


def _token_in(document: Any, pointer: str, answer: Answer) -> str:
    found = follow(document, steps_of(pointer))
    token = str(found) if type(found) is int else found
    if not (answer.is_success and is_usable(token)):
        raise _no_session(
            answer, f"no usable token at '{pointer}'", "check `login` and `token_pointer`"
        )
    return str(token)


def _no_session(answer: Answer, lacking: str, hint: str) -> ConnectorError:
    """Logins answer a wrong password with all kinds of status, 200 among them."""
    is_refusal = answer.status < 500 and answer.status not in (404, 405, 408)
    return no_grant(answer, lacking, hint, is_refusal=is_refusal)


def _revealed(body: Any) -> Any:
    if isinstance(body, dict):
        return {key: _revealed(value) for key, value in body.items()}
    if isinstance(body, list):
        return [_revealed(item) for item in body]
    return plain(body) if isinstance(body, SecretStr) else body
