"""Chooses a column's converter from all of its values, or says which value rules that out."""

from collections.abc import Sequence
from dataclasses import replace

from pz_core.connectors.api import Stage
from pz_core.connectors.values.best_fit import SAMPLE_ROWS, Ambiguous, Misfit, Values
from pz_core.connectors.values.choice import Choice, converters_for, text_of, unconverted
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.converter import Converter, Doubt
from pz_core.connectors.values.inferences import rule_of
from pz_core.connectors.values.messages import explain_text, remedy, shown
from pz_core.connectors.values.raw_input import Input, RawColumn
from pz_core.errors import Code, ConnectorError


def choose_from_all_rows(column: RawColumn, table: str, source: Input, stage: Stage) -> Choice:
    """`table` holds the rows of `source`.

    Where no converter fits, that is an error if the column has a wanted type. Else it stays text.
    """
    converters = converters_for(column, source.spelling)
    if not converters:
        return unconverted(column)
    text = text_of(column, trim=True)
    values = Values(stage.db, f"(SELECT {text} AS v FROM {table})")
    known = source.inferences.known.get(folded(column.name)) if source.inferences else None
    if known and not known.is_open and column.type == "VARCHAR":
        if known.rule is None and not column.wanted:
            return unconverted(column)
        # Other files have settled any doubt about it.
        settled = [replace(each, doubt=None) for each in converters if rule_of(each) == known.rule]
        match settled and values.choose(settled):
            case Converter() as converter:
                return Choice(text, replace(converter, doubt=_doubt_of(known.rule, converters)))
            case None if not column.wanted:  # Its empty texts are NULL, as in the other files.
                return Choice(text, None, is_open=True)

    match values.choose(converters):
        case Converter() as converter:
            return Choice(text, converter)
        case None if column.wanted or column.holds in ("numbers", "decimals"):
            return Choice(text, converters[0])
        case Ambiguous(value, doubt):
            message = f"'{column.name}' is ambiguous: {doubt.reason}, as in {shown(value)}"
            if column.wanted:
                file, line = source.locate(column.name, value)
                raise ConnectorError(Code.AMBIGUOUS, message, doubt.hint, file=file, line=line)
            stage.warn(Code.AMBIGUOUS, f"{message}. It is read as text", doubt.hint)
        case Misfit(value) if column.wanted:
            message = f"{shown(value)} in the column '{column.name}' is no exact {column.wanted}"
            hint = remedy(column.wanted, value, takes_options=column.holds == "anything")
            file, line = source.locate(column.name, value)
            raise ConnectorError(Code.INEXACT, message, hint, file=file, line=line)
        case Misfit(value):
            first = f"SELECT {text} FROM {table} WHERE {text} IS NOT NULL LIMIT {SAMPLE_ROWS}"
            sample = {cell for (cell,) in stage.db.execute(first).fetchall()}
            explain_text(column.name, converters, sample | {value}, stage)
            return unconverted(column)
    return replace(unconverted(column), is_open=True)


def _doubt_of(rule: str | None, converters: Sequence[Converter]) -> Doubt | None:
    return next(each.doubt for each in converters if rule_of(each) == rule)
