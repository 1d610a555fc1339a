"""Stages a SQLite table, with the types that its declarations and its values agree on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.sqlite import types
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.tables import SourceQuery
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.errors import Code, counted

_SAMPLE_ROWS = 1000


class Copied(NamedTuple):
    """A query's rows, where DuckDB can read them."""

    relation: str
    texts: Sequence[str]
    """SQL for each column's values as text. A blob is in hex."""
    stored: Sequence[set[str]]
    """From `storage_classes`."""


def stage_copied(
    transport: SqliteSession,
    query: SourceQuery,
    copied: Copied,
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    stored = copied.stored
    raw = [
        types.raw_column(column, classes)
        for column, classes in zip(query.columns, stored, strict=True)
    ]
    cells = ", ".join(map(_cell, raw, copied.texts))
    load(Input(query=f"SELECT {cells} FROM {copied.relation}", columns=raw), declared, stage)

    if query.limit == 0:  # No value was read.
        return
    staged = {name.lower(): type_ for name, type_ in sql.columns_of(stage.db, stage.relation)}
    for column, classes in zip(raw, stored, strict=True):
        if "empty" in classes and staged.get(column.name.lower(), "VARCHAR") != "VARCHAR":
            _warn_of_empty_texts(transport, query, column.name)


def storage_classes(transport: SqliteSession, query: SourceQuery) -> list[set[str]]:
    """For each column, the classes of its values other than NULL."""
    names = [sql.identifier(column.name) for column in query.columns]
    if query.limit == 0:  # Values decide some types, so a few are needed even to stage none.
        query = replace(query, limit=_SAMPLE_ROWS)
    lists = ", ".join(f"group_concat(DISTINCT {types.storage_class(name)})" for name in names)
    [found] = transport.execute(f"SELECT {lists} FROM ({query.select(names)})")
    return [set((listed or "null").split(",")) - {"null"} for listed in found]


def _cell(column: RawColumn, text: str) -> str:
    value = f"unhex({text})" if column.type == "BLOB" else text
    return f"{value} AS {sql.identifier(column.name)}"


def _warn_of_empty_texts(transport: SqliteSession, query: SourceQuery, name: str) -> None:
    [(count,)] = transport.execute(query.select(["count(*)"], f"{sql.identifier(name)} = ''"))
    message = f"read {counted(count, 'empty text')} in '{name}' as NULL"
    transport.context.warn(Code.INEXACT, message, "declare the column varchar to keep them")
