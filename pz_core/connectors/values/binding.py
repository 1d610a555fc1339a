"""Matches column names, whatever their case and padding."""

from collections.abc import Iterable, Sequence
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


def find_column(name: str, found: Sequence[str], file: str | None = None) -> str:
    """The column that a declaration names."""
    for candidate in sorted(found, key=lambda candidate: candidate != name):
        if folded(candidate) == folded(name):
            return candidate
    listed = ", ".join(found[:30]) + ", ..." * (len(found) > 30)
    raise ConnectorError(
        Code.MISSING_COLUMN,
        f"the declared column '{name}' is not there",
        suggest(name, found, f"the columns are: {listed}"),
        file=file,
    )
