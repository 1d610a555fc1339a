"""For `pz validate`: the columns of an entity that the project writes and then reads back."""

from contextlib import suppress
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import AnyConnector, Stage
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.errors import ConnectorError
from pz_core.graph import Graph, SinkNode, SourceNode, read_request, staged, write_request


def columns_read_back(
    graph: Graph, source: SourceNode, connector: AnyConnector | None, stage: Stage
) -> dict[str, str]:
    """As they will be after the next write. The writer's pipeline is bound in `stage.db`."""
    sink = graph.get(SinkNode, source.written_by or "")
    request = write_request(sink, token="")
    written = with_kept_times(replace(stage, relation=staged(sink.pipeline)), request, existing=())
    coming = dict(sql.columns_of(stage.db, written.relation))
    if connector is None or sink.options.schema_policy == "follow":
        return coming
    with suppress(ConnectorError), stage.aside() as aside:  # It may have yet to be written.
        connector.read(replace(read_request(graph.nodes, source), columns_only=True), aside)
        present = dict(sql.columns_of(stage.db, aside.relation))
        survey = connector.survey(request, None, aside)
        if survey and survey.is_table:  # It keeps its columns and their types.
            known = set(map(str.lower, present))
            return present | {n: type_ for n, type_ in coming.items() if n.lower() not in known}
        if connector.kind(sink.options) != "parquet":  # Other files' types are inferred anew.
            return {name: present.get(name, type_) for name, type_ in coming.items()}
    return coming
