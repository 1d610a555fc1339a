"""How to reach a bucket, and what differs from the options of local files."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions, with_one_loopback
from pz_core.connectors.files.stores.objects.options import (
    ObjectReadOptions,
    ObjectWriteOptions,
    bucket_and_prefix,
    is_host_and_port,
)
from pz_core.project.model import NumberAsText, OptionError, Text


def _root(root: str) -> str:
    return bucket_and_prefix(root, "s3")


def host_and_port(text: str, *, key: str | None = None) -> str:
    if not is_host_and_port(text):
        hint = "write it as in localhost:9000, and `use_ssl: false` for plain http"
        raise OptionError("expected host or host:port, with no scheme and no path", hint, key=key)
    return text


def _region(text: str) -> str:
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9]*(-[a-zA-Z0-9]+)*", text):
        raise OptionError(f"'{text}' is no region", "write it as in eu-west-1")
    return text


def _credential(secret: SecretStr) -> SecretStr:
    # An empty key would quietly sign in as someone else, and a driver prints a header it rejects.
    if not re.fullmatch(r"[ -~]+", secret.get_secret_value()):
        hint = "look for a stray line break; remove the key to use the AWS credential chain"
        raise OptionError("it is empty, or holds more than printable ASCII", hint)
    return secret


Root = Annotated[Text, AfterValidator(_root)]
Credential = Annotated[SecretStr, NumberAsText, AfterValidator(_credential)]


class ServerOptions(ConnectionOptions):
    """What every connector that speaks to S3 takes."""

    key_names: ClassVar[tuple[str, str]]

    region: Annotated[Text, AfterValidator(_region)] = "us-east-1"
    endpoint: Annotated[Text, AfterValidator(host_and_port)] | None = Field(
        None, description="host:port of a store other than AWS."
    )
    url_style: Literal["vhost", "path"] = "vhost"
    use_ssl: bool = True
    session_token: Credential | None = None

    @property
    def scheme(self) -> str:
        return "https" if self.use_ssl else "http"

    @property
    def server(self) -> str:
        """How messages name it."""
        return self.endpoint or f"S3 in {self.region}"

    def canonical(self, address: str) -> str:
        """The same for every way of writing this server and an s3:// address on it."""
        server = with_one_loopback((self.endpoint or "").lower())
        return f"{server}/{re.sub(r'(?<!:)/{2,}', '/', address)}"

    def puts_in_host_name(self, bucket: str) -> bool:
        """Whether requests name the bucket in the host, and not in the path, as boto3 decides."""
        is_address = re.fullmatch(r"([0-9.]+|\[.*\])(:[0-9]+)?", self.endpoint or "")
        if self.url_style == "path" or is_address:
            return False
        # A wildcard certificate covers one label, so a name with dots would fail its check.
        labels = [bucket] if self.use_ssl else bucket.split(".")
        return all(re.fullmatch("[a-z0-9-]{1,63}", label) for label in labels)

    @model_validator(mode="after")
    def _keys_come_together(self) -> Self:
        given = [name for name in (*self.key_names, "session_token") if getattr(self, name)]
        missing = [name for name in self.key_names if name not in given]
        if given and missing:
            hint = "give both keys, or neither to use the AWS credential chain"
            raise OptionError(f"{given[0]} needs {' and '.join(missing)}", hint, key=given[0])
        return self


class S3Options(ServerOptions):
    key_names = ("access_key", "secret_key")

    root: Root | None = Field(None, description="bucket or bucket/prefix.")
    access_key: Credential | None = None
    secret_key: Credential | None = None


class S3ReadOptions(ObjectReadOptions):
    bucket: Root | None = Field(None, description="Stands in for the connection's root.")


class S3WriteOptions(ObjectWriteOptions):
    bucket: Root | None = Field(None, description="Stands in for the connection's root.")
