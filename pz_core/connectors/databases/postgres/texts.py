"""How a column is staged from the text that `types.readable` has Postgres print."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.loader import RawColumn

# From a cell's text to these types. An array that is no list stays whole, and so is refused.
DECODED = {
    "BLOB": "unhex({0})",
    "VARCHAR[]": "CASE WHEN NOT json_valid({0}) THEN [{0}] ELSE {0}::JSON::VARCHAR[] END",
}


class TextColumn(NamedTuple):
    source: TableColumn
    as_text: bool
    """It is declared varchar, and so is to stay as Postgres prints it."""


def text_columns(
    columns: Sequence[TableColumn], declared: Mapping[str, str] | None
) -> list[TextColumn]:
    texts = {folded(name) for name, type_ in (declared or {}).items() if type_ == "VARCHAR"}
    return [TextColumn(column, as_text=folded(column.name) in texts) for column in columns]


def raw_column(column: TextColumn, *, reader_parses: bool) -> RawColumn:
    name = column.source.name
    type_ = "VARCHAR" if column.as_text else column.source.type
    if type_ is None:
        return RawColumn(name, holds="decimals")
    if type_ == "JSON[]":  # Each item arrives as a JSON string that holds its document.
        return RawColumn(name, "VARCHAR[]", wanted=type_)
    if type_ == "BLOB" or (reader_parses and not type_.endswith("]")):
        return RawColumn(name, type_)
    return RawColumn(name, wanted=type_)


def printed(value: str) -> str:
    """SQL for its text. Unlike a cast, concat() spells a value as its type and the log do."""
    return f"CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END"
