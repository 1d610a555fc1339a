"""The options of a Postgres connection, and of a read from it."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.databases.options import (
    Port,
    QueryOptions,
    ServerOptions,
    canonical_ssl_mode,
)
from pz_core.project.model import Duration, OptionError, Positive, Text

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")


def _ssl_mode(written: str) -> str:
    return canonical_ssl_mode(written, _SSL_MODES, aliases={})


class PostgresOptions(ServerOptions):
    port: Port = 5432
    ssl_mode: Annotated[str, AfterValidator(_ssl_mode)] | None = None


class PostgresReadOptions(QueryOptions):
    partition_column: Text | None = Field(None, description="A number or a time to split by.")
    partitions: Annotated[Positive, Field(le=16)] = Field(1, description="Reads in parallel.")
    publication: Text | None = Field(None, description="For cdc. By default pz_<connection>.")
    poll_idle_timeout: Duration = Field(
        timedelta(seconds=5), description="For cdc: the longest wait for the log to reach the disk."
    )

    @model_validator(mode="after")
    def _options_of_cdc_have_it(self) -> Self:
        given = self.model_fields_set & {"publication", "poll_idle_timeout"}
        if given and not (self.sync and self.sync.mode == "cdc"):
            key = min(given)
            hint = "remove it, or add sync: { mode: cdc }"
            raise OptionError(f"`{key}` has no effect without cdc", hint, key=key)
        return self

    @model_validator(mode="after")
    def _partitions_have_a_column(self) -> Self:
        if self.partitions > 1 and not self.partition_column:
            raise OptionError("partitions need a column", "add partition_column", key="partitions")
        return self
