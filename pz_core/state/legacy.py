"""Takes over the watermarks that PipelineZ left in a project."""

import json

from pydantic import ValidationError

from pz_core.connectors.api import canonical_type, parse_cursor_value
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.state.backend import damaged
from pz_core.state.records import Position, Positions
from pz_core.state.state import State

_FILE = ".pz/state/watermarks.json"
_MARK = "import of watermarks.json"


def legacy_positions(graph: Graph, state: State) -> Positions | None:
    """For the sinks that exist now. None if there is nothing to import, or that was done."""
    file = graph.project.root / _FILE
    if not graph.project.is_default or not file.exists() or state.has_mark(_MARK):
        return None
    try:
        document = json.loads(file.read_bytes())
        if document["version"] != 1:
            raise damaged(_FILE, f"its version is {document['version']}, and not 1")
        found = {name: _position(entry) for name, entry in document["watermarks"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, ValidationError):
        raise damaged(_FILE, "it is not a valid file of watermarks") from None
    return {
        (sink.name, source.full_name): found[source.full_name]
        for sink in graph.all(SinkNode)
        for source in graph.all(SourceNode, sink.follows)
        if source.full_name in found
    }


def import_legacy(graph: Graph, state: State) -> None:
    if (positions := legacy_positions(graph, state)) is not None:
        state.adopt_once(_MARK, positions)


def _position(entry: dict[str, str]) -> Position:
    parse_cursor_value(str(entry["value"]))
    type_ = canonical_type(entry["type"])
    return Position(cursor=entry["cursor"], type=type_, value=str(entry["value"]))
