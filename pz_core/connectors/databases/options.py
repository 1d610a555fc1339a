"""The options that databases share."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated

from pydantic import Field, SecretStr

from pz_core.connectors.api import ConnectionOptions, ReadOptions
from pz_core.project.model import Duration, NumberAsText, OptionError, Text

Port = Annotated[int, Field(ge=1, le=65535)]


class EmbeddedOptions(ConnectionOptions):
    path: Text = Field(description="The database file, relative to the project.")
    timeout: Duration = Field(timedelta(seconds=60), description="How long to wait for its lock.")


class ServerOptions(ConnectionOptions):
    host: Text
    port: Port
    database: Text
    user: Text | None = None
    password: Annotated[SecretStr, NumberAsText] | None = None
    ssl_root_cert: Text | None = Field(None, description="The authority that ssl_mode trusts.")
    connect_timeout: Duration = timedelta(seconds=10)
    timeout: Duration = Field(timedelta(hours=1), description="How long the server may be silent.")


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
