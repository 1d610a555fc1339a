"""Questions for connectors that need no run."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from pz_core.connectors.api import STRATEGIES, AnyConnector, secrets_in
from pz_core.connectors.extras import missing_extra
from pz_core.connectors.registry import (
    build_connector,
    connector_named,
    known_connectors,
)
from pz_core.engine.connections import Connections
from pz_core.errors import ProjectError, bad_argument
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.secrets import Scrubber


class ConnectorLine(NamedTuple):
    name: str
    reads: str
    writes: str
    remark: str


def describe_connectors() -> Iterator[ConnectorLine]:
    """Each that is installed, and what it can do."""
    for name in known_connectors():
        try:
            abilities = connector_named(name).abilities
        except ProjectError as error:
            yield ConnectorLine(name, "", "", error.problems[0].message)
            continue
        if abilities.bounded_reads:
            reads = "within bounds"
        else:
            reads = "in full" if abilities.read else "no"
        writes = ", ".join(each for each in STRATEGIES if each in abilities.strategies) or "no"
        hint = missing_extra(name)
        yield ConnectorLine(name, reads, writes, f"not installed: {hint}" if hint else "")


def entity_kind(node: SourceNode | SinkNode) -> str:
    """The name of an icon for it, such as "parquet" or "postgres"."""
    return connector_named(node.connector).kind(node.options) or node.connector


def entity_address(graph: Graph, node: SourceNode | SinkNode) -> str:
    """Where its rows are: a file, a glob of files, or a table's URL."""
    if isinstance(node, SourceNode) and node.is_python_asset:
        message = f"{node.full_name} is in the store, and has no address"
        raise bad_argument(message, f"take {node.entity} as an input of your asset")
    return _address(graph, node, Connections(graph)[node.connection])


def entity_addresses(graph: Graph) -> dict[str, str]:
    """By node, to be shown. A variable that is not set here stands as it is written."""
    connector_of = cache(partial(build_connector, graph.project, keep_unset=True))
    addresses, secrets = {}, set(graph.secrets)
    for node in graph.nodes.values():
        if isinstance(node, SourceNode | SinkNode):
            with suppress(Exception):  # Another package's connector must not stop a load for this.
                connector = connector_of(node.connection)
                secrets.update(secrets_in(connector.options))
                addresses[node.name] = _address(graph, node, connector)
    scrubber = Scrubber(secrets)
    return {name: scrubber.text(address) for name, address in addresses.items()}


def _address(graph: Graph, node: SourceNode | SinkNode, connector: AnyConnector) -> str:
    # A read with no `path` of its own follows the project's write.
    if isinstance(node, SourceNode) and node.written_by and not getattr(node.options, "path", None):
        node = graph.get(SinkNode, node.written_by)
    return connector.address(node.entity, node.options)
