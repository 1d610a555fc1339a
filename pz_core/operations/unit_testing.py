"""The way in to unit tests, which other commands do not pay for importing."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from pz_core.errors import Problem
from pz_core.graph import Graph
from pz_core.operations.unit_tests.outcomes import UnitTestFinished


def run_unit_tests(graph: Graph, selected: Collection[str] | None) -> Iterator[UnitTestFinished]:
    """Those of the selected pipelines, or all. Raises `ProjectError` at once for a bad one."""
    if not _has_unit_tests(graph):
        return iter(())
    from pz_core.operations.unit_tests.cases import load_cases
    from pz_core.operations.unit_tests.runner import run_cases

    return run_cases(graph, load_cases(graph, selected))


def check_unit_tests(
    graph: Graph, columns_by_node: Callable[[], Mapping[str, Sequence[str]]] | None = None
) -> list[Problem]:
    """Runs none. Returns warnings about the nodes with known columns, and raises the rest."""
    if not _has_unit_tests(graph):
        return []
    from pz_core.operations.unit_tests.cases import load_cases
    from pz_core.operations.unit_tests.names import unknown_columns

    columns = columns_by_node() if columns_by_node else {}
    return [warning for case in load_cases(graph) for warning in unknown_columns(case, columns)]


def _has_unit_tests(graph: Graph) -> bool:
    return any(file.sidecar.unit_tests for file in graph.project.pipelines.values())
