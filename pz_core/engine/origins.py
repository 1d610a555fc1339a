"""Tells whether a stored source came from where its connection leads now, with no credentials."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, SecretStr

from pz_core.connectors.registry import connector_class
from pz_core.engine.digests import digest_of, digest_with_secrets
from pz_core.project.environment import expand, referenced_names
from pz_core.project.loader import Project

Origin = dict[str, tuple[str, str]]
"""For each setting that can choose the rows, digests of it as written and as resolved."""

_UNKNOWN = ""
_ONLY_TUNING = {
    *("max_concurrency", "rate_limit", "retry", "timeout", "connect_timeout", "check_path"),
    *("ssl_mode", "ssl_root_cert", "use_ssl", "url_style", "max_download_mb", "retry_after"),
    *("connect_timeout_seconds", "command_timeout_seconds", "allow_unsigned_extensions"),
    *("host_key_fingerprint", "known_hosts", "private_key_path"),
}
_SECRET_ADDRESSES = {"connection_string", "uri"}
"""Secrets that also say where the rows are."""
# Another user can see other rows. But whoever borrows another target's sources asks for those.
_ABOUT_THE_USER = {"user", "auth"}


def origin_of(project: Project, name: str) -> Origin:
    connection = project.connection(name)
    model = connector_class(connection).connection_options
    settings = connection.settings.without(*_ONLY_TUNING)
    written = _without_credentials(settings, model)
    resolved = _without_credentials(expand(settings, project.environment, keep_unset=True), model)
    origin = {}
    for key, value in written.items():
        is_secret = _holds_secret(value, _annotations(model).get(key))
        # An empty variable is how many set-ups say that there is none.
        is_known = all(map(project.environment.get, referenced_names(resolved[key])))
        is_known = is_known and resolved[key] != ""
        as_resolved = _digest(resolved[key], is_secret) if is_known else _UNKNOWN
        origin[key] = (_digest(value, is_secret), as_resolved)
    return origin


def is_same_origin(stored: Origin, present: Origin, *, is_borrowed: bool) -> bool:
    """A setting whose variable is not set here is the same if it is written the same."""
    ignored = _ABOUT_THE_USER if is_borrowed else set()
    keys = (stored.keys() | present.keys()) - ignored
    if not (keys <= stored.keys() and keys <= present.keys()):
        return False
    for key in keys:
        (written_then, resolved_then), (written, resolved) = stored[key], present[key]
        is_same = written == written_then if resolved == _UNKNOWN else resolved == resolved_then
        if not is_same:
            return False
    return True


def _digest(value: object, is_secret: bool) -> str:
    # A port is a number in one file, and a variable's text in another.
    text = digest_of(value if isinstance(value, dict | list) else str(value))
    return digest_with_secrets("", [text]) if is_secret else text


def _without_credentials(settings: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """A new password changes no row. A map of secrets stays, since a header can name a tenant."""
    kept = {}
    for key, value in settings.items():
        annotation = _annotations(model).get(key)
        inner = _model_in(annotation)
        if inner and isinstance(value, dict):
            kept[key] = _without_credentials(value, inner)
        elif value is not None and (
            SecretStr not in _types_in(annotation)
            or isinstance(value, dict)
            or key in _SECRET_ADDRESSES
        ):
            kept[key] = value
    return kept


def _holds_secret(value: Any, annotation: Any) -> bool:
    inner = _model_in(annotation)
    if inner and isinstance(value, dict):
        return any(_holds_secret(each, _annotations(inner).get(key)) for key, each in value.items())
    return SecretStr in _types_in(annotation)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    types = _types_in(annotation)
    return next((t for t in types if isinstance(t, type) and issubclass(t, BaseModel)), None)


def _annotations(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _types_in(annotation: Any) -> Iterator[Any]:
    if not get_args(annotation):
        yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)
