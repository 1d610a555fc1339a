"""Questions for connectors that need no run."""

from collections.abc import Iterator
from typing import NamedTuple

from pz_core.connectors.api import STRATEGIES
from pz_core.connectors.extras import missing_extra
from pz_core.connectors.registry import connector_named, known_connectors
from pz_core.engine.connections import Connections
from pz_core.errors import ProjectError
from pz_core.graph import Graph, SinkNode, SourceNode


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


def sink_address(graph: Graph, sink: SinkNode) -> str:
    """Where its rows are: a file, a glob of files, or a table's URL."""
    return Connections(graph)[sink.connection].address(sink.entity, sink.options)
