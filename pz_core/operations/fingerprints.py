"""Asks sources whether they have changed, without reading them."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pz_core.connectors.api import Read, ReadOptions
from pz_core.engine.connections import Connections
from pz_core.engine.execution.failures import describe_failure
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph, SinkNode, SourceNode, read_request
from pz_core.operations.cdc import capture_request, capturing

# Dagster gives a sensor's tick 60 seconds.
_DEADLINE_SECONDS = 40
_SECONDS_TO_STOP = 2


def fingerprint_sources(graph: Graph, sources: Iterable[SourceNode]) -> dict[str, str | Problem]:
    """Each source's fingerprint, or why there is none. No source can keep the others waiting."""
    connections = Connections(graph)
    stopping = threading.Event()
    answers: dict[str, str | Problem] = {}

    def ask(source: SourceNode) -> None:
        request = replace(read_request(graph.nodes, source), stopping=stopping)
        try:
            answers[source.name] = _fingerprint(graph, source, request, connections)
        except Exception as error:
            answers[source.name] = connections.scrubber.problem(describe_failure(source, error))

    sources = list(sources)
    threads = [threading.Thread(target=ask, args=[source], daemon=True) for source in sources]
    for thread in threads:
        thread.start()
    _wait_for(threads, _DEADLINE_SECONDS)
    found = {source.name: answers.get(source.name) or _no_answer(source) for source in sources}
    stopping.set()  # Or each tick would leave one more query running on the server.
    _wait_for(threads, _SECONDS_TO_STOP)
    return found


def _wait_for(threads: Iterable[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def _no_answer(source: SourceNode) -> Problem:
    message = f"no answer within {_DEADLINE_SECONDS} seconds"
    return source.location.problem(Code.BAD_SENSOR, message, "check its server")


def _fingerprint(
    graph: Graph, source: SourceNode, request: Read[ReadOptions], connections: Connections
) -> str | Problem:
    if sink := _overlapping_sink(graph, source, request, connections):
        message = f"it is not watched, since the project writes it as {sink.name}"
        hint = f"give the entity `deps` on {sink.name}, and it runs right after that"
        return source.location.problem(Code.BAD_SENSOR, message, hint)
    if source.is_captured:
        refresh = capture_request(graph, source)
        connector = capturing(connections, source.connection)
        return connector.pending_fingerprint(replace(refresh, read=request))
    fingerprint = connections[source.connection].fingerprint(request)
    if fingerprint is None:
        message = f"the {source.connector} connector cannot tell when it changes"
        return source.location.problem(Code.BAD_SENSOR, message, "use a schedule")
    return fingerprint


def _overlapping_sink(
    graph: Graph, source: SourceNode, request: Read[ReadOptions], connections: Connections
) -> SinkNode | None:
    """A sink that writes what the source reads, under whatever connection and entity name."""
    reader = connections[source.connection]
    for sink in graph.all(SinkNode):
        if sink.connector == source.connector:
            with suppress(ProjectError):  # Without its settings, it writes nothing from here.
                writer = connections[sink.connection]
                if reader.overlaps(request, writer, sink.entity, sink.options):
                    return sink
    return None
