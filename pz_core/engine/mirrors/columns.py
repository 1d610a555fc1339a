"""Brings fetched rows and a mirror's to the same columns, with no value changed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import HIDDEN, Stage
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.destination import fitted
from pz_core.connectors.values.widths import common_type, is_within
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.errors import Code, ConnectorError

_HAS_ONE_SPELLING = re.compile("VARCHAR|UUID|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")


def misfit_among(fetched: StagedRows, held: Sequence[sql.Column]) -> str | None:
    """A fetched column with which a full read could have other columns than the mirror has."""
    types = {folded(name): type_ for name, type_ in held}
    for column in fetched.columns:
        type_ = types.get(folded(column.name))
        if type_ is None:
            return column.name
        if not is_within(fetched.db, column.type, type_) and fetched.has_value_in(column):
            return column.name
    return None


def widened(
    fetched: StagedRows, held: StagedRows, declared: Sequence[str]
) -> tuple[sql.Column, ...]:
    """Columns that hold the values of both. One that is declared has the fetched rows' type."""
    columns = {folded(column.name): column for column in held.columns}
    for new in fetched.columns:
        old = columns.get(folded(new.name))
        if old is None or new.name in declared or not held.has_value_in(old):
            columns[folded(new.name)] = new
        elif fetched.has_value_in(new):
            columns[folded(new.name)] = old._replace(type=common_type(held.db, old.type, new.type))
    return tuple(columns.values())


def warn_of_respelling(before: StagedRows, columns: Sequence[sql.Column], stage: Stage) -> None:
    """`before` has the rows that stay. How their source spelt a value is not kept."""
    texts = {column.name for column in columns if column.type == "VARCHAR"}
    for column in before.columns:
        is_respelt = column.name in texts and column.type != "VARCHAR"
        if is_respelt and not column.name.startswith(HIDDEN) and before.has_value_in(column):
            stage.warn(
                Code.INEXACT,
                f"'{column.name}' was {column.type} and is now text, so its values in the rows "
                "that only the mirror has may be spelt otherwise than they came, as 3.1 for 3.10",
                "declare the `columns` of such a mirror from its start",
            )


def refuse_to_respell_keys(
    keys: Sequence[str], held: StagedRows, columns: Sequence[sql.Column]
) -> None:
    """The key 1.1 would not meet its next version, if that is written as 1.10."""
    for key in held.columns:
        if folded(key.name) not in map(folded, keys) or _HAS_ONE_SPELLING.fullmatch(key.type):
            continue
        if column_named(key.name, columns).type == "VARCHAR" and held.has_value_in(key):
            raise ConnectorError(
                Code.MIRROR,
                f"the key '{key.name}' was {key.type} and would now be text, which the keys in the "
                "mirror may not be spelt like",
                "take the keys that do not fit out of the source. Or declare it varchar, select "
                "the source and use --full-refresh, which drops the rows that only the mirror has",
            )


def under(columns: Sequence[sql.Column], relation: str, stage: Stage) -> str:
    """A subquery of the rows with exactly these columns, which are NULL where it lacks them."""
    own = sql.columns_of(stage.db, relation)
    if own == tuple(columns):
        return relation
    wanted = {folded(column.name): column for column in columns}
    targets = [wanted[folded(column.name)] for column in own]
    try:
        converted = fitted(replace(stage, relation=relation, warnings=[]), targets, "the mirror")
    except ConnectorError as error:
        hint = "declare the column in a type that holds its old values and its new ones"
        raise ConnectorError(Code.INEXACT, error.problems[0].message, hint) from None
    values = [
        sql.identifier(name)
        if (name, type_) in targets
        else f"NULL::{type_} AS {sql.identifier(name)}"
        for name, type_ in columns
    ]
    return f"(SELECT {', '.join(values)} FROM {converted})"
