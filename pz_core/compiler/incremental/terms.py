"""What a column's values are made from, as far as SQL tells without the data."""

from collections.abc import Iterable
from dataclasses import dataclass

from pz_core.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Table:
    """One use of a relation whose columns are not known."""

    sources: frozenset[str] = frozenset()


class Stored(Frozen):
    table: Table
    name: str


class Period(Frozen):
    """Some calendar fields of a time, as `date_trunc` or `year` gives them."""

    of: Stored
    fields: frozenset[str]


class Computed(Frozen):
    shape: str
    """Equal for equal expressions."""
    inputs: frozenset["Column"]
    """The stored columns and periods that it is made from."""


Term = Stored | Period | Computed
Column = frozenset[Term]
"""All that a column may be. An unqualified name in a join may belong to either table."""


def follows_from(
    wanted: Iterable[Column], given: Iterable[Column], equal: Iterable[Column] = ()
) -> bool:
    """Whether rows that agree in the `given` columns agree in the `wanted` ones too."""
    known = {term for column in given for term in column}
    for same in equal:
        if not known.isdisjoint(same):
            known |= same
    return all(_follows(column, known) for column in wanted)


def _follows(column: Column, known: set[Term]) -> bool:
    return any(term in known or _is_derived(term, known) for term in column)


def _is_derived(term: Term, known: set[Term]) -> bool:
    if isinstance(term, Computed):
        return all(_follows(column, known) for column in term.inputs)
    if isinstance(term, Stored):
        return False
    periods = (each for each in known if isinstance(each, Period) and each.of == term.of)
    fields = {field for period in periods for field in period.fields}
    if fields >= {"year", "month", "day"}:
        fields.add("week")
    return term.of in known or fields >= term.fields


def periods_of(column: Column, fields: frozenset[str]) -> Column:
    """These fields of the column. Empty unless it is stored, or a period that has them."""
    times = {term for term in column if isinstance(term, Stored)}
    times |= {term.of for term in column if isinstance(term, Period) and term.fields >= fields}
    return frozenset(Period(time, fields) for time in times)


def inputs_of(column: Column) -> frozenset[Column]:
    """The column itself, or what it is made from if it can only be a computed one."""
    computed = [term for term in column if isinstance(term, Computed)]
    if len(computed) < len(column):
        return frozenset([column.difference(computed)])
    return frozenset(each for term in computed for each in term.inputs)


def stored_in(column: Column) -> set[Stored]:
    """The stored columns that it is, or is made from."""
    terms = (term for each in inputs_of(column) for term in each)
    return {
        term.of if isinstance(term, Period) else term
        for term in terms
        if not isinstance(term, Computed)
    }


def tables_of(column: Column) -> set[Table]:
    return {each.table for each in stored_in(column)}
