"""The converter that is chosen for a column, and those that it is chosen from."""

from collections.abc import Sequence

from pz_core.connectors.values import candidates
from pz_core.connectors.values.converter import Converter, Spelling
from pz_core.connectors.values.raw_input import RawColumn
from pz_core.frozen import Frozen
from pz_core.sql import identifier


class Choice(Frozen):
    text: str
    """SQL for what the converter is applied to."""
    converter: Converter | None
    is_open: bool = False
    """It has none only for want of a value that settles which."""
    may_be_empty: bool = False
    """`text` may be '', of which the converter makes NULL."""


def unconverted(column: RawColumn) -> Choice:
    return Choice(identifier(column.name), None)


def converters_for(column: RawColumn, spelling: Spelling) -> Sequence[Converter]:
    """The converters to try, best first. There are none if the column has its type already."""
    if column.wanted is None:
        return candidates.inferred(column.holds, spelling) if column.holds else ()
    if column.wanted == column.type:
        return ()
    if column.type == "VARCHAR":
        return candidates.declared(column.wanted, spelling)
    return [candidates.conversion(column.type, column.wanted)]


def text_of(column: RawColumn, *, trim: bool) -> str:
    """SQL for the column with NULL for the empty text, which is no number and no date."""
    name = identifier(column.name)
    takes_text_as_it_is = column.wanted is not None and column.wanted.startswith(("BLOB", "ENUM"))
    if column.type != "VARCHAR" or takes_text_as_it_is:
        return name
    if trim:
        return f"nullif(trim({name}), '')"
    return f"nullif({name}, '')"
