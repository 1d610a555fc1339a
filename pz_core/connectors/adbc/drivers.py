"""Finds a driver's library, and the settings with which it opens a database."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, unquote

from pz_core.connectors.adbc.options import AdbcOptions
from pz_core.errors import Code, ConnectorError

SNOWFLAKE_TIMESTAMPS = "adbc.snowflake.sql.client_option.max_timestamp_precision"

_PACKAGE_PREFIX = "adbc_driver_"
_PUBLISHED = ("postgresql", "sqlite", "flightsql", "snowflake", "bigquery")
# By a part of the driver's name, since it says nothing of itself until it has connected.
_DEFAULTS = {
    # Or the year 9999 would overflow its nanoseconds, with no error.
    "snowflake": {SNOWFLAKE_TIMESTAMPS: "nanoseconds_error_on_overflow"},
    "duckdb": {"entrypoint": "duckdb_adbc_init", "autoinstall_known_extensions": "false"},
}


def database_settings(options: AdbcOptions, project_dir: Path) -> dict[str, str]:
    """All that the driver manager is given."""
    settings = {"driver": _library(options, project_dir)}
    for name, defaults in _DEFAULTS.items():
        if name in options.driver_name:
            settings |= defaults
    settings |= options.settings
    if file := database_file(options, project_dir):
        _, mark, parameters = settings["uri"].partition("?")
        has_parameters = mark and settings["uri"].startswith("file:")
        settings["uri"] = f"file:{quote(str(file))}?{parameters}" if has_parameters else str(file)
    return settings


def database_file(options: AdbcOptions, project_dir: Path) -> Path | None:
    """That of SQLite or DuckDB. Their drivers would look for it in the working directory."""
    if not options.opens_a_file:
        return None
    path = options.settings["uri"]
    if as_uri := re.match(r"file:(?://(?:localhost)?(?=/))?([^?]*)", path):
        path = unquote(as_uri[1])
    elif re.match(r"\w\w+:", path):  # Another scheme, which is the driver's business.
        return None
    return (project_dir / Path(path).expanduser()).resolve()


def short_name(options: AdbcOptions) -> str:
    """The same for a package, its short name and its library."""
    name = options.driver_name.removeprefix("lib").removeprefix(_PACKAGE_PREFIX)
    return name.partition(".")[0]


def _library(options: AdbcOptions, project_dir: Path) -> str:
    if _is_path(options.driver):
        return str(project_dir / Path(options.driver).expanduser())
    package = _PACKAGE_PREFIX + short_name(options)
    if package.isidentifier() and find_spec(package):
        try:
            module = import_module(package)
        except ImportError as error:
            raise missing_driver(options, str(error)) from None
        # Each package's `connect` takes other arguments, but each finds its library in this way.
        for name in ("driver_path", "_driver_path"):
            if hasattr(module, name):
                return str(getattr(module, name)())
    return options.driver  # The manager looks for a manifest, and then for a library.


def _is_path(driver: str) -> bool:
    return re.search(r"[/\\]|\.(so|dylib|dll|toml)$", driver) is not None


def missing_driver(options: AdbcOptions, reason: str) -> ConnectorError:
    message = f"the ADBC driver '{options.driver}' cannot be loaded: {reason}"
    name = short_name(options)
    if _is_path(options.driver):
        hint = "check `driver`, which is relative to the project"
    elif name in _PUBLISHED:
        hint = f"run `pip install adbc-driver-{name}`"
    else:
        hint = (
            "install its package or its manifest, or give the path of its library. "
            f"`pip install adbc-driver-NAME` installs one of: {', '.join(_PUBLISHED)}"
        )
    return ConnectorError(Code.MISSING_EXTRA, message, hint)
