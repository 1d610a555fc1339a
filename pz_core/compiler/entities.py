"""Binds `source()` and `sink()` calls to connections, and makes their nodes."""

from collections.abc import Iterable
from typing import Literal, TypeVar

from pz_core.compiler.mirrors import require_mirroring
from pz_core.compiler.templates.calls import EntityCall
from pz_core.connectors.api import AnyConnector, Descriptions, ReadOptions, WriteOptions
from pz_core.connectors.registry import connection_problems, connector_class
from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.graph import PipelineNode, SinkNode, SourceNode, sink_name, source_name
from pz_core.project.connections import Connection, Entity
from pz_core.project.environment import referenced_names
from pz_core.project.loader import Project
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap

Options = TypeVar("Options", ReadOptions, WriteOptions)

_UNDECLARED = Entity.model_construct()


class Entities:
    def __init__(self, project: Project, problems: list[Problem]) -> None:
        self._project = project
        self._problems = problems
        self._classes: dict[str, type[AnyConnector]] = {}
        for connection in (project.connections or {}).values():
            if connection is not None:
                with collecting(problems):
                    self._classes[connection.name] = connector_class(connection)
                    problems.extend(connection_problems(connection))

    def sources(self, calls: list[EntityCall]) -> list[SourceNode]:
        """One node for all the calls of each entity."""
        by_relation: dict[str, list[EntityCall]] = {}
        for call in calls:
            name = source_name(call.connection, call.entity)
            by_relation.setdefault(name.lower(), []).append(call)
        sources = []
        for same_relation in by_relation.values():
            with collecting(self._problems):
                sources.append(self._source(same_relation))
        return sources

    def sinks(self, calls: Iterable[tuple[PipelineNode, list[EntityCall]]]) -> list[SinkNode]:
        """One node for each call. An entity may have only one."""
        sinks = []
        writers: dict[str, tuple[PipelineNode, EntityCall]] = {}
        for pipeline, pipeline_calls in calls:
            for call in pipeline_calls:
                name = sink_name(call.connection, call.entity)
                writer, first = writers.setdefault(name, (pipeline, call))
                if first is call:
                    with collecting(self._problems):
                        sinks.append(self._sink(pipeline, call))
                else:
                    code = Code.MISPLACED_SINK if writer is pipeline else Code.SHARED_SINK
                    message = f"{name} is already written at {first.location}"
                    hint = "give each sink its own entity, or UNION ALL the rows in one pipeline"
                    self._problems.append(call.location.problem(code, message, hint))
        return sinks

    def _source(self, calls: list[EntityCall]) -> SourceNode:
        first = calls[0]
        name = source_name(first.connection, first.entity)
        for call in calls:
            if (call.connection, call.entity) != (first.connection, first.entity):
                message = (
                    f"'{call.entity}' and '{first.entity}' ({first.location}) "
                    f"would both be staged as {name}"
                )
                hint = "rename one entity, or read it through a second connection"
                raise ProjectError(call.location.problem(Code.NAME_CLASH, message, hint))
        connection, connector = self._connection(first)
        if not connector.abilities.read:
            message = f"the {connection.connector} connector cannot read"
            hint = "use this connection only in sink()"
            raise ProjectError(first.location.problem(Code.UNSUPPORTED_STRATEGY, message, hint))
        entity = connection.entities.get(first.entity, _UNDECLARED)
        given = _one_set_of_options(entity, "read", calls)
        options = _validated(connector.read_options, given, first.entity)
        require_mirroring(connector, connection.connector, options, given.at("sync"))
        return SourceNode(
            name=name,
            location=given.location,
            description=entity.description,
            connection=connection.name,
            connector=connection.connector,
            entity=first.entity,
            options=options,
            deps=entity.deps,
        )

    def _sink(self, pipeline: PipelineNode, call: EntityCall) -> SinkNode:
        connection, connector = self._connection(call)
        entity = connection.entities.get(call.entity, _UNDECLARED)
        given = _one_set_of_options(entity, "write", [call])
        options = _validated(connector.write_options, given, call.entity)
        if options.strategy not in connector.abilities.strategies:
            others = " or ".join(f"'{name}'" for name in sorted(connector.abilities.strategies))
            raise ProjectError(
                given.at("strategy").problem(
                    Code.UNSUPPORTED_STRATEGY,
                    f"the {connection.connector} connector cannot {options.strategy}",
                    f"write strategy: {others}" if others else "use it only in source()",
                )
            )
        if options.on_delete not in (None, "ignore") and not connector.abilities.deletes:
            message = f"the {connection.connector} connector cannot apply deletes"
            hint = "write on_delete: 'ignore'"
            raise ProjectError(given.at("on_delete").problem(Code.CANNOT_DELETE, message, hint))
        return SinkNode(
            name=sink_name(call.connection, call.entity),
            location=call.location,
            description=entity.description,
            tags=pipeline.tags,
            owners=pipeline.owners,
            group=pipeline.group,
            is_eager=pipeline.is_eager,
            freshness=pipeline.freshness,
            upstream=(pipeline.name,),
            pipeline=pipeline.name,
            connection=connection.name,
            connector=connection.connector,
            entity=call.entity,
            options=options,
            descriptions=Descriptions(
                table=entity.description or pipeline.description,
                columns={n.name.lower(): n.description for n in pipeline.columns if n.description},
            ),
        )

    def _connection(self, call: EntityCall) -> tuple[Connection, type[AnyConnector]]:
        name = call.connection
        known = self._project.connections
        if known is not None and name not in known:
            hint = suggest(
                name, known, f"add it to connections.yml:\n{name}:\n  connector: localfiles"
            )
            message = f"there is no connection '{name}'"
            raise ProjectError(call.location.problem(Code.UNKNOWN_CONNECTION, message, hint))
        if name not in self._classes:
            raise ProjectError  # The connection's own problem is already reported.
        return self._project.connection(name), self._classes[name]


def _one_set_of_options(
    entity: Entity, direction: Literal["read", "write"], calls: list[EntityCall]
) -> LocatedMap:
    """The options from connections.yml or from the calls, which may not give them twice."""
    declared = entity.read if direction == "read" else entity.write
    giving = [call for call in calls if call.options]
    if declared and giving:
        raise _given_twice(
            giving[0].location,
            f"has {direction} options both here and at {entity.at(direction)}",
            calls[0],
            "keep them in one place: this call, or connections.yml",
        )
    for call in giving:
        if call.options != giving[0].options:
            raise _given_twice(
                call.location,
                f"is read with other options at {giving[0].location}",
                call,
                "give the options in one call only, or under `read:` in connections.yml",
            )
    if declared:
        assert isinstance(declared, LocatedMap)
        return declared
    return giving[0].options if giving else calls[0].options


def _given_twice(location: Location, what: str, call: EntityCall, hint: str) -> ProjectError:
    message = f"{call.connection}.{call.entity} {what}"
    return ProjectError(location.problem(Code.OPTIONS_TWICE, message, hint))


def _validated(model: type[Options], given: LocatedMap, entity: str) -> Options:
    name = next(referenced_names(given.get("path")), None)
    if name is not None:
        raise ProjectError(
            given.at("path").problem(
                Code.ENVIRONMENT,
                f"${{{name}}} is not replaced in an entity's options",
                f"use it in the connection's own keys, or pass env('{name}') in the call",
            )
        )
    return validate(model, given, Code.BAD_OPTION, context={"entity": entity})
