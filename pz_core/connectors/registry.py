"""Finds a connector by name, and builds one for a connection."""

from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

from pz_core.connectors.api import AnyConnector, Connector
from pz_core.connectors.extras import missing_extra
from pz_core.errors import Code, Problem, ProjectError, nearest
from pz_core.project.connections import Connection
from pz_core.project.environment import expand, referenced_names
from pz_core.project.loader import Project
from pz_core.project.validation import find_problems, validate

# Imported on first use, so that a project pays only for the connectors that it names.
_BUILT_IN = {
    "localfiles": "pz_core.connectors.files.stores.local:LocalFiles",
    "s3": "pz_core.connectors.files.stores.s3.connector:S3",
    "azureblob": "pz_core.connectors.files.stores.azure.connector:AzureBlob",
    "gcs": "pz_core.connectors.files.stores.gcs.connector:Gcs",
    "sftp": "pz_core.connectors.files.stores.sftp.connector:Sftp",
    "duckdb": "pz_core.connectors.databases.duckdb.connector:DuckDb",
    "sqlite": "pz_core.connectors.databases.sqlite.connector:Sqlite",
    "postgres": "pz_core.connectors.databases.postgres.connector:Postgres",
    "mysql": "pz_core.connectors.databases.mysql.connector:MySql",
    "adbc": "pz_core.connectors.adbc.connector:Adbc",
    "deltalake": "pz_core.connectors.delta.connector:DeltaLake",
    "iceberg": "pz_core.connectors.iceberg.connector:Iceberg",
    "http": "pz_core.connectors.http.connector:Http",
    "dagster": "pz_core.connectors.python_assets:PythonAssets",
}
_THROUGH_ADBC = "use `connector: adbc` with its ADBC driver"
_THROUGH_PYTHON = "read it in a Python asset, which `connector: dagster` can take rows from"
# PipelineZ has these. A package that brings one of them is used all the same.
_UNSUPPORTED = {
    **dict.fromkeys(("bigquery", "snowflake"), _THROUGH_ADBC),
    **dict.fromkeys(("clickhouse", "databricks", "motherduck", "sqlserver"), _THROUGH_PYTHON),
    **dict.fromkeys(("cosmosdb", "ducklake", "eventhubs"), _THROUGH_PYTHON),
    **dict.fromkeys(("kafka", "mongodb", "quack"), _THROUGH_PYTHON),
    **dict.fromkeys(("elasticsearch", "github"), "read its API with `connector: http`"),
}


def known_connectors() -> dict[str, str]:
    """Where each one's class is. Another package cannot take the name of one of ours."""
    from importlib.metadata import entry_points  # Scanning what is installed takes a while.

    outside = {point.name: point.value for point in entry_points(group="pz.connectors")}
    return _BUILT_IN | {name: outside[name] for name in sorted(outside.keys() - _BUILT_IN.keys())}


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def connector_class(connection: Connection) -> type[AnyConnector]:
    name, place = connection.connector, connection.settings.at("connector")
    try:
        found = connector_named(name)
    except ProjectError as error:
        file, line = place
        raise ProjectError(replace(error.problems[0], file=file, line=line)) from None
    if hint := missing_extra(name):
        message = f"the {name} connector needs packages that are not installed"
        raise ProjectError(place.problem(Code.MISSING_EXTRA, message, hint))
    return found


@cache
def connector_named(name: str) -> type[AnyConnector]:
    known = _BUILT_IN if name in _BUILT_IN else known_connectors()
    if name not in known and name in _UNSUPPORTED:
        raise _unusable(f"the connector '{name}' is not supported", _UNSUPPORTED[name])
    if name not in known:
        match = nearest(name, known)
        hint = f"The connectors are: {', '.join(known)}"
        if match:
            hint = f"did you mean '{match}'? {hint}"
        raise _unusable(f"there is no connector '{name}'", hint)
    try:
        found = resolve_name(known[name])
    except Exception as error:  # Another package's import can raise anything.
        message = f"the connector '{name}' does not load: {type(error).__name__}: {error}"
        raise _unusable(message, "reinstall its package") from None
    if not (isinstance(found, type) and issubclass(found, Connector)):
        raise _unusable(f"{known[name]} is no connector", "derive it from pz_core.Connector")
    if not hasattr(found, "abilities"):
        raise _unusable(f"{known[name]} has no `abilities`", "give it `abilities = Abilities()`")
    return found


def _unusable(message: str, hint: str) -> ProjectError:
    return ProjectError(Problem(code=Code.UNKNOWN_CONNECTOR, message=message, hint=hint))


def connection_problems(connection: Connection) -> list[Problem]:
    """What is wrong with a connection, as far as can be told without its credentials."""
    return find_problems(
        connector_class(connection).connection_options,
        connection.settings,
        Code.BAD_OPTION,
        excuse=lambda value: isinstance(value, str) and any(referenced_names(value)),
    )


def build_connector(project: Project, name: str, *, keep_unset: bool = False) -> AnyConnector:
    """With `keep_unset`, a missing `${NAME}` stays as it is, and the result must not connect."""
    connection = project.connection(name)
    kind = connector_class(connection)
    settings = expand(connection.settings, project.environment, keep_unset=keep_unset)
    return kind(validate(kind.connection_options, settings, Code.BAD_OPTION), project.root)
