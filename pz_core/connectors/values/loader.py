"""Stages an input under types that hold for all of it.

A clean input takes one pass: converters are guessed from its first rows, and the load itself checks
each value. Only if one fails is the input copied as it is, and each column examined whole.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Context, Stage, digest
from pz_core.connectors.values.all_rows import choose_from_all_rows
from pz_core.connectors.values.choice import Choice
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.first_rows import guess_from_first_rows
from pz_core.connectors.values.inferences import Inference, Inferences, rule_of
from pz_core.connectors.values.raw_input import JUNK, Input, RawColumn
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.connectors.values.several_files import DoubtfulColumn, warn_of_doubtful_files
from pz_core.errors import Code, ConnectorError, counted
from pz_core.sql import identifier

__all__ = ["PEEKED_ROWS", "Input", "RawColumn", "conform", "load"]

PEEKED_ROWS = 20_000
"""How much is read when only the columns are wanted."""

_MOST_OPTIMIZED_COLUMNS = 300
_MISFIT = "pz: a value does not fit"


def load(
    source: Input, declared: Mapping[str, str] | None, stage: Stage, columns_only: bool = False
) -> None:
    """Create `stage.relation` with the declared columns, or else with all that `source` has."""
    columns = _columns_to_stage(source, declared)
    if columns_only:
        source = replace(source, query=f"FROM ({source.query}) LIMIT {PEEKED_ROWS}")
    with _no_optimizer_if_wide(len(columns), stage):
        choices = _stage(source, columns, stage)
        _tell_what_was_detected(choices, stage)
        _warn_of_doubts(source, choices, stage)
    if source.inferences:
        _note_inferences(source.inferences, source, columns, choices, stage)
    if columns_only:
        stage.db.execute(f"DELETE FROM {stage.relation}")


def conform(declared: Mapping[str, str], stage: Stage) -> None:
    """Make a staged relation hold just the declared columns, exactly."""
    found = sql.columns_of(stage.db, stage.relation)
    if found != tuple(declared.items()):
        with scratch_table(stage, f"FROM {stage.relation}") as table:
            columns = [RawColumn(column.name, column.type) for column in found]
            load(Input(query=f"FROM {table}", columns=columns), declared, stage)


def _columns_to_stage(source: Input, declared: Mapping[str, str] | None) -> dict[str, RawColumn]:
    """The input's columns, by the names that they are to have."""
    by_name = {column.name: column for column in source.columns}
    if declared:
        by_name = {
            name: replace(by_name[find_column(name, list(by_name))], wanted=type_)
            for name, type_ in declared.items()
        }
    for name in by_name:
        if folded(name) in source.added:
            message = f"the files have a column '{name}' of their own"
            hint = f"remove `{folded(name)}: true`, or declare the `columns` without it"
            raise ConnectorError(Code.NAME_CLASH, message, hint)
    return by_name


def _note_inferences(
    inferences: Inferences,
    source: Input,
    columns: Mapping[str, RawColumn],
    choices: Mapping[str, Choice],
    stage: Stage,
) -> None:
    types = dict(sql.columns_of(stage.db, stage.relation))
    inferences.spelling = digest(source.spelling)
    for name, choice in choices.items():
        is_from_text = columns[name].type == "VARCHAR"
        rule = rule_of(choice.converter) if choice.converter and is_from_text else None
        inferences.found[name] = Inference(types[name], rule, choice.is_open)


@contextmanager
def _no_optimizer_if_wide(columns: int, stage: Stage) -> Iterator[None]:
    """Turn off DuckDB's optimizer, whose time grows with the square of the number of columns."""
    if columns <= _MOST_OPTIMIZED_COLUMNS:
        yield
        return
    stage.db.execute("PRAGMA disable_optimizer")
    try:
        yield
    finally:
        with suppress(duckdb.Error):
            stage.db.execute("PRAGMA enable_optimizer")


