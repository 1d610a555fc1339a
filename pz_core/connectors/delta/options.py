"""The options of Delta tables."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.api import ReadOptions, WriteOptions
from pz_core.connectors.files.options import RootedPath
from pz_core.connectors.files.stores.azure.options import AzureAuth, AzureKeys, AzureOptions
from pz_core.connectors.files.stores.gcs.options import (
    NO_CONDITIONS,
    GcsOptions,
    GoogleAuth,
    GoogleKeys,
)
from pz_core.connectors.files.stores.objects.options import HostOrUrl, bucket_and_prefix
from pz_core.connectors.files.stores.s3.options import Credential, ServerOptions, host_and_port
from pz_core.connectors.files.write_options import PartitionColumns
from pz_core.errors import Code
from pz_core.project.model import Count, OptionError, Text

_BUCKET_IN = {"s3": "bucket", "az": "container", "gs": "bucket"}


def _root(root: str) -> str:
    scheme, is_url, _ = root.partition("://")
    if not is_url:
        return root
    if scheme not in _BUCKET_IN:
        hint = "write it as in s3://bucket/lake, az://container/lake or gs://bucket/lake"
        raise OptionError("only a folder, s3://, az:// or gs:// is supported", hint)
    return f"{scheme}://{bucket_and_prefix(root, scheme, _BUCKET_IN[scheme])}"


def _no_url(path: str) -> str:
    if "://" in path:
        raise OptionError("expected a path below `root`", "put the bucket in the connection's root")
    return path


TablePath = Annotated[RootedPath, AfterValidator(_no_url)]


class DeltaOptions(ServerOptions, AzureKeys, GoogleKeys):
    """The keys of other clouds than the root's have no effect, so a target may change it alone."""

    key_names = ("access_key_id", "secret_access_key")

    root: Annotated[Text, AfterValidator(_root)] = Field(
        description="A folder, relative to the project, or a URL with s3://, az:// or gs://."
    )
    access_key_id: Credential | None = None
    secret_access_key: Credential | None = None
    auth: Literal[AzureAuth, GoogleAuth] | None = Field(None, description="For az:// and gs://.")
    endpoint: HostOrUrl | None = Field(None, description="host:port for s3://, and else a URL.")

    @property
    def cloud(self) -> str | None:
        """The root's scheme. None for a folder."""
        scheme, is_url, _ = self.root.partition("://")
        return scheme if is_url else None

    @property
    def azure(self) -> AzureOptions:
        keys = {name: getattr(self, name) for name in AzureKeys.model_fields}
        return AzureOptions.model_construct(auth=self.auth, endpoint=self.endpoint, **keys)

    @property
    def google(self) -> GcsOptions:
        keys = {name: getattr(self, name) for name in GoogleKeys.model_fields}
        return GcsOptions.model_construct(auth=self.auth, endpoint=self.endpoint, **keys)

    @model_validator(mode="after")
    def _suits_its_cloud(self) -> Self:
        if self.cloud == "s3" and self.endpoint:
            host_and_port(self.endpoint, key="endpoint")
        elif self.cloud == "az":
            self._require_auth_among(get_args(AzureAuth))
            self.azure.require_way_to_sign_in()
        elif self.cloud == "gs":
            if self.auth == "hmac":
                message = f"a Delta commit would not be safe, since {NO_CONDITIONS}"
                hint = "write auth: service_account or auth: adc"
                raise OptionError(message, hint, code=Code.NOT_SUPPORTED, key="auth")
            self._require_auth_among(("service_account", "adc"))
            self.google.require_way_to_sign_in()
        return self

    def _require_auth_among(self, methods: tuple[str, ...]) -> None:
        if self.auth not in methods:
            message = f"a root with {self.cloud}:// needs an `auth` of its cloud"
            raise OptionError(message, f"write one of: {', '.join(methods)}", key="root")


class DeltaReadOptions(ReadOptions):
    path: TablePath | None = Field(None, description="The table's folder; by default the entity.")
    version: Annotated[Count, Field(lt=2**63)] | None = Field(
        None, description="Read the table as it was at this version."
    )


class DeltaWriteOptions(WriteOptions):
    path: TablePath | None = Field(None, description="The table's folder; by default the entity.")
    partition_by: PartitionColumns = Field(default=(), description="Partitions a new table.")
