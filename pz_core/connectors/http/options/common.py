"""The kinds of value, and the checks, that the options of an API share."""

import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr

from pz_core.connectors.http.urls import origin_of
from pz_core.project.model import Model, OptionError, Secret, Text

HEADER_TEXT = r"(?:[!-~](?:[ -~]*[!-~])?)?"
"""Printable ASCII with no space at either end."""


class Keys(NamedTuple):
    """The keys that go with one kind of `auth` or `pagination`."""

    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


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


def refuse_beside(model: Model, key: str, others: set[str], hint: str) -> None:
    """Refuse the first of the `others` that is given, since it does not go with `key`."""
    if given := model.model_fields_set & others:
        raise OptionError(f"`{min(given)}` does not go with `{key}`", hint, key=min(given))


def require_form(body: Any) -> None:
    """Refuse a body that cannot be sent as a form."""
    is_flat = isinstance(body, dict) and all(map(is_parameter, body.values()))
    if body is not None and not is_flat:
        hint = "write a map of texts and numbers, or remove `body_format`"
        raise OptionError("a form cannot hold this body", hint, key="body")


def is_parameter(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return not any(item is None or isinstance(item, dict | list) for item in items)


def checked_pointer(pointer: str, *, key: str | None = None) -> str:
    if pointer and not pointer.startswith("/"):
        hint = "start it with a slash, and put one between keys, as in /data/items"
        raise OptionError(f"'{pointer}' is no JSON pointer", hint, key=key)
    return pointer


def checked_header_name(name: str, *, key: str | None = None) -> str:
    if not re.fullmatch(r"[-\w!#$%&'*+.^`|~]+", name, re.ASCII):
        raise OptionError("this is no header name", "write it as in X-Api-Key", key=key)
    return name


def _url(url: str) -> str:
    if origin_of(url) is None or re.search(r"[\s#]", url):
        raise OptionError("this is no http or https URL", "write it as in https://example.com/v1")
    if "@" in urlsplit(url).netloc:
        raise OptionError("a URL must hold no credentials", "use `auth` with `type: basic`")
    return url


def _path(path: str) -> str:
    if re.match(r"\w+://", path):
        raise OptionError("this is a whole URL", "write only what follows `base_url`")
    return path


def _without_placeholders(path: str) -> str:
    if "{{" in path:
        raise OptionError("it takes no {{ }}", "only a read has placeholders")
    return path


def _header_value(value: SecretStr) -> SecretStr:
    if not re.fullmatch(HEADER_TEXT, value.get_secret_value()):
        hint = "remove line breaks, spaces at either end, and anything that is not ASCII"
        raise OptionError("a header cannot carry this value", hint)
    return value


def _upper_case(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


InAnyCase = BeforeValidator(_upper_case)
Url = Annotated[str, AfterValidator(_url)]
PathTemplate = Annotated[Text, AfterValidator(_path)]
UrlPath = Annotated[PathTemplate, AfterValidator(_without_placeholders)]
Pointer = Annotated[str, AfterValidator(checked_pointer)]
HeaderName = Annotated[str, AfterValidator(checked_header_name)]
HeaderValue = Annotated[Secret, AfterValidator(_header_value)]
