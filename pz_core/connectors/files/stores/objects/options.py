"""The options that the connectors of buckets have in common."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from pz_core.connectors.files.options import FilePath
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.project.model import OptionError, Text

_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?"


def bucket_and_prefix(root: str, scheme: str, noun: str = "bucket") -> str:
    root = root.removeprefix(f"{scheme}://").rstrip("/")
    if not re.fullmatch(r"[\w.-]{3,255}(/.+)?", root, re.ASCII):
        raise OptionError(f"this names no {noun}", f"write it as in my-{noun} or my-{noun}/prefix")
    return root


def is_host_and_port(text: str) -> bool:
    found = re.fullmatch(_HOST, text, re.ASCII)
    return found is not None and int(found[1] or 0) <= 65535


def is_plain_url(text: str) -> bool:
    """Whether it is a URL with no user and no query, either of which could hold a secret."""
    found = re.fullmatch(r"https?://([^/]+)[\w./-]*", text, re.ASCII)
    return found is not None and is_host_and_port(found[1])


def _host_or_url(text: str) -> str:
    if is_host_and_port(text) or is_plain_url(text):
        return text.rstrip("/")
    hint = "write it as in localhost:9000 or https://storage.example.com"
    raise OptionError("expected host:port or a URL, with no user and no query", hint)


HostOrUrl = Annotated[Text, AfterValidator(_host_or_url)]


def require_url(endpoint: str | None) -> None:
    if endpoint and not is_plain_url(endpoint):
        hint = f"write https://{endpoint}, or http:// for a server with no TLS"
        raise OptionError("`endpoint` must be a URL", hint, key="endpoint")


def require_keys(options: BaseModel, auth: str, names: Sequence[str]) -> None:
    if missing := [name for name in names if not getattr(options, name)]:
        hint = f"add `{missing[0]}: ...`, and see that it is not empty"
        raise OptionError(f"auth: {auth} needs {' and '.join(missing)}", hint, key="auth")


class ObjectReadOptions(FileReadOptions):
    default_format = "parquet"


class ObjectWriteOptions(FileWriteOptions):
    path: FilePath | None = Field(".", description="A folder; by default the root itself.")
