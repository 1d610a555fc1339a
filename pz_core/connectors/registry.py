"""Finds a connector by name, and builds one for a connection."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel, SecretStr

from pz_core.connectors.protocol import AnyConnector
from pz_core.errors import Code, Problem, ProjectError, nearest
from pz_core.project.connections import Connection
from pz_core.project.environment import expand, referenced_names
from pz_core.project.validation import find_problems, validate

# Imported on first use, so that a project pays only for the connectors that it names.
_BUILT_IN = {
    "duckdb": "pz_core.connectors.duckdb:DuckDb",
    "sqlite": "pz_core.connectors.sqlite.connector:Sqlite",
    "localfiles": "pz_core.connectors.localfiles:LocalFiles",
}


def connector_class(connection: Connection) -> type[AnyConnector]:
    name = connection.connector
    if name not in _BUILT_IN:
        match = nearest(name, _BUILT_IN)
        raise ProjectError(
            connection.settings.at("connector").problem(
                Code.UNKNOWN_CONNECTOR,
                f"there is no connector '{name}'",
                (f"did you mean '{match}'? " if match else "")
                + f"The connectors are: {', '.join(sorted(_BUILT_IN))}",
            )
        )
    return connector_named(name)


def connector_named(name: str) -> type[AnyConnector]:
    found: type[AnyConnector] = resolve_name(_BUILT_IN[name])
    return found


def connection_problems(connection: Connection) -> list[Problem]:
    """What is wrong with a connection, as far as can be told without its credentials."""
    return find_problems(
        connector_class(connection).connection_options,
        connection.settings,
        Code.BAD_OPTION,
        excuse=lambda value: isinstance(value, str) and any(referenced_names(value)),
    )


def build_connector(
    connection: Connection, project_dir: Path, environment: dict[str, str]
) -> AnyConnector:
    kind = connector_class(connection)
    settings = expand(connection.settings, environment)
    return kind(validate(kind.connection_options, settings, Code.BAD_OPTION), project_dir)


def secrets_in(value: object) -> Iterator[str]:
    """Every secret in a connector's options."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        for item in dict(value).values():
            yield from secrets_in(item)
