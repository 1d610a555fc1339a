"""The options of a MySQL connection."""

from typing import Annotated

from pydantic import AfterValidator

from pz_core.connectors.databases.options import Port, ServerOptions, canonical_ssl_mode

_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_SSL_ALIASES = {
    "none": "disabled",
    "disable": "disabled",
    "prefer": "preferred",
    "require": "required",
    "verify_full": "verify_identity",
}


def _ssl_mode(written: str) -> str:
    return canonical_ssl_mode(written, _SSL_MODES, _SSL_ALIASES)


class MySqlOptions(ServerOptions):
    port: Port = 3306
    ssl_mode: Annotated[str, AfterValidator(_ssl_mode)] = "preferred"
