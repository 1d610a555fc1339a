"""Keeps a target from writing where `default` does."""

from collections.abc import Iterable
from contextlib import suppress

from pz_core.compiler.compile import compile_default_target
from pz_core.connectors.api import Connector
from pz_core.connectors.registry import build_connector
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph, SinkNode
from pz_core.project.loader import collecting


def refuse_shared_sinks(graph: Graph, names: Iterable[str]) -> None:
    """Raise for each sink among `names` that has the address of any sink of `default`."""
    project = graph.project
    if project.is_default:
        return
    sinks = [
        sink
        for sink in graph.all(SinkNode, graph.ordered(names))
        if sink.connection not in project.target.shared
    ]
    if not sinks:
        return
    taken = {address for each in _default_graphs(graph) for address in _addresses(each)}
    problems = [_shared(graph, sink) for sink in sinks if _address(graph, sink) in taken]
    if problems:
        raise ProjectError(*problems)


def _default_graphs(graph: Graph) -> list[Graph]:
    """A var can be part of an address, and `default` may be run with these vars or without."""
    graphs: list[Graph] = []
    problems: list[Problem] = []
    with collecting(problems):
        graphs.append(compile_default_target(graph, {}))
    if graph.var_overrides:
        with collecting(problems):
            graphs.append(compile_default_target(graph, graph.var_overrides))
    if not graphs:
        message = "the target `default` does not compile, so its sinks cannot be told from these"
        problem = Problem(code=Code.SINK_OF_DEFAULT, message=message, hint="mend what follows")
        raise ProjectError(problem, *dict.fromkeys(problems))
    return graphs


def _addresses(graph: Graph) -> set[str]:
    return {address for sink in graph.all(SinkNode) if (address := _address(graph, sink))}


def _address(graph: Graph, sink: SinkNode) -> str | None:
    """None if the connection needs a variable that is not set even to be built."""
    if sink.identity:
        return sink.identity
    with suppress(ProjectError):
        connector = build_connector(graph.project, sink.connection, keep_unset=True)
        address = f"{sink.connector} {connector.address(sink.entity, sink.options)}"
        if type(connector).address is Connector.address:  # That is only the entity's name.
            address += f" {connector.options.model_dump()}"
        return address
    return None


def _shared(graph: Graph, sink: SinkNode) -> Problem:
    name = graph.project.target_name
    return sink.location.problem(
        Code.SINK_OF_DEFAULT,
        f"under the target {name}, {sink.name} would write where `default` does",
        f"give '{sink.connection}' another place under targets.{name}.connections in project.yml, "
        f"or write `shared: [{sink.connection}]` there if that is meant",
    )
