"""Matches column names, whatever their case and padding."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from pz_core.errors import Code, ConnectorError, suggest

_MOST_LISTED = 30


def folded(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(name.split()).lower()


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names that DuckDB tells apart: a second `id` or `ID` gains `_2`, and "" becomes `column3`."""
    wanted = [name or f"column{number}" for number, name in enumerate(names, 1)]
    taken = set(map(folded, wanted))
    given: dict[str, str] = {}
    for name in wanted:
        if folded(name) in given:
            name = _numbered(name, taken)
            taken.add(folded(name))
        given[folded(name)] = name
    return list(given.values())


def _numbered(name: str, taken: Collection[str]) -> str:
    number = 2
    while folded(f"{name}_{number}") in taken:
        number += 1
    return f"{name}_{number}"


def shared_names(
    written: Sequence[Sequence[str]], given: Sequence[Sequence[str]], declared: Collection[str]
) -> list[list[str]]:
    """Names for the columns of several files, such that one spelling has one name in all of them.

    `written` has each file's own spellings, and `given` the distinct names that it would get alone.
    Once a file has both `p` and `P`, each is a column of its own in every file, and the one that
    is declared keeps its name.
    """
    by_spelling = _names_of_clashing_spellings(written, given)
    if not by_spelling:
        return [list(names) for names in given]
    _give_declared_spellings_their_names(by_spelling, declared)
    shared = []
    for spellings, names in zip(written, given, strict=True):
        pairs = zip(spellings, names, strict=True)
        shared.append(distinct_names(by_spelling.get(spelling, name) for spelling, name in pairs))
    return shared


def _names_of_clashing_spellings(
    written: Sequence[Sequence[str]], given: Sequence[Sequence[str]]
) -> dict[str, str]:
    """As in {"p": "p", "P": "P_2"}, from the first file that has both."""
    by_spelling: dict[str, str] = {}
    for spellings, names in zip(written, given, strict=True):
        counts = Counter(map(folded, set(spellings)))
        for spelling, name in zip(spellings, names, strict=True):
            if counts[folded(spelling)] > 1:
                by_spelling.setdefault(spelling, name)
    return by_spelling


def _give_declared_spellings_their_names(
    by_spelling: dict[str, str], declared: Collection[str]
) -> None:
    """If `P` is declared, change {"p": "p", "P": "P_2"} to {"p": "p_2", "P": "P"}."""
    declared_names = set(map(folded, declared))
    for spelling in by_spelling.keys() & set(declared):
        numbered = by_spelling[spelling]
        if folded(numbered) in declared_names:
            continue  # Whoever declares the numbered name too has told the two apart already.
        suffix = numbered.removeprefix(spelling)
        for other, name in list(by_spelling.items()):
            if folded(name) == folded(spelling):
                by_spelling[other] = other + suffix
        by_spelling[spelling] = spelling


def find_column(name: str, found: Sequence[str], file: str | None = None) -> str:
    """The column that a declaration names."""
    if name in found:
        return name
    for candidate in found:
        if folded(candidate) == folded(name):
            return candidate
    listed = ", ".join(found[:_MOST_LISTED])
    if len(found) > _MOST_LISTED:
        listed += ", ..."
    raise ConnectorError(
        Code.MISSING_COLUMN,
        f"the declared column '{name}' is not there",
        suggest(name, found, f"the columns are: {listed}"),
        file=file,
    )
