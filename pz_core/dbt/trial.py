"""Compiles the new project before it is written, and leaves out whatever pz refuses."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from pz_core.compiler.compile import compile_project
from pz_core.dbt.conversion import Conversion
from pz_core.dbt.converting.parts import Test, write_files
from pz_core.dbt.jinja.variables import STAND_IN
from pz_core.dbt.layout import LEFT_OUT, Layout
from pz_core.dbt.notes import NotCarried
from pz_core.errors import Problem, ProjectError
from pz_core.graph import Graph
from pz_core.project.targets import DEFAULT_TARGET
from pz_core.project.yaml_reader import LocatedList, LocatedMap, parse_yaml

_NOT_COMPILED = (f"{LEFT_OUT}/", "seeds/")


def layout_that_compiles(conversion: Conversion, check: Callable[[Graph], None]) -> Layout:
    """`check` raises a ProjectError for what else is wrong with a graph."""
    refused: dict[Test, NotCarried] = {}
    while True:
        layout = Layout(conversion, refused)
        problems = _problems(layout, check)
        if not problems:
            return layout
        # What has no owner may only follow from something that has one.
        blamed = [problem for problem in problems if _blame(problem, layout)]
        if not blamed:
            raise ProjectError(*problems)


def _problems(layout: Layout, check: Callable[[Graph], None]) -> tuple[Problem, ...]:
    variables = "".join(f"{name}={STAND_IN}{name}\n" for name in layout.required_variables)
    with tempfile.TemporaryDirectory() as folder:
        needed = {f: each for f, each in layout.files.items() if not f.startswith(_NOT_COMPILED)}
        write_files(needed | {".env": variables}, Path(folder))
        try:
            check(compile_project(folder, target=DEFAULT_TARGET))
        except ProjectError as error:
            return error.problems
    return ()


def _blame(problem: Problem, layout: Layout) -> bool:
    """Leave out the test or the part that the problem lies in. False if there is none."""
    file = problem.file or ""
    cause = NotCarried(f"pz refuses it: {problem.message}", problem.hint)
    if users := [test for tests in layout.tests.values() for test in tests if file in test.files]:
        layout.refused |= dict.fromkeys(users, cause)
        return True
    if file in layout.tests:
        lines = list(_checks_in(parse_yaml(str(layout.files[file]), file)))
        above = [line for line in lines if line <= (problem.line or 0)]
        if above:
            layout.refused[layout.tests[file][len(above) - 1]] = cause
            return True
    if file in layout.owners:
        layout.owners[file].failure = cause
    return file in layout.owners


def _checks_in(document: LocatedMap) -> Iterator[int]:
    """The line of each check and unit test, at any depth."""
    for key, value in document.items():
        if key in ("checks", "unit_tests") and isinstance(value, LocatedList):
            yield from (place.line for place in value.locations)
        elif isinstance(value, LocatedMap):
            yield from _checks_in(value)
