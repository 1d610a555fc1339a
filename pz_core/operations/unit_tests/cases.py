"""Reads each unit test with its fixtures and its SQL, and finds what is wrong before any runs."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime

from pz_core.compiler.chains import Chains
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.engine.events import timestamp
from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.frozen import Frozen
from pz_core.graph import Graph, Node, PipelineNode, SourceNode, source_name
from pz_core.operations.unit_tests.ctes import query_of_cte
from pz_core.operations.unit_tests.overrides import positions_of, refuse_unknown_names, window_of
from pz_core.parsing.query import Query
from pz_core.project.fixtures import Fixture, SqlFixture, read_fixture
from pz_core.project.partitions import Window
from pz_core.project.pipeline_files import PipelineFile
from pz_core.project.references import Reference
from pz_core.project.unit_tests import Expected, Given, Overrides, UnitTest, bad_test
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedList, LocatedMap
from pz_core.secrets import Scrubber
from pz_core.state.records import Position


class Input(Frozen, kw_only=True):
    name: str
    """That of the node, or of the ephemeral pipeline."""
    written: Given
    fixture: Fixture | SqlFixture


class Expectation(Frozen, kw_only=True):
    label: str
    """As in "orders" or "the CTE paid"."""
    query: Query
    written: Expected
    fixture: Fixture | SqlFixture


class Case(Frozen, kw_only=True):
    test: UnitTest
    pipeline: str
    chain: Mapping[str, Node]
    """The sources that are given and the pipelines that are built, parents first."""
    inputs: tuple[Input, ...]
    expectations: tuple[Expectation, ...]
    positions: Mapping[str, Position]
    window: Window | None
    secrets: frozenset[str]


def load_cases(graph: Graph, selected: Collection[str] | None = None) -> list[Case]:
    """Those of the selected pipelines, or all. Raises one `ProjectError` with every problem."""
    loader, problems = _Loader(graph), list[Problem]()
    cases: list[Case] = []
    for file in _tested_files(graph, selected):
        names: dict[str, UnitTest] = {}
        for entry, location in _entries(file):
            with collecting(problems):
                test = _parse(entry, location, file.name)
                first = names.setdefault(test.name, test)
                if first is not test:
                    message = f"the test on line {first.at().line} is named '{test.name}' too"
                    raise bad_test(test.at("name"), message, "rename one")
                cases.append(loader.case(test, file.name))
    if problems:
        raise ProjectError(*dict.fromkeys(map(Scrubber(loader.secrets).problem, problems)))
    return cases


def _tested_files(graph: Graph, selected: Collection[str] | None) -> list[PipelineFile]:
    """An ephemeral has no node, so it is tested with any pipeline that it is part of."""
    files = graph.project.pipelines
    pipelines = graph.all(PipelineNode, None if selected is None else graph.ordered(selected))
    names = [name for pipeline in pipelines for name in (*pipeline.ephemerals, pipeline.name)]
    if selected is None:
        names += files
    return [files[name] for name in dict.fromkeys(names) if files[name].sidecar.unit_tests]


def _entries(file: PipelineFile) -> Iterator[tuple[object, Location]]:
    entries: object = file.sidecar.unit_tests
    assert isinstance(entries, LocatedList)
    return zip(entries, entries.locations, strict=True)


def _parse(entry: object, location: Location, pipeline: str) -> UnitTest:
    if not isinstance(entry, LocatedMap):
        raise bad_test(
            location, "a unit test must be a map", "give it `name`, `given` and `expect`"
        )
    test = validate(UnitTest, entry, Code.BAD_UNIT_TEST)
    if test.model not in (None, pipeline):
        message = f"this test is for {test.model}, and stands in the sidecar of {pipeline}"
        raise bad_test(test.at("model"), message, f"move it to that of {test.model}")
    return test


class _Loader:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._chains: dict[str, Chains] = {}
        self._now = datetime.now(UTC)
        self.secrets = set(graph.secrets)

    def case(self, test: UnitTest, pipeline: str) -> Case:
        root = self._graph.project.root
        given = self._by_name(test, pipeline)
        chains = self._chains_for(test.overrides)
        try:
            chain = chains.leading_to(pipeline, given)
        finally:
            self.secrets |= chains.secrets
        refuse_unknown_names(test.overrides, self._graph)
        _require_exactly_its_inputs(test, pipeline, chain, given)
        node = chain[pipeline]
        assert isinstance(node, PipelineNode)
        expected = []
        for name, rows in test.expect.ctes.items():
            expected.append((f"the CTE {name}", query_of_cte(node.query, name, rows.at()), rows))
        if test.expect.has_rows:
            expected.append((pipeline, node.query, test.expect))
        return Case(
            test=test,
            pipeline=pipeline,
            chain=chain,
            inputs=tuple(
                Input(name=name, written=rows, fixture=read_fixture(rows, root))
                for name, rows in given.items()
            ),
            expectations=tuple(
                Expectation(
                    label=label, query=query, written=rows, fixture=read_fixture(rows, root)
                )
                for label, query, rows in expected
            ),
            positions=positions_of(test.overrides, chain),
            window=window_of(test, pipeline, chain),
            secrets=self._graph.secrets | chains.secrets,
        )

    def _chains_for(self, overrides: Overrides) -> Chains:
        run_values = NO_RUN
        if self._graph.uses_run_values:
            run_values = NO_RUN | {"run_started_at": timestamp(overrides.now or self._now)}
        values = (overrides.vars, overrides.env_vars, run_values)
        key = repr(values)
        if key not in self._chains:
            self._chains[key] = Chains(self._graph, *values)
        return self._chains[key]

    def _by_name(self, test: UnitTest, pipeline: str) -> dict[str, Given]:
        by_name: dict[str, Given] = {}
        pipelines = self._graph.project.pipelines
        for given in test.given:
            connection, name = given.input
            if connection is not None:
                name = source_name(connection, name)
            elif name not in pipelines:
                hint = suggest(name, pipelines, "name a pipeline that this one reads")
                message = f"there is no pipeline '{name}'"
                raise ProjectError(given.at("input").problem(Code.UNKNOWN_REF, message, hint))
            if name == pipeline:
                message = f"{pipeline} is what this test runs"
                raise bad_test(given.at("input"), message, "give rows for what it reads")
            if name in by_name:
                message = f"{given.input} is given on line {by_name[name].at().line} too"
                raise bad_test(given.at("input"), message, "put its rows in one place")
            by_name[name] = given
        return by_name


def _require_exactly_its_inputs(
    test: UnitTest, pipeline: str, chain: Mapping[str, Node], given: Mapping[str, Given]
) -> None:
    """Rows that nothing reads, or a source that is empty by oversight, could let a test pass."""
    pipelines = [node for node in chain.values() if isinstance(node, PipelineNode)]
    read = {name: Reference(None, name) for p in pipelines for name in (*p.upstream, *p.ephemerals)}
    sources = [node for node in chain.values() if isinstance(node, SourceNode)]
    read |= {source.name: Reference(source.connection, source.entity) for source in sources}
    for name, rows in given.items():
        if name not in read:
            message = f"{pipeline} does not read {rows.input}, or only through another input"
            hint = suggest(str(rows.input), map(str, read.values())) if read else "remove it"
            raise ProjectError(rows.at("input").problem(Code.UNKNOWN_REF, message, hint))
    if lacking := [str(read[source.name]) for source in sources if source.name not in given]:
        message = f"{pipeline} also depends on {' and '.join(lacking)}, and no rows are given"
        hint = "add it to `given`, with `rows: []` if it is to be empty, or give a ref() below it"
        raise bad_test(test.at("given"), message, hint)
