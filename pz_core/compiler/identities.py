"""Finds the sources and sinks that are one entity under several names."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pz_core.connectors.api import AnyConnector, Connector, Identity
from pz_core.connectors.registry import build_connector, connector_named
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import EntityNode, Node, SinkNode, SourceNode, read_request
from pz_core.project.loader import Project


def with_identities(
    nodes: dict[str, Node],
    project: Project,
    problems: list[Problem],
    warnings: list[Problem],
) -> dict[str, Node]:
    """`nodes` with each sink's identity, and each source's writers under other names."""
    identities = _identities(nodes, project)
    known = [nodes[name] for name in identities]
    sinks = [node for node in known if isinstance(node, SinkNode)]
    sources = [node for node in known if isinstance(node, SourceNode)]
    result = dict(nodes)
    for sink in sinks:
        result[sink.name] = replace(sink, identity=f"{sink.connector} {identities[sink.name].name}")
    for source in sources:
        writers = tuple(
            sink.name
            for sink in sinks
            if sink.connector == source.connector
            and identities[sink.name].is_read_by(identities[source.name])
            and sink.name != source.written_by
        )
        if writers:
            result[source.name] = replace(source, also_written_by=writers)
    _check_shared_sinks(sinks, identities, problems, warnings)
    return result


def _identities(nodes: dict[str, Node], project: Project) -> dict[str, Identity]:
    entities = [node for node in nodes.values() if isinstance(node, EntityNode)]
    connectors: dict[str, AnyConnector] = {}
    for name, kind in {node.connection: node.connector for node in entities}.items():
        if connector_named(kind).write_identity is not Connector.write_identity:
            # A run cannot use a connection that does not build, and reports why.
            with suppress(ProjectError):
                connectors[name] = build_connector(project, name, keep_unset=True)
    identities = {}
    for node in entities:
        connector = connectors.get(node.connection)
        if connector and (identity := _identity(connector, node, nodes)):
            identities[node.name] = identity
    return identities


def _identity(connector: AnyConnector, node: EntityNode, nodes: dict[str, Node]) -> Identity | None:
    if isinstance(node, SinkNode):
        return connector.write_identity(node.entity, node.options)
    assert isinstance(node, SourceNode)
    return connector.read_identity(read_request(nodes, node))


def _check_shared_sinks(
    sinks: Iterable[SinkNode],
    identities: dict[str, Identity],
    problems: list[Problem],
    warnings: list[Problem],
) -> None:
    """Refuse two sinks of one entity that clash. Only warn if the server's settings decide."""
    earlier: dict[tuple[str, str], list[SinkNode]] = {}
    for sink in sorted(sinks, key=lambda sink: sink.location):
        identity = identities[sink.name]
        same_name = earlier.setdefault((sink.connector, identity.name), [])
        for other in same_name:
            if identity.cut_off != identities[other.name].cut_off:
                what = "one table, since the database cuts long names"
                hint = "shorten the names"
            elif sink.acts_on_other_rows or other.acts_on_other_rows:
                what = "one entity, so one would remove the other's rows"
                hint = "give each sink its own entity, or UNION ALL the rows in one pipeline"
            else:
                continue  # Both add to it, and neither loses rows.
            both = f"{sink.name} and {other.name} ({other.location})"
            if identity.is_surely(identities[other.name]):
                problems.append(sink.location.problem(Code.SHARED_SINK, f"{both} are {what}", hint))
            else:
                message = f"{both} may be {what}"
                warnings.append(sink.location.problem(Code.SHARED_SINK, message, hint))
        same_name.append(sink)
