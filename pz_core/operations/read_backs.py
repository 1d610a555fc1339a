"""For `pz validate`: the columns of an entity that the project writes and then reads back."""

from collections.abc import Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import MERGE, Stage
from pz_core.connectors.registry import connector_class
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.graph import Graph, SinkNode, staged, write_request


def columns_after_write(
    graph: Graph, sink: SinkNode, present: Sequence[sql.Column], stage: Stage
) -> dict[str, str]:
    """`present` are those that it has now, if known. The sink's pipeline is bound in `stage.db`."""
    rows = replace(stage, relation=staged(sink.pipeline))
    written = with_kept_times(rows, write_request(sink, token=""), existing=())
    coming, types = dict(sql.columns_of(stage.db, written.relation)), dict(present)
    connector = connector_class(graph.project.connection(sink.connection))
    if sink.options.schema_policy == "follow" or connector.kind(sink.options) == "parquet":
        return coming
    if MERGE.name in connector.abilities.strategies:  # A table keeps its columns and their types.
        known = set(map(str.lower, types))
        return types | {name: type_ for name, type_ in coming.items() if name.lower() not in known}
    return {name: types.get(name, type_) for name, type_ in coming.items()}  # Inferred from text.
