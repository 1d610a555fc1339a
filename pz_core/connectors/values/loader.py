"""Stages an input under types that hold for all of it.

A clean input takes one pass: readings are picked from its first rows, and the load itself checks
each value. Only if one fails is the input staged as it is, and each column examined whole.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values import candidates
from pz_core.connectors.values.best_fit import SAMPLE_ROWS, Ambiguous, Misfit, Values
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.converter import Reading, Spelling, all_match, is_wording
from pz_core.connectors.values.messages import counted, explain_text, remedy, shown
from pz_core.connectors.values.numbers import UNSIZED_DECIMAL
from pz_core.connectors.values.several_files import DoubtfulColumn, warn_of_doubtful_files
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier

JUNK = "__pz_junk"
"""A column of the input that is NULL in data, and says what any other row is."""
PEEKED_ROWS = 20_000
"""How much is read when only the columns are wanted."""

_MOST_OPTIMIZED_COLUMNS = 300
_MISFIT = "pz: a value does not fit"

Place = tuple[str | None, int | None]


@dataclass(frozen=True)
class RawColumn:
    name: str
    type: str = "VARCHAR"
    holds: candidates.Holds | None = None
    """None if its type is its own, and not merely how it was read."""
    wanted: str | None = None
    """The type that the format gives it, unless another is declared."""


@dataclass(frozen=True, kw_only=True)
class Input:
    query: str
    """May be run more than once."""
    columns: Sequence[RawColumn]
    spelling: Spelling = field(default_factory=Spelling)
    files: Sequence[str] = ()
    """How messages name them. If there are several, `query` has FILE_NUMBER."""
    has_junk: bool = False
    may_be_view: bool = False
    locate: Callable[[str, str], Place] = lambda column, text: (None, None)


def load(
    source: Input, declared: Mapping[str, str] | None, stage: Stage, columns_only: bool = False
) -> None:
    by_name = {column.name: column for column in source.columns}
    outputs = {column.name: column for column in source.columns}
    if declared:
        outputs = {
            name: replace(by_name[find_column(name, list(by_name))], wanted=type_)
            for name, type_ in declared.items()
        }
    if columns_only:
        source = replace(source, query=f"FROM ({source.query}) LIMIT {PEEKED_ROWS}")
    with _planning_for(len(outputs), stage):
        _Load(source, outputs, stage).run()
    if columns_only:
        stage.db.execute(f"DELETE FROM {stage.relation}")


@contextmanager
def _planning_for(columns: int, stage: Stage) -> Iterator[None]:
    """DuckDB's optimizer takes time by the square of the columns, and a load needs none."""
    if columns <= _MOST_OPTIMIZED_COLUMNS:
        yield
        return
    stage.db.execute("PRAGMA disable_optimizer")
    try:
        yield
    finally:
        with suppress(duckdb.Error):
            stage.db.execute("PRAGMA enable_optimizer")


def conform(declared: Mapping[str, str], stage: Stage) -> None:
    """Make a staged relation hold just the declared columns, exactly."""
    found = sql.columns_of(stage.db, stage.relation)
    if found != tuple(declared.items()):
        with scratch_table(stage, f"FROM {stage.relation}") as table:
            columns = [RawColumn(*column) for column in found]
            load(Input(query=f"FROM {table}", columns=columns), declared, stage)


@contextmanager
def scratch_table(stage: Stage, query: str) -> Iterator[str]:
    name = f"__pz_{uuid.uuid4().hex}"
    stage.db.execute(f"CREATE TEMP TABLE {name} AS {query}")
    try:
        yield name
    finally:
        with suppress(duckdb.Error):
            stage.db.execute(f"DROP TABLE {name}")


@dataclass(frozen=True)
class _Choice:
    text: str
    """SQL for what the reading is applied to."""
    reading: Reading | None
    """None leaves it as it is."""


