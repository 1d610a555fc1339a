"""Guesses each column's converter from the first rows of an input. The load checks the guess."""

from collections.abc import Iterable, Mapping, Sequence

from pz_core.connectors.api import Context, Stage
from pz_core.connectors.values.best_fit import SAMPLE_ROWS
from pz_core.connectors.values.choice import Choice, converters_for, text_of, unconverted
from pz_core.connectors.values.converter import Converter, Spelling, all_match, is_prose
from pz_core.connectors.values.messages import explain_text
from pz_core.connectors.values.numbers import UNSIZED_DECIMAL, is_number
from pz_core.connectors.values.raw_input import Input, RawColumn
from pz_core.connectors.values.times import is_moment
from pz_core.sql import identifier


def guess_from_first_rows(
    source: Input, columns: Mapping[str, RawColumn], stage: Stage
) -> dict[str, Choice] | None:
    """A choice for each column, or None if the first rows leave one of them open."""
    samples = _samples(source, columns.values(), stage)
    choices = {}
    for name, column in columns.items():
        choice = _guess(column, samples.get(column.name, ()), source.spelling, stage)
        if choice is None:
            return None
        choices[name] = choice
    return choices


def _samples(
    source: Input, columns: Iterable[RawColumn], stage: Stage
) -> dict[str, Sequence[str | None]]:
    """The first cells of each text column that is to be converted."""
    names = [
        column.name
        for column in columns
        if column.type == "VARCHAR" and converters_for(column, source.spelling)
    ]
    if not names:
        return {}
    query = f"SELECT {', '.join(map(identifier, names))} FROM ({source.query}) LIMIT {SAMPLE_ROWS}"
    rows = stage.db.execute(query).fetchall()
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _guess(
    column: RawColumn, cells: Sequence[str | None], spelling: Spelling, context: Context
) -> Choice | None:
    converters = converters_for(column, spelling)
    if not converters:
        return unconverted(column)
    if column.type != "VARCHAR":
        return Choice(identifier(column.name), converters[0])
    written = {cell for cell in cells if cell}
    sample = {cell.strip() for cell in written} - {""}
    converter = _first_that_may_fit(column, converters, sample, spelling)
    if converter is None:
        if column.wanted:
            return None
        explain_text(column.name, converters, sample, context)
        return unconverted(column)
    if not sample and not column.wanted:
        return None
    if converter.type == UNSIZED_DECIMAL:  # Its scale depends on every row.
        return None
    if converter.doubt and all_match(converter.doubt.pattern, sample):
        return None
    needs_trim = sample != written
    is_number_or_moment = is_number(converter.type) or is_moment(converter.type)
    if is_number_or_moment and not needs_trim and not converter.doubt:
        return Choice(identifier(column.name), converter, may_be_empty=True)  # Saves a copy.
    return Choice(text_of(column, trim=needs_trim), converter)


def _first_that_may_fit(
    column: RawColumn, converters: Sequence[Converter], sample: set[str], spelling: Spelling
) -> Converter | None:
    is_told = column.wanted or spelling.date_format or spelling.timestamp_format
    if not is_told and any(map(is_prose, sample)):
        return None
    return next((converter for converter in converters if converter.may_fit(sample)), None)
