"""How a connection signs in."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from pz_core.connectors.http.options.common import (
    HeaderName,
    HeaderValue,
    InAnyCase,
    Keys,
    Pointer,
    Url,
    UrlPath,
    require_form,
    require_keys,
    require_one,
)
from pz_core.project.model import Duration, Model, OptionError, Secret, Text, without_values

_OAUTH_KEYS = ("scope", "client_auth", "params")
_AUTH_KEYS = {
    "api_key": Keys(needed=("key",), optional=("header", "param")),
    "bearer": Keys(needed=("token",)),
    "basic": Keys(needed=("user", "password")),
    "oauth2_client_credentials": Keys(
        needed=("token_url", "client_id", "client_secret"), optional=_OAUTH_KEYS
    ),
    "oauth2_refresh_token": Keys(
        needed=("token_url", "client_id", "refresh_token"),
        optional=("client_secret", "rotation", *_OAUTH_KEYS),
    ),
    "session": Keys(
        needed=("login",),
        optional=("token_pointer", "inject", "ttl", "expires_in_pointer", "reauth_status"),
    ),
}
_SET_BY_OTHER_KEYS = {"grant_type", "client_id", "client_secret", "refresh_token", "scope"}
_FOR_ENTRA = (
    "for a service principal, use oauth2_client_credentials with the token_url "
    "https://login.microsoftonline.com/<tenant_id>/oauth2/v2.0/token"
)


def _with_secret_texts(body: Any) -> Any:
    """Any text of a login may be the password."""
    if isinstance(body, dict):
        return {key: _with_secret_texts(value) for key, value in body.items()}
    if isinstance(body, list):
        return [_with_secret_texts(item) for item in body]
    return SecretStr(body) if isinstance(body, str) else body


def _login_body(body: Any) -> Any:
    if not isinstance(body, dict | str):
        raise OptionError("expected a map or a text", 'write it as in { user: "${API_USER}" }')
    return body


class Login(Model):
    """The request that begins a session."""

    path: UrlPath | None = Field(None, description="Below `base_url`.")
    url: Url | None = None
    method: Annotated[Literal["GET", "POST"], InAnyCase] = "POST"
    body: Annotated[
        dict[str, Any] | SecretStr | None,
        BeforeValidator(_login_body),
        AfterValidator(_with_secret_texts),
    ] = None
    body_format: Literal["json", "form"] = "json"
    content_type: Text = Field("application/json", description="Of a body that is a text.")
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise OptionError("it needs either `path` or `url`", "give exactly one of them")
        if self.body is not None and self.method == "GET":
            raise OptionError("a GET has no body", "remove `method`", key="body")
        if self.body_format == "form":
            require_form(self.body)
        return self


class Inject(Model):
    """Where a session's token goes in each request."""

    header: HeaderName | None = None
    prefix: Text = Field("", description="Goes before the token, in the header.")
    query: Text | None = Field(None, description="A query parameter.")

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.header is None) == (self.query is None) or (self.query and self.prefix):
            hint = "write bearer, { header: X-Token, prefix: 'Token ' } or { query: token }"
            raise OptionError("it must name one place for the token", hint)
        return self


def _bearer(value: object) -> object:
    return {"header": "Authorization", "prefix": "Bearer "} if value == "bearer" else value


class Auth(Model):
    _unsupported: ClassVar = dict.fromkeys(
        ("method", "tenant_id", "certificate_path", "certificate_password", "authority_host"),
        _FOR_ENTRA,
    )

    type: Annotated[
        Literal[
            "api_key",
            "bearer",
            "basic",
            "oauth2_client_credentials",
            "oauth2_refresh_token",
            "session",
        ],
        without_values(azure_ad=_FOR_ENTRA),
    ]
    key: HeaderValue | None = None
    header: HeaderName | None = Field(None, description="The header that carries `key`.")
    param: Text | None = Field(None, description="The query parameter that carries `key`.")
    token: HeaderValue | None = None
    user: Text | None = None
    password: Secret | None = None

    token_url: Url | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None
    scope: Text | None = None
    client_auth: Literal["body", "basic"] | None = Field(
        None, description="Where the client's secret goes. By default, both are tried."
    )
    params: dict[str, Text] = Field(default_factory=dict, description="More fields of the form.")
    refresh_token: Secret | None = None
    rotation: Literal["refuse", "ignore"] = Field(
        "refuse", description="What a new refresh token from the server does."
    )

    login: Login | None = None
    token_pointer: Pointer | None = Field(None, description="Without it, cookies are sent back.")
    inject: Annotated[
        Inject | None, BeforeValidator(_bearer, json_schema_input_type=Inject | Literal["bearer"])
    ] = None
    ttl: Duration | None = Field(None, description="How long a session lasts.")
    expires_in_pointer: Pointer | None = Field(None, description="Where the login says so.")
    reauth_status: tuple[Annotated[int, Field(ge=400, le=499)], ...] = Field(
        default=(), description="Besides 401, these say that the session has ended."
    )

    @model_validator(mode="after")
    def _has_the_keys_of_its_type(self) -> Self:
        require_keys(self, "type", _AUTH_KEYS[self.type])
        if self.type == "api_key":
            require_one(self, "type", "header", "param")
        if self.inject and self.token_pointer is None:
            hint = "add it, as in token_pointer: /token"
            raise OptionError("`inject` needs `token_pointer`", hint, key="inject")
        if self.client_auth == "basic" and self.client_secret is None:
            hint = "add it, or remove `client_auth`"
            raise OptionError("basic needs `client_secret`", hint, key="client_auth")
        if taken := self.params.keys() & _SET_BY_OTHER_KEYS:
            hint = "give it beside `type`, or leave it out"
            raise OptionError(f"pz itself sends '{min(taken)}'", hint, key="params")
        return self
