"""`pz validate`: bind all of a project's SQL against its sources' columns, with no rows."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.registry import connector_class
from pz_core.engine.connections import Connections
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.samples import all_redacted
from pz_core.errors import Code, Problem, ProjectError, collecting
from pz_core.graph import Graph, SinkNode, SourceNode, staged
from pz_core.operations.known_shapes import KnownShapes
from pz_core.operations.targets import refuse_shared_sinks
from pz_core.operations.unit_testing import check_unit_tests
from pz_core.operations.validator import Validator


class Validation(NamedTuple):
    warnings: list[Problem]
    notices: list[str]
    unbound: list[str]
    """The nodes that could not be checked, since the columns that they read are not known."""


def validate_project(graph: Graph, *, connect: bool = False, strict: bool = False) -> Validation:
    """Raises one `ProjectError` with every problem.

    With `strict` it asks a remote store or state too, since the caller fails for an unbound node.
    """
    refuse_shared_sinks(graph, graph.nodes)
    connections = Connections(graph)
    known_shapes = KnownShapes(graph, may_connect=connect or strict)
    usable, unset = _usable_connections(graph, connections, known_shapes, connect=connect)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(StagingDatabase(graph.project)) as staging,
    ):
        staging.open(Path(folder), in_memory=True)
        # One stage for all, since a pipeline binds against the variables that its source has set.
        with staging.stage(staged("__pz_check")) as stage:
            validator = Validator(graph, connections, usable, known_shapes, stage, connect)
            if connect:
                for name in sorted(usable):
                    validator.check_connection(name)
            for node in graph.nodes.values():
                validator.bind(node)
            validator.check_redactions()
            with collecting(validator.problems):
                validator.warnings += check_unit_tests(graph, validator.column_names)
    redaction = Redaction(all_redacted(graph))

    def masked(problems: list[Problem]) -> list[Problem]:
        return [connections.scrubber.problem(redaction.of_problem(each)) for each in problems]

    if validator.problems:
        raise ProjectError(*dict.fromkeys(masked(validator.problems)))
    unbound = [name for name in graph.nodes if name not in validator.bound]
    return Validation(masked(unset + validator.warnings), validator.notices, unbound)


def _usable_connections(
    graph: Graph, connections: Connections, known_shapes: KnownShapes, *, connect: bool
) -> tuple[set[str], list[Problem]]:
    """Those that may be asked, and a warning for each unset variable that can be done without."""
    wanted = _all_connections(graph) if connect else _local_source_connections(graph)
    indispensable = _beside_sources(graph) if connect else set()
    usable: set[str] = set()
    problems: list[Problem] = []
    warnings: list[Problem] = []
    for name in sorted(wanted):
        try:
            connections.require([name])
            usable.add(name)
        except ProjectError as error:
            lacks_only_variables = all(each.code == Code.ENVIRONMENT for each in error.problems)
            sources = [source for source in graph.all(SourceNode) if source.connection == name]
            is_known = all(each.options.columns or known_shapes.of(each) for each in sources)
            if name in indispensable or not lacks_only_variables or (connect and not is_known):
                problems += error.problems
            else:
                warnings += error.problems
    if problems:
        raise ProjectError(*problems)
    return usable, warnings


def _all_connections(graph: Graph) -> set[str]:
    return {source.connection for source in graph.all(SourceNode)} | _beside_sources(graph)


def _beside_sources(graph: Graph) -> set[str]:
    """The connections of the sinks, the state and the store."""
    names = {sink.connection for sink in graph.all(SinkNode)}
    settings = graph.project.settings
    if settings.state.connection:
        names.add(settings.state.connection)
    if settings.store and settings.store.connection:
        names.add(settings.store.connection)
    return names


def _local_source_connections(graph: Graph) -> set[str]:
    connections = (graph.project.connection(source.connection) for source in graph.all(SourceNode))
    return {each.name for each in connections if not connector_class(each).abilities.remote}
