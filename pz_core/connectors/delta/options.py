"""The options of Delta tables."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pz_core.connectors.api import ReadOptions, WriteOptions
from pz_core.connectors.files.options import RootedPath
from pz_core.connectors.files.stores.objects.options import bucket_and_prefix
from pz_core.connectors.files.stores.s3.options import Credential, ServerOptions
from pz_core.connectors.files.write_options import PartitionColumns
from pz_core.project.model import Count, OptionError, Text


def _root(root: str) -> str:
    if root.startswith("s3://"):
        return f"s3://{bucket_and_prefix(root, 's3')}"
    if "://" in root:
        raise OptionError("only a folder or s3:// is supported", "write it as in s3://bucket/lake")
    return root


def _no_url(path: str) -> str:
    if "://" in path:
        raise OptionError("expected a path below `root`", "put the bucket in the connection's root")
    return path


TablePath = Annotated[RootedPath, AfterValidator(_no_url)]


class DeltaOptions(ServerOptions):
    key_names = ("access_key_id", "secret_access_key")

    root: Annotated[Text, AfterValidator(_root)] = Field(
        description="A folder, relative to the project, or s3://bucket/prefix."
    )
    access_key_id: Credential | None = None
    secret_access_key: Credential | None = None


class DeltaReadOptions(ReadOptions):
    path: TablePath | None = Field(None, description="The table's folder; by default the entity.")
    version: Annotated[Count, Field(lt=2**63)] | None = Field(
        None, description="Read the table as it was at this version."
    )


class DeltaWriteOptions(WriteOptions):
    path: TablePath | None = Field(None, description="The table's folder; by default the entity.")
    partition_by: PartitionColumns = Field(default=(), description="Partitions a new table.")
