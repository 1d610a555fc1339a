"""How to reach Google Cloud Storage, and what differs from the options of local files."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions, with_one_loopback
from pz_core.connectors.files.stores.objects.options import (
    HostOrUrl,
    ObjectReadOptions,
    ObjectWriteOptions,
    bucket_and_prefix,
    require_keys,
    require_url,
)
from pz_core.connectors.files.stores.s3.options import Credential
from pz_core.project.model import OptionError, Text

GoogleAuth = Literal["hmac", "service_account", "adc"]
NO_CONDITIONS = "Google's S3 protocol, which auth: hmac speaks, has no conditional writes"


def _bucket(root: str) -> str:
    root = bucket_and_prefix(root, "gs")
    name, _, _ = root.partition("/")
    if not (name[0].isalnum() and name[-1].isalnum()):
        hint = "a bucket's name starts and ends with a letter or a digit"
        raise OptionError("this names no bucket", hint)
    return root


Root = Annotated[Text, AfterValidator(_bucket)]


class GoogleKeys(ConnectionOptions):
    """What every connector that signs in to Google takes, besides `auth` and `endpoint`."""

    key_file: Text | None = Field(None, description="A service account's JSON file.")
    key_json: SecretStr | None = Field(None, description="The text of such a file.")


class GcsOptions(GoogleKeys):
    auth: GoogleAuth
    key_id: Credential | None = Field(None, description="For auth: hmac.")
    secret: Credential | None = Field(None, description="For auth: hmac.")
    endpoint: HostOrUrl | None = Field(None, description="A URL; by default Google's.")
    root: Root | None = Field(None, description="bucket or bucket/prefix.")

    @property
    def server(self) -> str:
        """How messages name it."""
        return (self.endpoint or "storage.googleapis.com").rpartition("://")[2]

    def canonical(self, address: str) -> str:
        """The same for every way of signing in, and of writing this server."""
        return f"{with_one_loopback(self.server.lower())}/{address}"

    def require_way_to_sign_in(self) -> None:
        if self.auth == "hmac":
            require_keys(self, self.auth, ("key_id", "secret"))
        else:
            require_url(self.endpoint)
        if self.auth == "service_account" and bool(self.key_file) == bool(self.key_json):
            message = "auth: service_account needs one of key_file and key_json"
            raise OptionError(message, "give the key's path, or else its text", key="auth")

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        self.require_way_to_sign_in()
        return self


class GcsReadOptions(ObjectReadOptions):
    bucket: Root | None = Field(None, description="Stands in for the connection's root.")


class GcsWriteOptions(ObjectWriteOptions):
    bucket: Root | None = Field(None, description="Stands in for the connection's root.")
