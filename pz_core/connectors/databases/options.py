"""The options that databases share."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from pz_core.connectors.api import ConnectionOptions, ReadOptions
from pz_core.project.model import Duration, OptionError, Secret, Text

Port = Annotated[int, Field(ge=1, le=65535)]
_SAME_LIMITS = (
    ("connect_timeout", "connect_timeout_seconds"),
    ("timeout", "command_timeout_seconds"),
)


class EmbeddedOptions(ConnectionOptions):
    path: Text = Field(description="The database file, relative to the project.")
    timeout: Duration = Field(timedelta(seconds=60), description="How long to wait for its lock.")


class ServerOptions(ConnectionOptions):
    host: Text
    port: Port
    database: Text
    user: Text | None = None
    password: Secret | None = None
    ssl_root_cert: Text | None = Field(None, description="The authority that ssl_mode trusts.")
    connect_timeout: Duration = timedelta(seconds=10)
    timeout: Duration = Field(timedelta(hours=1), description="How long the server may be silent.")
    connect_timeout_seconds: Annotated[int, Field(ge=1, le=3600)] | None = Field(
        None, description="PipelineZ's name for connect_timeout."
    )
    command_timeout_seconds: Annotated[int, Field(ge=0, le=86_400)] | None = Field(
        None, description="PipelineZ's name for timeout. With 0 there is none."
    )

    @property
    def longest_connect(self) -> timedelta:
        seconds = self.connect_timeout_seconds
        return self.connect_timeout if seconds is None else timedelta(seconds=seconds)

    @property
    def longest_silence(self) -> timedelta:
        if self.command_timeout_seconds is None:
            return self.timeout
        return timedelta(seconds=self.command_timeout_seconds) or timedelta.max

    @model_validator(mode="after")
    def _each_limit_has_one_name(self) -> Self:
        for own, other in _SAME_LIMITS:
            if {own, other} <= self.model_fields_set:
                raise OptionError(f"`{other}` is another name for `{own}`", "keep one", key=other)
        return self


class QueryOptions(ReadOptions):
    query: str | None = Field(
        None, description="A SELECT in the server's dialect, read as a table."
    )


def canonical_ssl_mode(written: str, modes: Sequence[str], aliases: Mapping[str, str]) -> str:
    """The one of `modes` that `written` names, whatever its case, hyphens and underscores.

    `aliases` maps each further name that is accepted to its mode.
    """
    names = {mode: mode for mode in modes} | dict(aliases)
    for name, mode in names.items():
        if _bare(name) == _bare(written):
            return mode
    raise OptionError(f"'{written}' is unknown", f"use one of: {', '.join(modes)}")


def _bare(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
