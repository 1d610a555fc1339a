"""Gets access tokens from an OAuth 2 server. oauthlib writes the forms and reads the answers."""

import re
from base64 import b64encode
from typing import Any
from urllib.parse import quote_plus, urlencode

from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error

from pz_core.connectors.api import Context
from pz_core.connectors.http.messages import FORM, Answer, Request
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
from pz_core.errors import Code, ConnectorError


class OAuth:
    def __init__(self, auth: Auth, hide: Hide) -> None:
        self._auth = auth
        self._hide = hide
        self._client = BackendApplicationClient(auth.client_id)
        self._refresh_token = plain(auth.refresh_token)

    def sign_in(self, send: Send, context: Context) -> Grant:
        answer = self._ask(send)
        fields = self._fields_of(answer)
        self._hide(fields["access_token"])
        renewed = fields.get("refresh_token")
        if self._refresh_token and isinstance(renewed, str):
            self._heed_rotation(renewed or self._refresh_token, context)
        return Grant(fields["access_token"], stated_seconds(fields.get("expires_in")))

    def _ask(self, send: Send) -> Answer:
        """Unless told where, send the client's secret in the form and then in a header."""
        auth = self._auth
        answer = send(self._request(in_header=auth.client_auth == "basic"))
        if answer.status in (400, 401) and auth.client_auth is None and auth.client_secret:
            second = send(self._request(in_header=True))
            return second if second.status == 200 else answer
        return answer

    def _request(self, *, in_header: bool) -> Request:
        auth = self._auth
        client = {"client_id": auth.client_id or "", "client_secret": plain(auth.client_secret)}
        own_fields = dict(auth.params)
        headers: tuple[tuple[str, str], ...] = ()
        if in_header:
            pair = b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
            self._hide(pair)
            headers = (("Authorization", f"Basic {pair}"),)
        else:
            own_fields |= {name: value for name, value in client.items() if value}
        start = urlencode(own_fields)
        if self._refresh_token:
            form = self._client.prepare_refresh_body(start, self._refresh_token, auth.scope)
        else:
            form = self._client.prepare_request_body(start, auth.scope)
        url = auth.token_url or ""
        return Request(
            method="POST", url=url, headers=headers, body=form.encode(), content_type=FORM
        )

    def _fields_of(self, answer: Answer) -> dict[str, Any]:
        error = ""
        try:
            fields: dict[str, Any] = self._client.parse_request_body_response(answer.body.decode())
        except OAuth2Error as refusal:
            error = str(refusal.error)
        except (ValueError, TypeError, AttributeError):  # It is no JSON object, and no form.
            pass
        else:
            if answer.status == 200 and is_usable(fields["access_token"]):
                return fields
        hint = "check `token_url`, `client_id`, `client_secret` and `scope`"
        if error == "invalid_grant" and self._refresh_token:
            hint = "it has expired or was revoked: authorize again, and set `refresh_token` anew"
        is_named = re.fullmatch("[a-z_]+", error) and error != "missing_token"
        reason = f" ({error})" if is_named else ""
        is_refusal = answer.status in (400, 401, 403) or bool(is_named and answer.is_success)
        raise no_grant(answer, f"no usable access_token{reason}", hint, is_refusal=is_refusal)

    def _heed_rotation(self, renewed: str, context: Context) -> None:
        if renewed == self._refresh_token:
            return
        self._hide(renewed)
        if self._auth.rotation == "refuse":
            raise ConnectorError(
                Code.ACCESS_DENIED,
                "the server has issued a new refresh token, and may have revoked the one in "
                "`auth`. pz stores no secret, so a later run could not sign in",
                "if earlier tokens stay valid, as with Microsoft Entra, set rotation: ignore; "
                "otherwise turn rotation off at the provider, and authorize again",
            )
        self._refresh_token = renewed
        context.notify("the server has issued a new refresh token, which only this run uses")
