"""A load of every row, by the quickest way that gives the same result."""

from dataclasses import replace

from pz_core.connectors.api import AnyConnector, Read, ReadOptions
from pz_core.engine.extract.load import Extent
from pz_core.engine.extract.reader import SourceReader
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SourceNode, read_request, reads_rowid, used_columns


class FullLoad(Frozen):
    reader: SourceReader
    needs_every_column: bool
    """Something besides the project's SQL looks at the source, such as a preview."""

    def request(self) -> Read[ReadOptions]:
        reader = self.reader
        return quickest_request(
            reader.graph, reader.source, reader.connector, every_column=self.needs_every_column
        )

    def narrow(self) -> Extent:
        return Extent()


def quickest_request(
    graph: Graph, source: SourceNode, connector: AnyConnector, *, every_column: bool
) -> Read[ReadOptions]:
    """The request for every row, with the connector's shortcut where that is safe."""
    request = read_request(graph.nodes, source)
    shortcut = connector.shortcut(request)
    # A view would see what the run itself writes.
    if shortcut == "in_place" and not source.written_by and not source.also_written_by:
        return replace(request, in_place=not reads_rowid(graph, source.name))
    checks_drift = graph.project.settings.on_source_drift != "ignore"
    if shortcut == "used_columns" and not (every_column or source.options.columns or checks_drift):
        return replace(request, used_columns=used_columns(graph, source))
    return request
