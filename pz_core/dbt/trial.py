"""Compiles the new project before it is written, and leaves out whatever pz refuses."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from pz_core.compiler.compile import compile_project
from pz_core.dbt.conversion import Conversion
from pz_core.dbt.converting.parts import Test, write_files
from pz_core.dbt.jinja.variables import STAND_IN
from pz_core.dbt.layout import LEFT_OUT, Layout
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph
from pz_core.project.targets import DEFAULT_TARGET
from pz_core.project.yaml_reader import LocatedList, LocatedMap, parse_yaml

_NOT_COMPILED = (f"{LEFT_OUT}/", "seeds/")


def layout_that_compiles(
    conversion: Conversion, check: Callable[[Graph], object], notes: Notes
) -> Layout:
    """`check` raises a ProjectError for what else is wrong with a graph."""
    refused: dict[Test, NotCarried] = {}
    while True:
        layout = Layout(conversion, refused)
        try:
            warnings = _compile(layout, check)
        except ProjectError as error:
            # What has no owner may only follow from something that has one.
            blamed = [problem for problem in error.problems if _blame(problem, layout)]
            if not blamed:
                raise
        else:
            break
    for what, location, cause in layout.left_out:
        notes.left_out(what, location, cause)
    for warning in warnings:
        if warning.code == Code.INCREMENTAL_GAP:  # Such as a check that sees only new rows.
            for test in _tests_at(warning, layout):
                notes.differs(test.location, warning.message, warning.hint)
    return layout


def _compile(layout: Layout, check: Callable[[Graph], object]) -> tuple[Problem, ...]:
    variables = "".join(f"{name}={STAND_IN}{name}\n" for name in layout.required_variables)
    needed = {f: each for f, each in layout.files.items() if not f.startswith(_NOT_COMPILED)}
    with tempfile.TemporaryDirectory() as folder:
        write_files(needed | {".env": variables}, Path(folder))
        graph = compile_project(folder, target=DEFAULT_TARGET)
        check(graph)
    return graph.warnings


def _blame(problem: Problem, layout: Layout) -> bool:
    """Leave out the tests or the part that the problem lies in. False if there are none."""
    cause = NotCarried(f"pz refuses it: {problem.message}", problem.hint)
    if tests := _tests_at(problem, layout):
        layout.refused |= dict.fromkeys(tests, cause)
        return True
    if part := layout.owners.get(problem.file or ""):
        part.failure = cause
    return part is not None


def _tests_at(problem: Problem, layout: Layout) -> list[Test]:
    file = problem.file or ""
    if file not in layout.tests:
        return [test for tests in layout.tests.values() for test in tests if file in test.files]
    lines = _lines_of_tests(parse_yaml(str(layout.files[file]), file))
    placed = zip(layout.tests[file], lines, strict=True)
    return [test for test, line in placed if line <= (problem.line or 0)][-1:]


def _lines_of_tests(document: LocatedMap) -> Iterator[int]:
    for key, value in document.items():
        if key in ("checks", "unit_tests") and isinstance(value, LocatedList):
            yield from (place.line for place in value.locations)
        elif isinstance(value, LocatedMap):
            yield from _lines_of_tests(value)
