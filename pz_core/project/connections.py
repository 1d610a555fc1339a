"""connections.yml, as far as it can be understood without knowing the connectors."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WrapValidator

from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.frozen import Frozen
from pz_core.project.checks import Check, parse_checks
from pz_core.project.model import Model, OptionError, Text, Texts, keep_lines
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap

ASSET_KEY = r"[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+)*"


def _asset_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for key in keys:
        if not re.fullmatch(ASSET_KEY, key):
            raise OptionError(f"'{key}' is not an asset key", "write it as in exports/orders")
    return keys


# Checked later, by the connector's own model.
RawOptions = Annotated[dict[str, Any] | None, WrapValidator(keep_lines)]


class Entity(Model):
    """A table, file or endpoint of a connection."""

    read: RawOptions = None
    write: RawOptions = None
    description: Text | None = None
    checks: tuple[Any, ...] = Field(default=(), description="On the rows that source() reads.")
    deps: Annotated[Texts, AfterValidator(_asset_keys)] = Field(
        default=(), description="Keys of the Dagster assets that produce it, as in a/b."
    )


class _Header(Model):
    connector: Text
    entities: dict[str, Entity] = Field(default={})


class Connection(Frozen, kw_only=True):
    name: str
    connector: str
    entities: Mapping[str, Entity]
    checks: Mapping[str, tuple[Check, ...]]
    """By entity, for those that have any."""
    settings: LocatedMap
    """The other keys, with `${NAME}` still in them."""


def parse_connection(name: str, document: LocatedMap) -> Connection:
    body = document[name]
    location = document.at(name)
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) or "__" in name:
        rename = re.sub("^(?=[0-9])", "c", re.sub("[^A-Za-z0-9]+", "_", name))
        message = f"the connection name '{name}' must be an identifier without '__'"
        raise ProjectError(location.problem(Code.BAD_CONFIG, message, f"rename it to {rename}"))
    if not isinstance(body, LocatedMap) or "connector" not in body:
        message = f"the connection '{name}' names no connector"
        hint = f"write `connector: localfiles` indented under `{name}:`"
        raise ProjectError(location.problem(Code.BAD_CONFIG, message, hint))
    settings = body.without("connector", "entities")
    settings.location = location
    header = validate(_Header, body.without(*settings))
    problems = []
    checks = {}
    for entity, described in header.entities.items():
        if problem := entity_name_problem(entity, body["entities"].at(entity)):
            problems.append(problem)
        if described.checks:
            checks[entity] = parse_checks(body["entities"][entity]["checks"], problems)
    if problems:
        raise ProjectError(*problems)
    return Connection(
        name=name,
        connector=header.connector,
        entities=header.entities,
        checks=checks,
        settings=settings,
    )


def entity_name_problem(entity: str, location: Location) -> Problem | None:
    if re.fullmatch(r"[^\s.]+(\.[^\s.]+)*", entity):
        return None
    return location.problem(
        Code.BAD_ENTITY_NAME,
        f"'{entity}' is not an entity name: it has white space or an empty part",
        "write it as in orders or public.orders; a file's own name goes in `path`",
    )
