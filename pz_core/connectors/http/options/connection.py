"""The options of an http connection."""

import re
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions
from pz_core.connectors.http.urls import origin_of
from pz_core.project.model import Model, NumberAsText, OptionError, Text, Texts

HEADER_TEXT = r"(?:[!-~](?:[ -~]*[!-~])?)?"
"""Printable ASCII with no space at either end."""


class Keys(NamedTuple):
    """The keys that go with one kind of `auth` or `pagination`."""

    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


_AUTH_KEYS = {
    "api_key": Keys(needed=("key",), optional=("header", "param")),
    "bearer": Keys(needed=("token",)),
    "basic": Keys(needed=("user", "password")),
    "oauth2_client_credentials": Keys(
        needed=("token_url", "client_id", "client_secret"), optional=("scope",)
    ),
}


def _url(url: str) -> str:
    if origin_of(url) is None or re.search(r"[\s#]", url):
        raise OptionError("this is no http or https URL", "write it as in https://example.com/v1")
    if "@" in urlsplit(url).netloc:
        raise OptionError("a URL must hold no credentials", "use `auth` with `type: basic`")
    return url


def _without_query(url: str) -> str:
    if "?" in url:
        raise OptionError("it must end before the ?", "use a read's `query`, or `auth` for a key")
    return url


def _path(path: str) -> str:
    if re.match(r"\w+://", path):
        raise OptionError("this is a whole URL", "write only what follows `base_url`")
    if "{{" in path:
        raise OptionError("it takes no {{ }}", "put the placeholder in `query` or `body`")
    return path


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[-\w!#$%&'*+.^`|~]+", name, re.ASCII):
        raise OptionError("this is no header name", "write it as in X-Api-Key")
    return name


def _header_value(value: SecretStr) -> SecretStr:
    if not re.fullmatch(HEADER_TEXT, value.get_secret_value()):
        hint = "remove line breaks, spaces at either end, and anything that is not ASCII"
        raise OptionError("a header cannot carry this value", hint)
    return value


def _hosts(hosts: tuple[str, ...]) -> tuple[str, ...]:
    for host in hosts:
        if "${" not in host and (re.search(r"[/@?#*\s]", host) or not origin_of(f"http://{host}")):
            raise OptionError(f"'{host}' is no host", "write cdn.example.com, or add a :port")
    return hosts


UrlPath = Annotated[Text, AfterValidator(_path)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
_Url = Annotated[str, AfterValidator(_url)]
_Secret = Annotated[SecretStr, NumberAsText]
_HeaderValue = Annotated[_Secret, AfterValidator(_header_value)]


def require_keys(model: Model, selector: str, keys: Keys) -> None:
    """Refuse a key that does not go with the value of `selector`, and one that is missing."""
    kind = getattr(model, selector)
    allowed = [*keys.needed, *keys.optional]
    if needless := model.model_fields_set - {selector, *allowed}:
        key = min(needless)
        hint = f"remove it; {kind} takes: {', '.join(allowed)}"
        raise OptionError(f"`{key}` has no effect on {kind}", hint, key=key)
    for key in keys.needed:
        if getattr(model, key) is None:
            raise OptionError(f"{kind} needs `{key}`", f"add `{key}: ...`", key=selector)


def require_one(model: Model, selector: str, first: str, second: str) -> None:
    if (getattr(model, first) is None) == (getattr(model, second) is None):
        message = f"{getattr(model, selector)} needs either `{first}` or `{second}`"
        raise OptionError(message, "give exactly one of them", key=selector)


class Auth(Model):
    type: Literal["api_key", "bearer", "basic", "oauth2_client_credentials"]
    key: _HeaderValue | None = None
    header: HeaderName | None = Field(None, description="The header that carries `key`.")
    param: Text | None = Field(None, description="The query parameter that carries `key`.")
    token: _HeaderValue | None = None
    user: Text | None = None
    password: _Secret | None = None
    token_url: _Url | None = None
    client_id: Text | None = None
    client_secret: _Secret | None = None
    scope: Text | None = None

    @model_validator(mode="after")
    def _has_the_keys_of_its_type(self) -> Self:
        require_keys(self, "type", _AUTH_KEYS[self.type])
        if self.type == "api_key":
            require_one(self, "type", "header", "param")
        return self


class HttpOptions(ConnectionOptions):
    base_url: Annotated[_Url, AfterValidator(_without_query)]
    headers: dict[HeaderName, _HeaderValue] = Field(default_factory=dict)
    auth: Auth | None = None
    timeout_seconds: float = Field(30, gt=0, le=86_400, description="The longest silence.")
    max_response_mb: float = Field(256, gt=0, le=10**6, description="Once decompressed.")
    allow_hosts: Annotated[Texts, AfterValidator(_hosts)] = Field(
        default=(), description="Where else links may lead. They get no credentials."
    )
    check_path: UrlPath | None = Field(None, description="For `pz validate --connect`.")
