"""Runs unit tests, one after another, in one database that is in memory."""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.compiler.chains import Chains
from pz_core.compiler.compile import UNSET
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.engine.execution.failures import placed
from pz_core.engine.staging.clock import set_clock, take_over_clock
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.queries import sql_problem
from pz_core.errors import Problem, PzError
from pz_core.graph import Graph, PipelineNode, SourceNode
from pz_core.operations.differences import Cells, keys_of
from pz_core.operations.unit_tests.attempts import Attempt
from pz_core.operations.unit_tests.cases import Case
from pz_core.operations.unit_tests.inputs import likely_misspellings, table_of
from pz_core.operations.unit_tests.outcomes import Mismatch, UnitTestFinished
from pz_core.operations.unit_tests.shapes import Shape, Shapes
from pz_core.secrets import Scrubber


def run_cases(graph: Graph, cases: Sequence[Case]) -> Iterator[UnitTestFinished]:
    if not cases:
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(StagingDatabase(graph.project)) as staging,
    ):
        staging.open(Path(folder), in_memory=True)
        with staging.stage("") as stage, staging.stage("", "shapes") as of_shapes:
            # Rows are few, and with one thread they come in the same order each time.
            stage.db.execute("SET GLOBAL threads = 1")
            runner = _Runner(graph, stage.db, Shapes(graph, of_shapes))
            yield from map(runner.run, cases)


class _Runner:
    def __init__(self, graph: Graph, db: sql.Database, shapes: Shapes) -> None:
        self._graph = graph
        self._db = db
        self._shapes = shapes
        self._as_compiled = Chains(graph, {}, {}, NO_RUN)
        self._began_at = datetime.now(UTC)
        self._clock: datetime | None = None

    def run(self, case: Case) -> UnitTestFinished:
        began = time.perf_counter()
        warnings: list[Problem] = []
        attempt = None
        try:
            self._set_clock(case.test.overrides.now)
            tables = [
                table_of(given, self._shape_of(given.name, case), self._db, warnings)
                for given in case.inputs
            ]
            if not warnings:
                words = _words_in(case)
                unsure = (table for table in tables if not table.is_whole)
                warnings += [each for table in unsure for each in likely_misspellings(table, words)]
            attempt = Attempt(case, tables, keys_of(self._graph, case.pipeline), self._db)
            failures = attempt.run()
        except PzError as error:
            failures = [Mismatch(problem=placed(error.problems[0], case.test.at()))]
        except duckdb.Error as error:
            failures = [Mismatch(problem=sql_problem(case.test.at(), sql.explain_error(error)))]
        scrubber = Scrubber(secret for secret in case.secrets if not secret.startswith(UNSET))
        return UnitTestFinished(
            pipeline=case.pipeline,
            name=case.test.name,
            status="failed" if failures else "success",
            duration_ms=round((time.perf_counter() - began) * 1000),
            failures=tuple(_without_secrets(each, scrubber) for each in failures),
            notices=tuple(attempt.notices()) if attempt else (),
            warnings=tuple(warnings),
        )

    def _set_clock(self, fixed: datetime | None) -> None:
        """Until a test fixes the clock, DuckDB's own serves."""
        if fixed and self._clock is None:
            take_over_clock(self._db)
        if fixed != self._clock:
            self._clock = fixed or self._began_at
            set_clock(self._db, self._clock)

    def _shape_of(self, name: str, case: Case) -> Shape:
        node = case.chain.get(name)
        if isinstance(node, SourceNode):
            return self._shapes.of_source(node)
        # An ephemeral has no node in the graph.
        node = self._graph.nodes.get(name) or self._as_compiled.leading_to(name, given=())[name]
        assert isinstance(node, PipelineNode)
        shape = self._shapes.of_pipeline(node)
        overrides = case.test.overrides
        if overrides.vars or overrides.env_vars:  # They may give it other columns.
            return Shape(shape.columns)
        return shape


def _words_in(case: Case) -> set[str]:
    queries = [node.query.sql for node in case.chain.values() if isinstance(node, PipelineNode)]
    return set(re.findall(r"\w+", " ".join(queries).lower()))


def _without_secrets(mismatch: Mismatch, scrubber: Scrubber) -> Mismatch:
    def masked(cells: Cells | None) -> Cells | None:
        return cells and tuple(cell and scrubber.text(cell) for cell in cells)

    return Mismatch(
        problem=scrubber.problem(mismatch.problem),
        columns=tuple(map(scrubber.text, mismatch.columns)),
        rows=tuple(
            replace(row, before=masked(row.before), after=masked(row.after))
            for row in mismatch.rows
        ),
    )
