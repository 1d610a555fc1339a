"""Keeps a target from writing where `default` does."""

from collections.abc import Iterable
from contextlib import suppress

from pz_core.compiler.compile import compile_default_target
from pz_core.connectors.api import Connector
from pz_core.connectors.registry import build_connector
from pz_core.errors import Code, Problem, ProjectError, collecting
from pz_core.graph import Graph, SinkNode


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
    of_default = [
        addresses
        for default in _default_graphs(graph)
        for sink in default.all(SinkNode)
        if (addresses := _addresses(default, sink))
    ]
    taken = {addresses[0] for addresses in of_default}
    taken_in_part = {address for addresses in of_default for address in addresses}
    problems = []
    for sink in sinks:
        addresses = _addresses(graph, sink)
        if addresses and (addresses[0] in taken_in_part or not taken.isdisjoint(addresses)):
            problems.append(_shared(graph, sink))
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


def _addresses(graph: Graph, sink: SinkNode) -> list[str]:
    """Its own, and then those of the entities that it is a part of.

    It has none if its connection needs a variable that is not set even to be built.
    """
    with suppress(ProjectError):
        connector = build_connector(graph.project, sink.connection, keep_unset=True)
        if identity := connector.write_identity(sink.entity, sink.options):
            # Without the connector's name, since two kinds can write into one folder.
            return [identity.name, *identity.wider_names()]
        if type(connector).address is Connector.address:  # That is only the entity's name.
            return [f"{sink.connector} {sink.entity} {connector.options.model_dump()}"]
        return [f"{sink.connector} {connector.address(sink.entity, sink.options)}"]
    return []


def _shared(graph: Graph, sink: SinkNode) -> Problem:
    name = graph.project.target_name
    return sink.location.problem(
        Code.SINK_OF_DEFAULT,
        f"under the target {name}, {sink.name} would write where `default` does",
        f"give '{sink.connection}' another place under targets.{name}.connections in project.yml, "
        f"or write `shared: [{sink.connection}]` there if that is meant",
    )
