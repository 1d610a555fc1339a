"""Compares the rows of a query with those that a test expects."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal

from pz_core import sql
from pz_core.errors import Code, counted, suggest
from pz_core.operations.differences import Cells, RowDifference
from pz_core.operations.unit_tests.cases import Expectation
from pz_core.operations.unit_tests.outcomes import Mismatch
from pz_core.operations.unit_tests.tables import as_printed
from pz_core.operations.unit_tests.values import Texts, texts_of, types_of_query
from pz_core.project.column_types import has_type

_MOST_SHOWN = 10
_MOST_PAIRED = 200
"""Each missing row is held against each extra one, to find those that have only changed."""

Row = tuple[Hashable, ...]
"""Equal for two rows with the same values."""


def compare(
    expectation: Expectation, found: Texts, keys: Sequence[Sequence[str]], db: sql.Database
) -> Mismatch | None:
    """Only the columns that the expected rows name are compared."""
    written = expectation.written
    expected = texts_of(expectation.fixture, db)
    places = {name.lower(): index for index, name in enumerate(found.names)}
    for name in (*expected.names, *(written.columns or ())):
        if name.lower() not in places:
            message = f"{expectation.label} has no column '{name}'"
            hint = suggest(name, found.names)
            return Mismatch(problem=expected.start.problem(Code.UNIT_TEST_FAILED, message, hint))
    compared = [places[name.lower()] for name in expected.names]
    if not expected.rows:  # Any row is then extra, and is shown whole.
        compared = list(places.values())
    rows = [tuple(row[index] for index in compared) for row in found.rows]
    if not written.columns and _are_printed_alike(expected.rows, rows, ordered=written.ordered):
        return None  # Most tests end here, with no need for types.

    all_types = types_of_query(expectation.query, db)
    for name, stated in (written.columns or {}).items():
        type_ = all_types[places[name.lower()]]
        if not has_type(type_, stated):
            message = f"'{name}' is {type_} in {expectation.label}, and {stated} is expected"
            hint = "cast it, or correct the test"
            return Mismatch(
                problem=written.at("columns").problem(Code.UNIT_TEST_FAILED, message, hint)
            )
    types = [all_types[index] for index in compared]
    names = tuple(found.names[index] for index in compared)
    sides = _Sides(
        expected=as_printed(db, expected, types),
        lines=[location.line for location in expected.locations],
        found=rows,
        types=types,
    )
    differences = sides.differences(_indexes_of_key(keys, names))
    message = f"{expectation.label} has {_summary(differences)}"
    if not differences and written.ordered:
        differences = sides.misplaced()
        message = f"{expectation.label} has the right rows in another order"
    if not differences:
        return None
    problem = expected.start.problem(Code.UNIT_TEST_FAILED, message, "correct the SQL or the test")
    return Mismatch(problem=problem, columns=names, rows=tuple(differences[:_MOST_SHOWN]))


def _are_printed_alike(expected: Sequence[Cells], found: Sequence[Cells], *, ordered: bool) -> bool:
    return list(expected) == list(found) if ordered else Counter(expected) == Counter(found)


def _indexes_of_key(keys: Sequence[Sequence[str]], names: Sequence[str]) -> list[int]:
    """Of the first key whose columns are all compared."""
    lowered = [name.lower() for name in names]
    for key in keys:
        if all(name.lower() in lowered for name in key):
            return [lowered.index(name.lower()) for name in key]
    return []


def _summary(differences: Sequence[RowDifference]) -> str:
    counts: Counter[str] = Counter(each.kind for each in differences)
    nouns = {"removed": "missing row", "added": "extra row", "changed": "changed row"}
    return ", ".join(counted(counts[kind], noun) for kind, noun in nouns.items() if counts[kind])


class _Sides:
    def __init__(
        self, *, expected: list[Cells], lines: list[int], found: list[Cells], types: list[str]
    ) -> None:
        self._expected, self._lines, self._found = expected, lines, found
        self._wanted = [tuple(map(_comparable, row, types)) for row in expected]
        self._got = [tuple(map(_comparable, row, types)) for row in found]

    def differences(self, key: Sequence[int]) -> list[RowDifference]:
        unmatched: dict[Row, list[int]] = defaultdict(list)
        for index, row in enumerate(self._got):
            unmatched[row].append(index)
        missing = []
        for index, row in enumerate(self._wanted):
            if unmatched[row]:
                unmatched[row].pop()
            else:
                missing.append(index)
        extra = sorted(index for indexes in unmatched.values() for index in indexes)
        if not key and len(missing) == len(extra) == 1:
            return [self._difference(missing[0], extra[0])]
        differences = []
        for index in missing:
            partner = self._most_alike(index, extra[:_MOST_PAIRED], key)
            if partner is not None:
                extra.remove(partner)
            differences.append(self._difference(index, partner))
        return differences + [RowDifference(before=None, after=self._found[i]) for i in extra]

    def misplaced(self) -> list[RowDifference]:
        pairs = (self._difference(index, index) for index in range(len(self._wanted)))
        return [pair for pair in pairs if pair.changed]

    def _most_alike(self, wanted: int, candidates: list[int], key: Sequence[int]) -> int | None:
        """One with the same key or, with no key, one that agrees in at least half of its values."""
        changes = {index: self._changed(wanted, index) for index in candidates}
        if key:
            alike = [index for index in candidates if set(key).isdisjoint(changes[index])]
        else:
            half = len(self._wanted[wanted]) / 2
            alike = [index for index in candidates if len(changes[index]) <= half]
        return min(alike, key=lambda index: len(changes[index]), default=None)

    def _changed(self, wanted: int, got: int) -> tuple[int, ...]:
        pairs = zip(self._wanted[wanted], self._got[got], strict=True)
        return tuple(index for index, (one, other) in enumerate(pairs) if one != other)

    def _difference(self, wanted: int, got: int | None) -> RowDifference:
        return RowDifference(
            before=self._expected[wanted],
            after=None if got is None else self._found[got],
            changed=() if got is None else self._changed(wanted, got),
            line=self._lines[wanted],
        )


def _exactly(number: Decimal) -> object:
    """The same for 1 and 1.0, and never the same as a text."""
    return {"": str(number.normalize(Context(prec=MAX_PREC)))}


def _comparable(text: str | None, type_: str) -> Hashable:
    with suppress(ValueError, ArithmeticError):
        if text is not None and type_ == "DOUBLE":
            # It holds 15 digits for sure, so 0.1 + 0.2 is 0.3. Adding zero drops the sign of -0.0.
            return f"{float(text) + 0.0:.15g}"
        if text is not None and type_ == "JSON":
            parsed = json.loads(text, parse_float=Decimal, parse_int=Decimal)
            return json.dumps(parsed, sort_keys=True, default=_exactly)
    return text
