"""Matches column names, whatever their case and padding."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from pz_core.errors import Code, ConnectorError, suggest


def folded(name: str) -> str:
    return " ".join(name.split()).lower()


def distinct_names(names: Iterable[str]) -> list[str]:
    """DuckDB ignores case, so the second `id` becomes `id_2`. An empty name is its position."""
    wanted = [name or f"column{position}" for position, name in enumerate(names, 1)]
    written, given = set(map(folded, wanted)), dict[str, str]()
    for name in wanted:
        if folded(name) in given:
            numbered = (f"{name}_{number}" for number in count(2))
            name = next(n for n in numbered if folded(n) not in written and folded(n) not in given)
        given[folded(name)] = name
    return list(given.values())


def shared_names(
    written: Sequence[Sequence[str]], given: Sequence[Sequence[str]], declared: Collection[str]
) -> list[list[str]]:
    """Names for the columns of several files, from how each wrote them and was given them alone.

    Once a file has both `p` and `P`, each is a column of its own in every file, and the one that
    is declared keeps its name.
    """
    by_spelling: dict[str, str] = {}
    for spellings, names in zip(written, given, strict=True):
        counts = Counter(map(folded, set(spellings)))
        for spelling, name in zip(spellings, names, strict=True):
            if counts[folded(spelling)] > 1:
                by_spelling.setdefault(spelling, name)
    if not by_spelling:
        return [list(names) for names in given]
    declared_names = set(map(folded, declared))
    for spelling in by_spelling.keys() & set(declared):
        numbered = by_spelling[spelling]
        # Whoever declares the numbered name too has told the two apart already.
        if folded(numbered) not in declared_names:
            for other, name in list(by_spelling.items()):
                if folded(name) == folded(spelling):
                    by_spelling[other] = other + numbered.removeprefix(spelling)
            by_spelling[spelling] = spelling
    return [
        distinct_names(map(by_spelling.get, spellings, names))
        for spellings, names in zip(written, given, strict=True)
    ]


def find_column(name: str, found: Sequence[str], file: str | None = None) -> str:
    """The column that a declaration names."""
    if name in found:
        return name
    for candidate in found:
        if folded(candidate) == folded(name):
            return candidate
    listed = ", ".join(found if len(found) <= 30 else [*found[:30], "..."])
    raise ConnectorError(
        Code.MISSING_COLUMN,
        f"the declared column '{name}' is not there",
        suggest(name, found, f"the columns are: {listed}"),
        file=file,
    )
