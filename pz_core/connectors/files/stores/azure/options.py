"""How to reach a storage account, and what differs from the options of local files."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions, with_one_loopback
from pz_core.connectors.files.stores.objects.options import (
    HostOrUrl,
    ObjectReadOptions,
    ObjectWriteOptions,
    bucket_and_prefix,
    is_plain_url,
    require_keys,
    require_url,
)
from pz_core.project.model import Ignored, OptionError, Secret, Text

AzureAuth = Literal[
    "connection_string", "account_key", "service_principal", "credential_chain", "managed_identity"
]
KEYS_BY_AUTH: dict[str, tuple[str, ...]] = {
    "connection_string": ("connection_string",),
    "account_key": ("account_name", "account_key"),
    "service_principal": ("account_name", "tenant_id", "client_id", "client_secret"),
    "credential_chain": ("account_name",),
    "managed_identity": ("account_name",),
}


class Account(NamedTuple):
    """A storage account. With neither a key nor a signature, it is reached with a token."""

    name: str
    url: str
    key: SecretStr | None = None
    signature: SecretStr | None = None
    """A shared access signature, which is the query of a URL."""

    @property
    def server(self) -> str:
        """How messages name it."""
        return self.url.partition("://")[2]

    def canonical(self, address: str) -> str:
        """The same for every way of writing this account and an az:// address in it."""
        return f"{with_one_loopback(self.server.lower())}/{address}"


def _account_in(connection_string: SecretStr) -> Account:
    """The Delta library takes no connection string, and ours would show a signature in logs."""
    pairs = (each.partition("=") for each in connection_string.get_secret_value().split(";"))
    parts = {name.strip().lower(): value.strip() for name, _, value in pairs}
    name, key = parts.get("accountname", ""), parts.get("accountkey")
    signature = parts.get("sharedaccesssignature", "").removeprefix("?")
    protocol = parts.get("defaultendpointsprotocol", "https").lower()
    usual_url = f"{protocol}://{name}.blob.{parts.get('endpointsuffix', 'core.windows.net')}"
    url = parts.get("blobendpoint", usual_url if name else "").rstrip("/")
    if is_plain_url(url) and name and key:
        return Account(name, url, key=SecretStr(key))
    if is_plain_url(url) and re.fullmatch("[!-~]+", signature):
        return Account(name, url, signature=SecretStr(signature))
    raise OptionError(
        "expected AccountName and AccountKey, or BlobEndpoint and SharedAccessSignature",
        "copy it from the storage account's access keys. For Azurite, write the long form, since "
        "UseDevelopmentStorage is not supported",
    )


def _connection_string(text: SecretStr) -> SecretStr:
    _account_in(text)
    return text


def _account_name(name: str) -> str:
    if not re.fullmatch("[a-z0-9]{3,24}", name):
        hint = "write the name alone: 3 to 24 small letters and digits"
        raise OptionError("this is no name of a storage account", hint)
    return name


def _tenant(tenant: str) -> str:
    if not re.fullmatch("[a-zA-Z0-9.-]+", tenant):
        raise OptionError("this is no tenant", "write the directory's id or its domain")
    return tenant


def _container(root: str) -> str:
    return bucket_and_prefix(root, "az", "container")


Container = Annotated[Text, AfterValidator(_container)]


class AzureKeys(ConnectionOptions):
    """What every connector that signs in to Azure takes, besides `auth` and `endpoint`."""

    connection_string: Annotated[SecretStr, AfterValidator(_connection_string)] | None = None
    account_name: Annotated[Text, AfterValidator(_account_name)] | None = None
    account_key: SecretStr | None = None
    tenant_id: Annotated[Text, AfterValidator(_tenant)] | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None


class AzureOptions(AzureKeys):
    auth: AzureAuth
    endpoint: HostOrUrl | None = Field(None, description="A URL; by default the account's own.")
    root: Container | None = Field(None, description="container or container/prefix.")

    @property
    def account(self) -> Account:
        if self.auth == "connection_string" and self.connection_string:
            account = _account_in(self.connection_string)
        else:
            name = self.account_name or ""
            key = self.account_key if self.auth == "account_key" else None
            account = Account(name, f"https://{name}.blob.core.windows.net", key)
        return account._replace(url=self.endpoint or account.url)

    def require_way_to_sign_in(self) -> None:
        require_keys(self, self.auth, KEYS_BY_AUTH[self.auth])
        require_url(self.endpoint)
        account = self.account
        if not (account.key or account.signature or account.url.startswith("https://")):
            message = f"auth: {self.auth} sends a token, which needs TLS"
            raise OptionError(message, "write an https:// endpoint", key="endpoint")

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        self.require_way_to_sign_in()
        return self


class AzureReadOptions(ObjectReadOptions):
    container: Container | None = Field(None, description="Stands in for the connection's root.")
    scheme: Ignored = None


class AzureWriteOptions(ObjectWriteOptions):
    container: Container | None = Field(None, description="Stands in for the connection's root.")
    scheme: Ignored = None
