"""The way in to unit tests, which other commands do not pay for importing."""

from collections.abc import Collection, Iterator

from pz_core.graph import Graph
from pz_core.operations.unit_tests.outcomes import UnitTestFinished


def run_unit_tests(graph: Graph, selected: Collection[str] | None) -> Iterator[UnitTestFinished]:
    """Those of the selected pipelines, or all. Raises `ProjectError` at once for a bad one."""
    if not _has_unit_tests(graph):
        return iter(())
    from pz_core.operations.unit_tests.cases import load_cases
    from pz_core.operations.unit_tests.runner import run_cases

    return run_cases(graph, load_cases(graph, selected))


def check_unit_tests(graph: Graph) -> None:
    """Raises `ProjectError` for what can be found wrong with them before any is run."""
    if _has_unit_tests(graph):
        from pz_core.operations.unit_tests.cases import load_cases

        load_cases(graph)


def _has_unit_tests(graph: Graph) -> bool:
    return any(file.sidecar.unit_tests for file in graph.project.pipelines.values())
