"""Makes a table of each input of a test."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.errors import Code, Location, Problem, PzError, nearest, suggest
from pz_core.frozen import Frozen
from pz_core.operations.unit_tests.cases import Input
from pz_core.operations.unit_tests.shapes import Shape
from pz_core.operations.unit_tests.values import Texts, suggested_type, texts_of
from pz_core.project.column_types import canonical_type

# Every value of such a column is NULL, so any type that lets the query bind will do.
_TYPES_TO_TRY = ("TIMESTAMP", "DOUBLE", "VARCHAR", "BIGINT", "VARCHAR[]")


class Table(Frozen, kw_only=True):
    input: Input
    texts: Texts
    columns: tuple[sql.Column, ...]
    is_whole: bool
    """Else the real one may have other columns too."""
    assumed: tuple[str, ...] = ()
    """The columns that are here only because the SQL names them."""

    def with_null_column(self, name: str) -> "Table | None":
        """None if it has that column, or cannot have it."""
        if self.is_whole or name.lower() in (column.name.lower() for column in self.columns):
            return None
        columns = (*self.columns, sql.Column(name, UNTYPED))
        return replace(self, columns=columns, assumed=(*self.assumed, name))

    def with_a_type_guessed(self) -> Iterator["Table"]:
        for type_ in _TYPES_TO_TRY:
            for column in reversed(self.columns):
                if column.type == UNTYPED:
                    typed = column._replace(type=type_)
                    columns = tuple(typed if each is column else each for each in self.columns)
                    yield replace(self, columns=columns)


def table_of(given: Input, shape: Shape, db: sql.Database, warnings: list[Problem]) -> Table:
    """A stated type comes first, then the one that the shape has, and then that of the values."""
    texts = texts_of(given.fixture, db)
    columns = {column.name.lower(): column for column in shape.columns}
    stated = given.written.columns or {}
    unknown = [name for name in (*texts.names, *stated) if name.lower() not in columns]
    if unknown and (shape.is_whole or shape.is_stored):
        verb = "has" if shape.is_whole else "had, when it was last run,"
        message = f"{given.written.input} {verb} no column '{unknown[0]}'"
        hint = suggest(unknown[0], dict(shape.columns))
        problem = _first_use(unknown[0], texts).problem(Code.BAD_FIXTURE, message, hint)
        if shape.is_whole:
            raise PzError(problem)
        warnings.append(problem)
    for name, type_ in stated.items():
        known = columns.get(name.lower())
        columns[name.lower()] = sql.Column(known.name if known else name, canonical_type(type_))
    for index, name in enumerate(texts.names):
        known = columns.get(name.lower())
        if known is None or known.type == UNTYPED:
            columns[name.lower()] = sql.Column(name, suggested_type(given.fixture, index, db))
    # With no shape to follow, the order is that of the rows.
    order = [name.lower() for name in (*dict(shape.columns), *texts.names, *stated)]
    ordered = tuple(columns[name] for name in dict.fromkeys(order))
    return Table(input=given, texts=texts, columns=ordered, is_whole=shape.is_whole)


def likely_misspellings(table: Table, words: Collection[str]) -> Iterator[Problem]:
    """A column that is not among the SQL's `words`, in the place of a like one that is."""
    used = [name for name in table.texts.names if name.lower() in words]
    for index, name in enumerate(table.texts.names):
        meant = None if name in used else nearest(name, used)
        if meant:
            others = table.texts.column(table.texts.names.index(meant))
            pairs = zip(table.texts.column(index), others, strict=True)
            if not any(own is not None and other is not None for own, other in pairs):
                message = f"the SQL does not name '{name}', and its rows have no '{meant}'"
                place = _first_use(name, table.texts)
                yield place.problem(Code.BAD_FIXTURE, message, f"did you mean '{meant}'?")


def _first_use(name: str, texts: Texts) -> Location:
    if name in texts.names:
        for cell, location in zip(
            texts.column(texts.names.index(name)), texts.locations, strict=True
        ):
            if cell is not None:
                return location
    return texts.start
