"""How to reach an SFTP server, and how to know it."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.connectors.api import ConnectionOptions
from pz_core.project.model import OptionError, Positive, Secret, Text

USUAL_PORT = 22


def _host(host: str) -> str:
    if re.fullmatch(r"\w[\w-]{0,62}(\.\w[\w-]{0,62})*\.?|[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,}", host):
        return host
    hint = "write it as in sftp.example.com; `port` and `username` are keys of their own"
    raise OptionError("expected a host's name or address alone", hint)


def _fingerprint(text: str) -> str:
    found = re.fullmatch("(?:SHA256:)?([A-Za-z0-9+/]{43})=?", text.strip())
    if not found:
        hint = "write it as `ssh-keygen -l` prints it: SHA256: and 43 characters"
        raise OptionError("this is no SHA-256 fingerprint", hint)
    return f"SHA256:{found[1]}"


class SftpOptions(ConnectionOptions):
    host: Annotated[Text, AfterValidator(_host)]
    port: Annotated[Positive, Field(le=65535)] = USUAL_PORT
    username: Text
    password: Secret | None = None
    private_key_path: Text | None = Field(None, description="A file, relative to the project.")
    private_key_passphrase: Secret | None = None
    host_key_fingerprint: Annotated[Text, AfterValidator(_fingerprint)] | None = Field(
        None, description="Of the server's key, as in SHA256:..."
    )
    known_hosts: Text | None = Field(
        None, description="A file, relative to the project; by default ~/.ssh/known_hosts."
    )
    root: Text = Field(".", description="A folder, absolute or below the one that a login has.")
    connect_timeout_seconds: Annotated[Positive, Field(le=3600)] = 30

    @property
    def server(self) -> str:
        """How messages and addresses name it."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == USUAL_PORT else f"{host}:{self.port}"

    @model_validator(mode="after")
    def _has_one_way_to_sign_in(self) -> Self:
        if bool(self.password) == bool(self.private_key_path):
            message = "sftp needs exactly one of password and private_key_path"
            raise OptionError(message, "give one, and see that it is not empty", key="username")
        if self.private_key_passphrase and not self.private_key_path:
            message = "private_key_passphrase has no effect without private_key_path"
            raise OptionError(message, "remove it", key="private_key_passphrase")
        return self

    @model_validator(mode="after")
    def _has_one_way_to_know_the_server(self) -> Self:
        if self.host_key_fingerprint and self.known_hosts:
            message = "known_hosts has no effect beside host_key_fingerprint"
            raise OptionError(message, "remove one of them", key="known_hosts")
        return self
