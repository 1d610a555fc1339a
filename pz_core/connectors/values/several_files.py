"""Warns where one file's values decided how another's are read.

One file's 1,5 does not prove that another's 1,234 is a fraction.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pz_core.connectors.api import Stage
from pz_core.connectors.values.converter import Doubt, matches
from pz_core.connectors.values.messages import shown
from pz_core.errors import Code

FILE_NUMBER = "__pz_file"
"""A column that says which of an input's files a row is from, counted from 0."""


class DoubtfulColumn(NamedTuple):
    name: str
    text: str
    """SQL for its values as they are written."""
    doubt: Doubt


def warn_of_doubtful_files(
    columns: Sequence[DoubtfulColumn], rows: str, files: Sequence[str], stage: Stage
) -> None:
    """For each column, name the first file that would be ambiguous if it were read alone."""
    if not columns:
        return
    examples = ", ".join(map(_example, columns))
    query = f"SELECT {FILE_NUMBER}, {examples} FROM {rows} GROUP BY 1 ORDER BY 1"
    by_file = [(files[number], texts) for number, *texts in stage.db.execute(query).fetchall()]
    for index, column in enumerate(columns):
        doubtful = [(file, texts[index]) for file, texts in by_file if texts[index]]
        if doubtful:
            file, text = doubtful[0]
            message = (
                f"'{column.name}' is ambiguous in {file}: {column.doubt.reason}, "
                f"as in {shown(text)}. It is read as in the other files"
            )
            stage.warn(Code.AMBIGUOUS, message, column.doubt.hint)


def _example(column: DoubtfulColumn) -> str:
    """An aggregate: a value that could mean something else, or NULL if another settles it."""
    unsettled = f"bool_and({matches(column.doubt.pattern, column.text)})"
    is_whole = matches(r"[-+(]?\d+[-)]?", column.text)
    return f"if({unsettled}, min({column.text}) FILTER (NOT {is_whole}), NULL)"
