"""Finds the mistakes in schedules and sensors."""

from collections.abc import Iterator

from pz_core.compiler.store_rules import never_refreshed
from pz_core.errors import Code, Problem, collecting
from pz_core.graph import (
    Graph,
    SinkNode,
    SourceNode,
    downstream_of,
    partitioning_of,
    scheduled_nodes,
    watched_sources,
)
from pz_core.project.triggers import Sensor, Trigger


def check_triggers(graph: Graph, problems: list[Problem], warnings: list[Problem]) -> None:
    settings = graph.project.settings
    names: set[str] = set()
    selections: list[tuple[Trigger, set[str]]] = []
    for trigger in (*settings.schedules, *settings.sensors):
        if trigger.name in names:
            message = f"another schedule or sensor is named '{trigger.name}'"
            problems.append(trigger.at("name").problem(Code.NAME_CLASH, message, "rename one"))
        names.add(trigger.name)
        with collecting(problems):
            if isinstance(trigger, Sensor):
                nodes = downstream_of(graph, (s.name for s in watched_sources(graph, trigger)))
            else:
                nodes = scheduled_nodes(graph, trigger)
                partitioning_of(graph, trigger, nodes)  # Refuses more than one.
            warnings += _repeated_appends(graph, trigger, nodes)
            selections.append((trigger, nodes))
    if settings.store:
        warnings += never_refreshed(graph, selections)


def _repeated_appends(graph: Graph, trigger: Trigger, nodes: set[str]) -> Iterator[Problem]:
    for sink in graph.all(SinkNode, graph.ordered(nodes)):
        if not sink.strategy.duplicates_on_repeat or sink.options.duplicates:
            continue
        if any(graph.all(SourceNode, graph.ancestors([sink.name]))):
            yield sink.location.problem(
                Code.REPEATED_APPEND,
                f"each run of '{trigger.name}' appends a full read to {sink.name} again",
                "write strategy: 'replace', read incrementally, or add duplicates: 'accept'",
            )
