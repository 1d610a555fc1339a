"""The nodes that a schedule runs, and those that a sensor watches."""

from collections.abc import Iterable
from dataclasses import replace

from pz_core.errors import Code, ProjectError
from pz_core.graph.graph import Graph, reachable
from pz_core.graph.nodes import SourceNode
from pz_core.graph.selection import select_nodes
from pz_core.project.partitions import Partitioning
from pz_core.project.triggers import Sensor, Trigger


def scheduled_nodes(graph: Graph, trigger: Trigger) -> set[str]:
    try:
        return select_nodes(graph, trigger.select)
    except ProjectError as error:
        file, line = trigger.at("select")
        raise ProjectError(*(replace(p, file=file, line=line) for p in error.problems)) from None


def watched_sources(graph: Graph, sensor: Sensor) -> list[SourceNode]:
    """The sources that the sensor selects, or else those upstream of what it selects."""
    selected = scheduled_nodes(graph, sensor)
    sources = list(graph.all(SourceNode, graph.ordered(selected)))
    sources = sources or list(graph.all(SourceNode, graph.ordered(graph.ancestors(selected))))
    terms = {term.strip("+") for term in (sensor.select or "").replace(",", " ").split()}
    for source in sources:
        if source.written_by and terms & {source.name, f"source:{source.written_by}"}:
            message = f"the project writes {source.written_by}, so this sensor would set itself off"
            hint = "watch the sources that it is made from"
            raise ProjectError(sensor.at("select").problem(Code.BAD_SENSOR, message, hint))
        if source.is_python_asset and terms & {source.name, f"source:{source.full_name}"}:
            message = f"{source.full_name} is an asset of your own, which no sensor watches"
            hint = "give its readers `automation: eager`, or watch the sources that it is made from"
            raise ProjectError(sensor.at("select").problem(Code.BAD_SENSOR, message, hint))
    watched = [source for source in sources if not (source.written_by or source.is_python_asset)]
    # Only Dagster knows which sources lie above a Python asset.
    if not watched and not any(source.is_python_asset for source in sources):
        hint = "select a source that the project does not write, as in source:raw.orders"
        message = f"the sensor '{sensor.name}' has no source to watch"
        raise ProjectError(sensor.at("select").problem(Code.BAD_SENSOR, message, hint))
    return watched


def downstream_of(graph: Graph, sources: Iterable[str], *, with_aliases: bool = False) -> set[str]:
    """All that a change reaches, also through entities that the project writes and reads back.

    A sensor does without those that are read under another name, since it can watch them.
    """
    readers: dict[str, list[str]] = {}
    for source in graph.all(SourceNode):
        aliases = source.after_aliases if with_aliases else ()
        for sink in source.after + aliases:
            readers.setdefault(sink, []).append(source.name)
    return reachable(sources, lambda name: graph.children[name] + readers.get(name, []))


def partitioning_of(graph: Graph, trigger: Trigger, nodes: Iterable[str]) -> Partitioning | None:
    found = {str(each): each for name in nodes if (each := graph.nodes[name].partitioning)}
    if len(found) > 1:
        message = f"'{trigger.name}' runs partitions {' and '.join(sorted(found))}"
        hint = "a Dagster run has one partitioning, so give each a schedule with a `select`"
        raise ProjectError(trigger.at("select").problem(Code.BAD_PARTITIONS, message, hint))
    return next(iter(found.values()), None)
