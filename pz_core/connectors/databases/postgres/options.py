"""The options of a Postgres connection, and of a read from it."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.databases.options import (
    Port,
    QueryOptions,
    ServerOptions,
    canonical_ssl_mode,
)
from pz_core.project.model import OptionError, Positive, Text

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")


def _ssl_mode(written: str) -> str:
    return canonical_ssl_mode(written, _SSL_MODES, aliases={})


class PostgresOptions(ServerOptions):
    port: Port = 5432
    ssl_mode: Annotated[str, AfterValidator(_ssl_mode)] | None = None


class PostgresReadOptions(QueryOptions):
    partition_column: Text | None = Field(None, description="A number or a time to split by.")
    partitions: Annotated[Positive, Field(le=16)] = Field(1, description="Reads in parallel.")

    @model_validator(mode="after")
    def _partitions_have_a_column(self) -> Self:
        if self.partitions > 1 and not self.partition_column:
            raise OptionError("partitions need a column", "add partition_column", key="partitions")
        return self