@dataclass(frozen=True)
class _Load:
    source: Input
    outputs: Mapping[str, RawColumn]
    stage: Stage

    def run(self) -> None:
        choices = self._guess_all()
        if choices is None or not self._create_if_all_fit(choices):
            with scratch_table(self.stage, self.source.query) as table:
                self._remove_junk(table)
                choices = {name: self._examine(each, table) for name, each in self.outputs.items()}
                self._create("TABLE", _query(choices, table, checked=False))
        detected: dict[str, list[str]] = {}
        for name, choice in choices.items():
            if choice.reading and choice.reading.notice:
                detected.setdefault(choice.reading.notice, []).append(name)
        for notice, names in detected.items():
            self.stage.notify(f"read {notice} in {', '.join(names)}")
        doubtful = [
            DoubtfulColumn(name, choice.text, choice.reading.doubt)
            for name, choice in choices.items()
            if choice.reading and choice.reading.doubt
        ]
        rows = f"({self.source.query})"
        if self.source.has_junk:
            rows += f" WHERE {JUNK} IS NULL"
        warn_of_doubtful_files(doubtful, rows, self.source.files, self.stage)

    def _readings(self, column: RawColumn) -> Sequence[Reading]:
        if column.wanted == column.type or not (column.wanted or column.holds):
            return ()
        if column.wanted is None:
            return candidates.inferred(column.holds or "anything", self.source.spelling)
        if column.type != "VARCHAR":
            return [candidates.conversion(column.type, column.wanted)]
        return candidates.declared(column.wanted, self.source.spelling)

    def _guess_all(self) -> dict[str, _Choice] | None:
        texts = {c.name for c in self.outputs.values() if c.type == "VARCHAR" and self._readings(c)}
        samples: dict[str, Sequence[str | None]] = {}
        if texts:
            query = f"SELECT {', '.join(map(identifier, texts))} FROM ({self.source.query})"
            rows = self.stage.db.execute(f"{query} LIMIT {SAMPLE_ROWS}").fetchall()
            samples = dict(zip(texts, zip(*rows, strict=True), strict=False))
        choices = {}
        for name, column in self.outputs.items():
            if (choice := self._guess(column, samples.get(column.name, ()))) is None:
                return None
            choices[name] = choice
        return choices

    def _guess(self, column: RawColumn, cells: Sequence[str | None]) -> _Choice | None:
        """None if the first rows are not enough to go on."""
        name, readings = identifier(column.name), self._readings(column)
        if not readings or column.type != "VARCHAR":
            return _Choice(name, readings[0] if readings else None)
        written = set(filter(None, cells))
        sample = set(filter(None, map(str.strip, written)))
        spelling = self.source.spelling
        is_told = column.wanted or spelling.date_format or spelling.timestamp_format
        tried = readings if is_told or not any(map(is_wording, sample)) else ()
        reading = next((each for each in tried if each.may_fit(sample)), None)
        if reading is None and column.wanted is None:
            explain_text(column.name, readings, sample, self.stage)
            return _Choice(name, None)
        if reading is None or reading.type == UNSIZED_DECIMAL or not (sample or column.wanted):
            return None
        if reading.doubt and all_match(reading.doubt.pattern, sample):
            return None
        return _Choice(_text(column, padded=sample != written), reading)

    def _create_if_all_fit(self, choices: Mapping[str, _Choice]) -> bool:
        relation = f"({self.source.query})"
        if self.source.has_junk:
            relation = f"(FROM {relation} WHERE if({JUNK} IS NULL, true, error('{_MISFIT}')))"
        is_view = self.source.may_be_view and not any(each.reading for each in choices.values())
        try:
            query = _query(choices, relation, checked=True)
            self._create("VIEW" if is_view else "TABLE", query)
        except duckdb.InvalidInputException as error:
            if _MISFIT not in str(error):
                raise
            return False
        return True

    def _create(self, kind: str, query: str) -> None:
        self.stage.db.execute(f"CREATE OR REPLACE {kind} {self.stage.relation} AS {query}")

    def _remove_junk(self, table: str) -> None:
        if self.source.has_junk:
            junk = f"FROM {table} WHERE {JUNK} IS NOT NULL"
            counts = self.stage.db.execute(f"SELECT {JUNK}, count(*) {junk} GROUP BY 1 ORDER BY 1")
            for what, count in counts.fetchall():
                self.stage.notify(f"skipped {counted(count, what)}")
            self.stage.db.execute(f"DELETE {junk}")

    def _examine(self, column: RawColumn, table: str) -> _Choice:
        unchanged, readings = _Choice(identifier(column.name), None), self._readings(column)
        if not readings:
            return unchanged
        text = _text(column, padded=True)
        match Values(self.stage.db, f"(SELECT {text} AS v FROM {table})").choose(readings):
            case Reading() as reading:
                return _Choice(text, reading)
            case None if column.wanted or column.holds in ("numbers", "decimals"):
                return _Choice(text, readings[0])
            case Ambiguous(value, doubt):
                message = f"'{column.name}' is ambiguous: {doubt.reason}, as in {shown(value)}"
                if column.wanted:
                    raise self._refusal(Code.AMBIGUOUS, message, doubt.hint, column, value)
                self.stage.warn(Code.AMBIGUOUS, f"{message}. It is read as text", doubt.hint)
            case Misfit(value) if column.wanted:
                message = (
                    f"{shown(value)} in the column '{column.name}' is no exact {column.wanted}"
                )
                hint = remedy(column.wanted, value, takes_options=column.holds == "anything")
                raise self._refusal(Code.INEXACT, message, hint, column, value)
            case Misfit(value):
                first = f"SELECT {text} FROM {table} WHERE {text} IS NOT NULL LIMIT {SAMPLE_ROWS}"
                sample = {cell for (cell,) in self.stage.db.execute(first).fetchall()}
                explain_text(column.name, readings, sample | {value}, self.stage)
        return unchanged

    def _refusal(
        self, code: Code, message: str, hint: str, column: RawColumn, value: str
    ) -> ConnectorError:
        file, line = self.source.locate(column.name, value)
        return ConnectorError(code, message, hint, file=file, line=line)


def _query(choices: Mapping[str, _Choice], relation: str, *, checked: bool) -> str:
    # Three layers, so that DuckDB computes each text and each value once.
    texts, values, results = [], ["*"], []
    for index, (name, choice) in enumerate(choices.items()):
        text, value = f"__pz_text{index}", f"__pz_value{index}"
        texts.append(f"{choice.text} AS {text}")
        result = text
        if choice.reading:
            values.append(f"{choice.reading.value_of(text)} AS {value}")
            fits = f"{text} IS NULL OR {choice.reading.fits(text, value)}"
            result = f"if({fits}, {value}, error('{_MISFIT}'))" if checked else value
        results.append(f"{result} AS {identifier(name)}")
    query = f"SELECT {', '.join(texts)} FROM {relation}"
    return f"SELECT {', '.join(results)} FROM (SELECT {', '.join(values)} FROM ({query}))"


def _text(column: RawColumn, *, padded: bool) -> str:
    """Padding and emptiness mean nothing in a number or a date."""
    name = identifier(column.name)
    if column.type != "VARCHAR" or (column.wanted or "").startswith(("BLOB", "ENUM")):
        return name
    return f"nullif({f'trim({name})' if padded else name}, '')"
