"""Tells from a connection's settings which names are one table."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from pz_core.connectors.adbc import drivers
from pz_core.connectors.adbc.credentials import Place, place_of
from pz_core.connectors.adbc.options import AdbcOptions
from pz_core.connectors.api import Identity, digest, with_one_loopback
from pz_core.connectors.databases.embedded import file_identity
from pz_core.connectors.databases.postgres.names import table_identity
from pz_core.connectors.databases.tables import Table

_POSTGRES_URI = re.compile(
    r"postgres(?:ql)?://(?P<host>\[.*\]|[^:/]*)(?::(?P<port>\d*))?(?:/(?P<dbname>.*))?"
)
# Any other of libpq's settings leads to the same tables. A proxy may route by `options`.
_POSTGRES_PLACE = ("host", "port", "dbname", "service", "options")
_SESSION_SETTING = re.compile(r"-c\s*(?:\\.|\S)+")


def identity_of(options: AdbcOptions, project_dir: Path, entity: str) -> Identity:
    if file := drivers.database_file(options, project_dir):
        catalog, _, rest = entity.partition(".")
        # DuckDB names a file's catalog after it.
        if "duckdb" in options.driver_name and rest and catalog.lower() == file.stem.lower():
            entity = rest
        return file_identity(file, entity)
    place = place_of(options.settings)
    if "postgres" in options.driver_name:
        return _in_postgres(place, Table.named(entity))
    settings = {key: with_one_loopback(value) for key, value in place.settings.items()}
    database = digest([drivers.short_name(options), with_one_loopback(place.address), settings])
    # The database decides whether case counts, and which schema is a user's own.
    return Identity(f"adbc:{database}/{entity.lower()}", variant=digest([place.users, entity]))


def _in_postgres(place: Place, table: Table) -> Identity:
    address, settings, user = place.address, place.settings, " ".join(place.users)
    if uri := _POSTGRES_URI.fullmatch(address):
        address = ""
        settings = {key: part for key, part in uri.groupdict().items() if part} | settings
    settings = {"port": "5432", "dbname": user} | settings
    facts = {key: unquote(settings.get(key, "")) for key in _POSTGRES_PLACE}
    facts["host"] = with_one_loopback(facts["host"].lower() or settings.get("hostaddr", ""))
    search_paths = [
        each for each in _SESSION_SETTING.findall(facts["options"]) if "search_path" in each
    ]
    facts["options"] = _SESSION_SETTING.sub("", facts["options"]).strip()
    if not table.schema:
        facts["options"] += "".join(search_paths)
    identity = table_identity(table, user)
    return replace(identity, name=f"adbc:{digest([address, facts])}/{identity.name}")