def _stage(source: Input, columns: Mapping[str, RawColumn], stage: Stage) -> dict[str, Choice]:
    if source.stays_in_files:
        return _examine_and_create("VIEW", f"({source.query})", source, columns, stage)
    has_known = source.inferences and source.inferences.known
    choices = None if has_known else guess_from_first_rows(source, columns, stage)
    if choices is not None and _stage_if_all_fit(source, choices, stage):
        return choices
    with scratch_table(stage, source.query) as table:
        if source.has_junk:
            _remove_junk(table, stage)
        return _examine_and_create("TABLE", table, source, columns, stage)


def _stage_if_all_fit(source: Input, choices: Mapping[str, Choice], stage: Stage) -> bool:
    """Load in one pass. Return False, with nothing staged, on meeting a misfit or a junk row."""
    rows = f"({source.query})"
    if source.has_junk:
        rows = f"(FROM {rows} WHERE if({JUNK} IS NULL, true, error('{_MISFIT}')))"
    converts = any(choice.converter for choice in choices.values())
    kind = "VIEW" if source.may_be_view and not converts else "TABLE"
    query = _converted(choices, source.added, rows, checked=True)
    try:
        stage.db.execute(f"CREATE OR REPLACE {kind} {stage.relation} AS {query}")
    except duckdb.InvalidInputException as error:
        if _MISFIT not in str(error):
            raise
        return False
    return True


def _examine_and_create(
    kind: str, rows: str, source: Input, columns: Mapping[str, RawColumn], stage: Stage
) -> dict[str, Choice]:
    choices = {
        name: choose_from_all_rows(column, rows, source, stage) for name, column in columns.items()
    }
    query = _converted(choices, source.added, rows, checked=False)
    stage.db.execute(f"CREATE OR REPLACE {kind} {stage.relation} AS {query}")
    return choices


def _remove_junk(table: str, stage: Stage) -> None:
    junk = f"FROM {table} WHERE {JUNK} IS NOT NULL"
    counts = stage.db.execute(f"SELECT {JUNK}, count(*) {junk} GROUP BY 1 ORDER BY 1").fetchall()
    for what, count in counts:
        stage.notify(f"skipped {counted(count, what)}")
    stage.db.execute(f"DELETE {junk}")


def _converted(
    choices: Mapping[str, Choice], added: Mapping[str, str], rows: str, *, checked: bool
) -> str:
    """A query of the converted columns. If `checked`, a value that does not fit fails it.

    It has three layers, so that DuckDB computes each text and each value once.
    """
    texts = []
    values = ["*"]
    results = []
    every_choice = {**choices, **{name: Choice(value, None) for name, value in added.items()}}
    for index, (name, choice) in enumerate(every_choice.items()):
        text = f"__pz_text{index}"
        value = f"__pz_value{index}"
        texts.append(f"{choice.text} AS {text}")
        result = text
        if choice.converter:
            values.append(f"{choice.converter.value_of(text)} AS {value}")
            fits = f"{choice.converter.fits(text, value)} OR {text} IS NULL"
            if choice.may_be_empty:
                fits += f" OR {text} = ''"
            result = f"if({fits}, {value}, error('{_MISFIT}'))" if checked else value
        results.append(f"{result} AS {identifier(name)}")
    query = f"SELECT {', '.join(texts)} FROM {rows}"
    return f"SELECT {', '.join(results)} FROM (SELECT {', '.join(values)} FROM ({query}))"


def _tell_what_was_detected(choices: Mapping[str, Choice], context: Context) -> None:
    names_by_notice: dict[str, list[str]] = {}
    for name, choice in choices.items():
        if choice.converter and choice.converter.notice:
            names_by_notice.setdefault(choice.converter.notice, []).append(name)
    for notice, names in names_by_notice.items():
        context.notify(f"read {notice} in {', '.join(names)}")


def _warn_of_doubts(source: Input, choices: Mapping[str, Choice], stage: Stage) -> None:
    doubtful = [
        DoubtfulColumn(name, choice.text, choice.converter.doubt)
        for name, choice in choices.items()
        if choice.converter and choice.converter.doubt
    ]
    rows = f"({source.query})"
    if source.has_junk:
        rows += f" WHERE {JUNK} IS NULL"
    if len(source.files) > 1 or (source.files and source.inferences and source.inferences.known):
        warn_of_doubtful_files(doubtful, rows, source.files, stage)
