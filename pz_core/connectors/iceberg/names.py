"""How tables are named and told apart, by their options alone."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from pz_core.connectors.api import Identity, with_one_loopback
from pz_core.connectors.iceberg.options import SQLITE, IcebergOptions
from pz_core.errors import Code, ConnectorError

_DEFAULT_NAMESPACE = "default"


def full_name(entity: str) -> str:
    """With its namespace."""
    return entity if "." in entity else f"{_DEFAULT_NAMESPACE}.{entity}"


def require_whole_name(name: str) -> None:
    if not all(part.strip() for part in name.split(".")):
        message = f"the name '{name}' has an empty part"
        raise ConnectorError(Code.BAD_OPTION, message, "write it as in namespace.table")


def location_of(place: str, project_dir: Path) -> str:
    """A `warehouse` or a `root` as a URI."""
    if "://" in place:
        return place.rstrip("/")
    return f"file://{os.path.normpath(project_dir / Path(place).expanduser())}"


def sqlite_file(options: IcebergOptions, project_dir: Path) -> Path | None:
    """None if the catalog is in no such file."""
    if not (options.uri and options.uri.startswith(SQLITE)):
        return None
    return Path(os.path.normpath(project_dir / Path(options.uri.removeprefix(SQLITE)).expanduser()))


def catalog_address(options: IcebergOptions, project_dir: Path) -> str:
    """Holds no user and no secret."""
    if options.endpoint:
        _, _, server = options.endpoint.rstrip("/").partition("://")
        return f"{server}/{options.warehouse}" if options.warehouse else server
    if options.root:
        return location_of(options.root, project_dir).removeprefix("file://")
    if file := sqlite_file(options, project_dir):
        return f"{file}/{options.catalog_name}"
    parts = urlsplit(options.uri or "")
    return f"{parts.hostname or ''}:{parts.port or 5432}{parts.path}/{options.catalog_name}"


def identity_of(entity: str, options: IcebergOptions, project_dir: Path) -> Identity:
    catalog = catalog_address(options, project_dir)
    catalog = os.path.realpath(catalog) if catalog.startswith("/") else with_one_loopback(catalog)
    if options.root:
        catalog = f"{options.storage_endpoint or ''}/{catalog}"
    name = full_name(entity)
    # A SQL catalog tells `Orders` from `orders`, and some REST catalogs do not.
    if options.catalog == "rest":
        return Identity(f"{catalog}/{name.lower()}", variant=name)
    return Identity(f"{catalog}/{name}")
