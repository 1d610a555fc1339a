"""The options of Iceberg catalogs and tables."""

import re
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import SplitResult, parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions, ReadOptions
from pz_core.connectors.files.stores.objects.options import is_host_and_port
from pz_core.connectors.files.stores.s3.options import Credential
from pz_core.errors import Code
from pz_core.project.model import OptionError, Secret, Text, without_values

SQLITE = "sqlite:///"

_OAUTH_KEYS = ("client_id", "client_secret", "oauth2_server_uri", "oauth2_scope")
# The first of each is required.
_KEYS_BY_CATALOG = {
    "rest": ("endpoint", "warehouse", "token", *_OAUTH_KEYS),
    "sql": ("uri", "warehouse", "password", "catalog_name"),
    "files": ("root",),
}
_NEEDED_WITH = {
    "client_id": "client_secret",
    "client_secret": "client_id",
    "oauth2_server_uri": "client_id",
    "oauth2_scope": "client_id",
    "storage_key_id": "storage_secret_key",
    "storage_secret_key": "storage_key_id",
}
_FOR_AWS = "pz does not sign a catalog's requests for AWS; use rest, sql or files"
_FOR_AZURE = "keep the tables in a folder or in S3"
_AZURE_KEYS = (
    *("storage_auth", "storage_chain", "storage_connection_string", "storage_account_name"),
    *("storage_account_key", "storage_tenant_id", "storage_client_id", "storage_client_secret"),
)


