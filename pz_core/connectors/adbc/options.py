"""The options of an ADBC connection."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from pz_core.connectors.api import ConnectionOptions
from pz_core.project.model import Duration, OptionError, Text

_FILE_DRIVERS = ("sqlite", "duckdb")


def _as_a_driver_reads_it(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value


Setting = Annotated[
    SecretStr, BeforeValidator(_as_a_driver_reads_it, json_schema_input_type=str | float | bool)
]


class AdbcOptions(ConnectionOptions):
    driver: Text = Field(
        min_length=1, description="A Python package, a manifest's name, or a library's path."
    )
    uri: SecretStr | None = Field(None, description="As the driver spells it.")
    options: dict[str, Setting] = Field(
        default_factory=dict, description="The driver's own options for a database."
    )
    connect_timeout: Duration = timedelta(seconds=30)
    timeout: Duration = Field(timedelta(hours=1), description="How long the driver may be silent.")

    @model_validator(mode="after")
    def _has_each_setting_once(self) -> Self:
        for key in ("driver", "uri"):
            if key in self.options:
                hint = f"write `{key}` beside `connector`"
                raise OptionError(f"`{key}` does not belong in `options`", hint, key="options")
        return self

    @model_validator(mode="after")
    def _outlasts_the_connection(self) -> Self:
        if not self.opens_a_file:
            return self
        if "path" in self.options:
            raise OptionError("`path` does not belong in `options`", "make it the `uri`")
        uri = self.uri.get_secret_value() if self.uri else ""
        if re.search(r"^(file:)?(:memory:|\?|$)|[?&](mode=memory|vfs=memdb)", uri):
            message = "this database would be in memory, and gone after each read or write"
            raise OptionError(message, "name its file, as in `uri: shop.db`", key="uri")
        return self

    @property
    def driver_name(self) -> str:
        """In lower case and without a folder, for what has to be known before it is loaded."""
        return re.split(r"[/\\]", self.driver.lower())[-1].replace("-", "_")

    @property
    def opens_a_file(self) -> bool:
        return any(name in self.driver_name for name in _FILE_DRIVERS)

    @property
    def settings(self) -> dict[str, str]:
        """The `uri` and the `options`, in plain text."""
        secrets = self.options | ({"uri": self.uri} if self.uri else {})
        return {key: secret.get_secret_value() for key, secret in secrets.items()}
