"""Asks sources whether they have changed, without reading them."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pz_core.engine.connections import Connections
from pz_core.engine.failures import describe_failure
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph, SinkNode, SourceNode, read_request
from pz_core.secrets import Scrubber

# Dagster gives a sensor's tick 60 seconds.
_DEADLINE_SECONDS = 40
_SECONDS_TO_STOP = 2


def fingerprints(graph: Graph, sources: Iterable[SourceNode]) -> dict[str, str | Problem]:
    """Each source's fingerprint, or why there is none. No source can keep the others waiting."""
    answers: dict[str, str | Problem] = {}
    stopping = threading.Event()

    def ask(source: SourceNode) -> None:
        answers[source.name] = _fingerprint(graph, source, stopping)

    sources = list(sources)
    threads = [threading.Thread(target=ask, args=[source], daemon=True) for source in sources]
    for thread in threads:
        thread.start()
    _wait_for(threads, _DEADLINE_SECONDS)
    message = f"no answer within {_DEADLINE_SECONDS} seconds"
    found = {
        source.name: answers.get(source.name)
        or source.location.problem(Code.BAD_SENSOR, message, "check its server")
        for source in sources
    }
    stopping.set()  # Or each tick would leave one more query running on the server.
    _wait_for(threads, _SECONDS_TO_STOP)
    return found


def _wait_for(threads: Iterable[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def _fingerprint(graph: Graph, source: SourceNode, stopping: threading.Event) -> str | Problem:
    scrubber = Scrubber(graph.secrets)
    try:
        connections = Connections(graph, [source.connection])
        scrubber = connections.scrubber
        if sink := overlapping_sink(graph, source):
            message = f"it is not watched, since the project writes it as {sink.name}"
            hint = f"give the entity `deps` on {sink.name}, and it runs right after that"
            return source.location.problem(Code.BAD_SENSOR, message, hint)
        request = replace(read_request(graph.nodes, source), stopping=stopping)
        fingerprint = connections[source.connection].fingerprint(request)
    except Exception as error:
        return scrubber.problem(describe_failure(source, error))
    if fingerprint is None:
        message = f"the {source.connector} connector cannot tell when it changes"
        return source.location.problem(Code.BAD_SENSOR, message, "use a schedule")
    return fingerprint


def overlapping_sink(graph: Graph, source: SourceNode) -> SinkNode | None:
    """A sink that writes what the source reads, under whatever connection and entity name."""
    reader = Connections(graph, [source.connection])[source.connection]
    request = read_request(graph.nodes, source)
    sinks = [sink for sink in graph.all(SinkNode) if sink.connector == source.connector]
    for name in dict.fromkeys(sink.connection for sink in sinks):
        with suppress(ProjectError):  # Without its settings, it writes nothing from here.
            writer = Connections(graph, [name])[name]
            for sink in (sink for sink in sinks if sink.connection == name):
                if reader.overlaps(request, writer, sink.entity, sink.options):
                    return sink
    return None
