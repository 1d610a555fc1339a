"""Runs one test's SQL over its tables, and adds the columns that the test has left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pz_core import sql
from pz_core.compiler.compile import UNSET
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.engine.extract.cursor import Cursor
from pz_core.engine.extract.rows import StagedRows
from pz_core.engine.extract.windowed import keep_windows
from pz_core.engine.staging.queries import QueryFailed, execute_within, set_variables
from pz_core.engine.staging.windows import window_variables
from pz_core.errors import Code, PzError
from pz_core.graph import PipelineNode, SourceNode, staged
from pz_core.operations.unit_tests.cases import Case
from pz_core.operations.unit_tests.comparison import compare
from pz_core.operations.unit_tests.inputs import Table
from pz_core.operations.unit_tests.outcomes import Mismatch
from pz_core.operations.unit_tests.tables import create_table
from pz_core.operations.unit_tests.values import texts_of_query

_LACKS_A_COLUMN = re.compile('(?:Referenced column|does not have a column named|^Column) "(.+?)"')
_STATE_IT = "if it is a column that the test leaves out, state its type under `columns` in `given`"


@dataclass
class Attempt:
    case: Case
    tables: list[Table]
    keys: Sequence[Sequence[str]]
    db: sql.Database
    _created: dict[str, tuple[sql.Column, ...]] = field(default_factory=dict)

    def run(self) -> list[Mismatch]:
        """Where an input's columns are not known, only the SQL's errors tell which it needs."""
        self.tables = [self._with_own_columns(table) for table in self.tables]
        try:
            outcome = self._try(self.tables)
            while isinstance(outcome, QueryFailed):
                outcome = self._past(outcome)
            return outcome
        finally:
            self.db.execute("DROP SCHEMA staging CASCADE; CREATE SCHEMA staging")

    def notices(self) -> Iterator[str]:
        pipelines = [node for node in self.case.chain.values() if isinstance(node, PipelineNode)]
        texts = " ".join(node.query.sql for node in pipelines)
        for name in sorted(set(re.findall(rf"{UNSET}(\w+)", texts))):
            yield f"{name} is not set, so it is {UNSET}{name}; `overrides.env_vars` can set it"
        for table in self.tables:
            if table.assumed:
                names, source = ", ".join(table.assumed), table.input.written.input
                yield f"took {names} for NULL, though {source} is not known to have such a column"

    def _with_own_columns(self, table: Table) -> Table:
        """A source has its cursor and its window's column, whether or not the SQL names them."""
        source = self.case.chain.get(table.input.name)
        if isinstance(source, SourceNode):
            for name in filter(None, [source.cursor, source.options.window_column]):
                table = table.with_null_column(name) or table
        return table

    def _past(self, failure: QueryFailed) -> list[Mismatch] | QueryFailed:
        """The outcome of the first change to the tables that gets the SQL further."""
        problem = failure.problems[0]
        for index, table in self._changes_for(failure):
            tables = [*self.tables[:index], table, *self.tables[index + 1 :]]
            outcome = self._try(tables)
            is_guess = table.assumed == self.tables[index].assumed
            if isinstance(outcome, QueryFailed):
                if _gist(outcome) == _gist(failure):
                    continue
                if is_guess and not any(self._changes_for(outcome)):
                    continue
            self.tables = tables
            return outcome
        may_be_struct = "Referenced table" in problem.message and not all(
            table.is_whole for table in self.tables
        )
        if failure.kind == "Binder" and (UNTYPED in problem.message or may_be_struct):
            raise PzError(replace(problem, hint=_STATE_IT))
        raise failure

    def _changes_for(self, failure: QueryFailed) -> Iterator[tuple[int, Table]]:
        if failure.kind != "Binder":
            return
        message = failure.problems[0].message
        lacking = None if UNSET in message else _LACKS_A_COLUMN.search(message)
        for index, table in enumerate(self.tables):
            if lacking and (wider := table.with_null_column(lacking[1])):
                yield index, wider
            elif not lacking and UNTYPED in message:
                yield from ((index, typed) for typed in table.with_a_type_guessed())

    def _try(self, tables: Sequence[Table]) -> list[Mismatch] | QueryFailed:
        for table in tables:
            self._create(table)
        try:
            return self._build_and_compare()
        except QueryFailed as failure:
            return failure

    def _create(self, table: Table) -> None:
        relation = staged(table.input.name)
        present = self._created.get(relation)
        if present and present == table.columns[:-1]:  # Much quicker than making it anew.
            name, type_ = table.columns[-1]
            self.db.execute(f"ALTER TABLE {relation} ADD COLUMN {sql.identifier(name)} {type_}")
        elif present != table.columns:
            create_table(self.db, relation, table.columns, table.texts)
        self._created[relation] = table.columns

    def _build_and_compare(self) -> list[Mismatch]:
        case, db = self.case, self.db
        if case.window:
            set_variables(db, window_variables(case.window))
        for node in case.chain.values():
            if isinstance(node, SourceNode):
                self._narrow(node)
            # The tested one is run for its rows, or here if only its CTEs are compared.
            elif isinstance(node, PipelineNode) and (
                node.name != case.pipeline or not case.test.expect.has_rows
            ):
                execute_within(
                    db, f"CREATE OR REPLACE TABLE {staged(node.name)} AS FROM", node.query
                )
        mismatches = (
            compare(each, texts_of_query(each.query, db), self.keys, db)
            for each in case.expectations
        )
        return list(filter(None, mismatches))

    def _narrow(self, source: SourceNode) -> None:
        """Keep the rows that a run would load."""
        rows, window = StagedRows(self.db, staged(source.name)), self.case.window
        if source.cursor:
            cursor = Cursor(source, self.case.positions.get(source.name), self.db)
            try:
                cursor.fix_bounds_for(rows)
            except PzError:
                if cursor.position is None or cursor.position.is_time == cursor.is_time:
                    raise
                message = f"this watermark does not suit '{source.cursor}', which is {cursor.type}"
                place, hint = self.case.test.overrides.at("watermark"), "write one of its values"
                raise PzError(place.problem(Code.BAD_UNIT_TEST, message, hint)) from None
            if source.narrowed:
                rows.keep_only(cursor.condition(source.filters))
        if window and (name := source.options.window_column):
            keep_windows(rows, name, [window])


def _gist(failure: QueryFailed) -> tuple[object, ...]:
    """Without the later lines, which suggest the columns that there are."""
    problem = failure.problems[0]
    return problem.file, failure.byte_offset, problem.message.partition("\n")[0]