def _split(url: str, schemes: str, example: str) -> SplitResult:
    """No message repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        is_url = re.fullmatch(schemes, parts.scheme) and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise OptionError("this is no URL that pz can use", f"write it as in {example}")
    return parts


def _http_url(url: str) -> str:
    parts = _split(url, "https?", "https://catalog.example.com/api")
    if not parts.hostname or "@" in parts.netloc or parts.query or parts.fragment:
        hint = "give only the scheme, the host and the path, and sign in with the other keys"
        raise OptionError("it has no host, or has a user or a query", hint)
    return url


def _database_uri(uri: str) -> str:
    if re.fullmatch(f"{SQLITE}[^?]+", uri) and not uri.endswith(":memory:"):
        return uri
    example = f"{SQLITE}catalog.db or postgresql://user@host/database"
    parts = _split(uri, r"postgres(ql)?(\+psycopg2?)?", example)
    # A stored result goes by the URI, which therefore cannot be a secret.
    # SQLAlchemy finds a password even if it has a / or a ? in it, which `urlsplit` does not.
    if re.match(r"[^/]+//[^:/]*:.*@", uri) or "password" in parse_qs(parts.query):
        raise OptionError("it holds a password", "move that to the key `password`")
    return uri


def _host_and_port(text: str) -> str:
    if not is_host_and_port(text):
        hint = "write it as in localhost:9000, and `storage_use_ssl: false` for plain http"
        raise OptionError("expected host or host:port, with no scheme and no path", hint)
    return text


def _client_id(text: str) -> str:
    if ":" in text:
        raise OptionError("the Iceberg library cannot send an id with a colon", "use a `token`")
    return text


def _token(secret: SecretStr) -> SecretStr:
    # The library would print a header that it rejects.
    if not re.fullmatch("[!-~]+", secret.get_secret_value()):
        hint = "look for a stray space or line break"
        raise OptionError("it is empty, or holds more than printable ASCII", hint)
    return secret


HttpUrl = Annotated[Text, AfterValidator(_http_url)]


class IcebergOptions(ConnectionOptions):
    _unsupported: ClassVar = {
        **dict.fromkeys(_AZURE_KEYS, _FOR_AZURE),
        "storage_scope": "remove it: the storage keys serve every file of the connection",
    }

    catalog: Annotated[
        Literal["rest", "sql", "files"], without_values(glue=_FOR_AWS, s3_tables=_FOR_AWS)
    ] = "rest"
    warehouse: Text | None = Field(
        None, description="For rest, its name. For sql, the folder or s3:// prefix of new tables."
    )

    endpoint: HttpUrl | None = Field(None, description="A REST catalog's URL, without /v1.")
    token: Annotated[Secret, AfterValidator(_token)] | None = None
    client_id: Annotated[Text, AfterValidator(_client_id)] | None = None
    client_secret: Secret | None = None
    oauth2_server_uri: HttpUrl | None = Field(None, description="By default the catalog's own.")
    oauth2_scope: Text | None = None
    nested_namespaces: bool = Field(True, description="Has no effect: they always work.")

    uri: Annotated[Text, AfterValidator(_database_uri)] | None = Field(
        None, description="A SQL catalog: sqlite:///file or postgresql://user@host/database."
    )
    password: Secret | None = None
    catalog_name: Text = Field("default", description="One database can hold several catalogs.")

    root: Text | None = Field(None, description="For files: a folder or s3://bucket/prefix.")

    storage: Annotated[Literal["s3"], without_values(azure=_FOR_AZURE)] = "s3"
    storage_key_id: Credential | None = None
    storage_secret_key: Credential | None = None
    storage_region: Text | None = Field(None, description="By default us-east-1.")
    storage_endpoint: Annotated[Text, AfterValidator(_host_and_port)] | None = Field(
        None, description="host:port of a store other than AWS."
    )
    storage_url_style: Literal["vhost", "path"] | None = None
    storage_use_ssl: bool | None = None

    @model_validator(mode="after")
    def _keys_suit_the_catalog(self) -> Self:
        given, own = self.model_fields_set, _KEYS_BY_CATALOG[self.catalog]
        for catalog, keys in _KEYS_BY_CATALOG.items():
            if foreign := sorted(given.intersection(keys).difference(own)):
                message = f"`{foreign[0]}` has no effect on catalog: {self.catalog}"
                hint = f"remove it, or write `catalog: {catalog}`"
                raise OptionError(message, hint, key=foreign[0])
        if not getattr(self, own[0]):
            message = f"catalog: {self.catalog} needs `{own[0]}`"
            raise OptionError(message, f"add `{own[0]}: ...`", key="catalog")
        for key, other in _NEEDED_WITH.items():
            if key in given and other not in given:
                raise OptionError(f"`{key}` needs `{other}`", "give both, or neither", key=key)
        if self.token and self.client_id:
            raise OptionError("there are two ways to sign in", "remove one", key="token")
        return self

    @model_validator(mode="after")
    def _tables_are_in_a_folder_or_in_s3(self) -> Self:
        key = "warehouse" if self.catalog == "sql" else "root"
        found = re.match(r"(\w+)://", getattr(self, key) or "")
        if found and found[1] not in ("s3", "s3a", "file"):
            hint = "name a folder, or s3://bucket/prefix"
            raise OptionError(
                f"{found[0]} is not supported", hint, code=Code.NOT_SUPPORTED, key=key
            )
        if re.match("file://(?!/|localhost/)", getattr(self, key) or ""):
            hint = "leave out file:// for a folder in the project, or write file:///path"
            raise OptionError("a file:// address needs the whole path", hint, key=key)
        return self


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise OptionError("this is no time", "write it as in 2026-03-01 12:00:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class IcebergReadOptions(ReadOptions):
    version: Annotated[int, Field(strict=True)] | None = Field(
        None, description="Read the snapshot that has this id."
    )
    timestamp: Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)] | None = (
        Field(None, description="Read the table as it was then, by default in UTC.")
    )
    metadata_version: Annotated[Text, Field(pattern=r"^[\w.-]+$")] | None = Field(
        None, description="For catalog: files. Names the table's metadata file."
    )

    @model_validator(mode="after")
    def _names_one_snapshot(self) -> Self:
        if self.version is not None and self.timestamp:
            message = "`version` and `timestamp` each name a snapshot"
            raise OptionError(message, "remove one", key="timestamp")
        return self
