"""JSON Schemas for a project's YAML, made from the models that read it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from pz_core.connectors.api import AnyConnector
from pz_core.connectors.registry import connector_named, known_connectors
from pz_core.errors import ProjectError
from pz_core.project.checks import KINDS, Check
from pz_core.project.connections import Entity
from pz_core.project.settings import Settings
from pz_core.project.sidecar import Sidecar, SidecarList

Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def editor_schemas() -> dict[str, str]:
    """The text of each, by file name."""
    schemas = {"project": _project(), "connections": _connections(), "sidecar": _sidecar()}
    dialect = {"$schema": GenerateJsonSchema.schema_dialect}
    return {
        f"{name}.json": json.dumps(dialect | each, indent=1) + "\n"
        for name, each in schemas.items()
    }


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        """A key with a default may be left blank. Defaults are not shown: few are JSON."""
        inner = self.generate_inner(schema["schema"])
        return {"anyOf": [*inner.get("anyOf", [inner]), {"type": "null"}]}


class _Models:
    def __init__(self, *models: type[BaseModel]) -> None:
        distinct = [(model, "validation") for model in dict.fromkeys(models)]
        self._references, top = models_json_schema(distinct, schema_generator=_Generator)  # type: ignore[arg-type]
        self.definitions: Schema = top["$defs"]

    def __getitem__(self, model: type[BaseModel]) -> Schema:
        found: Schema = self.definitions[self.reference(model)["$ref"].rpartition("/")[2]]
        return found

    def reference(self, model: type[BaseModel]) -> Schema:
        return self._references[model, "validation"]


def _project() -> Schema:
    return Settings.model_json_schema(schema_generator=_Generator)


def _sidecar() -> Schema:
    from pz_core.project.unit_tests import UnitTest  # Other commands do not pay for it.

    models = _Models(Sidecar, SidecarList, UnitTest, Check, *KINDS.values())
    one = models[Sidecar]
    one["properties"]["checks"] = _checks(models)
    tests = {"type": ["array", "null"], "items": models.reference(UnitTest)}
    one["properties"]["unit_tests"] = tests
    name = one["properties"]["pipeline"]
    entry: Schema = one | {"properties": one["properties"] | {"name": name}, "required": []}
    models[SidecarList]["properties"]["pipelines"] = {"type": ["array", "null"], "items": entry}
    return {
        "if": {"required": ["pipelines"]},
        "then": models[SidecarList],
        "else": one,
        "$defs": models.definitions,
    }


def _checks(models: _Models) -> Schema:
    kinds = {name: models.reference(model) for name, model in KINDS.items()}
    for name, model in KINDS.items():
        if columns := models[model]["properties"].get("columns"):
            kinds[name] = {"anyOf": [columns, kinds[name]]}
    kinds["expression"] = {"anyOf": [{"type": "string"}, kinds["expression"]]}
    check = models[Check] | {"properties": models[Check]["properties"] | kinds}
    return {"type": ["array", "null"], "items": check}


def _connections() -> Schema:
    connectors = dict(_loadable())
    parts = ("connection_options", "read_options", "write_options")
    models = _Models(
        Entity,
        Check,
        *KINDS.values(),
        *(getattr(each, part) for each in connectors.values() for part in parts),
    )
    models[Entity]["properties"]["checks"] = _checks(models)
    cases = []
    for name, connector in connectors.items():
        own = models[connector.connection_options]
        directions = {
            "read": {"anyOf": [models.reference(connector.read_options), {"type": "null"}]},
            "write": {"anyOf": [models.reference(connector.write_options), {"type": "null"}]},
        }
        entity = models[Entity] | {
            "type": ["object", "null"],
            "properties": models[Entity]["properties"] | directions,
        }
        keys = {
            key: {"anyOf": [value, _VARIABLE], "description": value.get("description", "")}
            for key, value in own["properties"].items()
        }
        keys |= {
            "connector": {},
            "entities": {"type": ["object", "null"], "additionalProperties": entity},
        }
        cases.append(
            {
                "if": {"properties": {"connector": {"const": name}}},
                "then": own | {"properties": keys},
            }
        )
    connection = {
        "type": "object",
        "required": ["connector"],
        "properties": {"connector": {"enum": list(connectors)}},
        "allOf": cases,
    }
    return {"type": "object", "additionalProperties": connection, "$defs": models.definitions}


def _loadable() -> Iterator[tuple[str, type[AnyConnector]]]:
    for name in known_connectors():
        with suppress(ProjectError):  # `pz connectors` says what is wrong with it.
            yield name, connector_named(name)
