"""For `pz validate`: holds the names in a test's rows against the columns that it has bound."""

from collections.abc import Iterator, Mapping, Sequence

from pz_core.errors import Code, Problem, suggest
from pz_core.graph import SourceNode
from pz_core.operations.unit_tests.cases import Case
from pz_core.project.fixtures import Fixture


def unknown_columns(case: Case, columns: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    """`columns` has those of each node that is known."""
    overrides = case.test.overrides
    if overrides.vars or overrides.env_vars:  # They may give a pipeline other columns.
        sources = [name for name, node in case.chain.items() if isinstance(node, SourceNode)]
        columns = {name: columns[name] for name in sources if name in columns}
    fixtures = {given.name: given.fixture for given in case.inputs}
    if case.test.expect.has_rows:
        fixtures[case.pipeline] = case.expectations[-1].fixture
    for node, fixture in fixtures.items():
        if node in columns and isinstance(fixture, Fixture):
            for name in fixture.names:
                if name.lower() not in map(str.lower, columns[node]):
                    message = f"the test '{case.test.name}' names '{name}', which {node} lacks"
                    yield fixture.start.problem(
                        Code.BAD_FIXTURE, message, suggest(name, columns[node])
                    )
