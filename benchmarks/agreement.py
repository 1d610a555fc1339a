"""Checks that contenders which did the same work gave the same rows."""

import math
from collections.abc import Sequence

import duckdb

from benchmarks.workload import BenchmarkError, Contender

_MOST_ROWS_FETCHED = 200_000


def check_agreement(contenders: Sequence[Contender]) -> int:
    """Raise unless each output has rows and matches its first; return how many were matched."""
    first: dict[tuple[str, str], Contender] = {}
    matched = 0
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("SET enable_progress_bar = false")
        for contender in contenders:
            for name, query in contender.outputs.items():
                reference = first.setdefault((contender.variant, name), contender)
                try:
                    if not _count(db.sql(query)):
                        raise BenchmarkError(f"{name} of {contender.label} has no rows")
                    if reference is contender:
                        continue
                    if not _same_rows(db.sql(reference.outputs[name]), db.sql(query)):
                        raise BenchmarkError(
                            f"{name} differs between {reference.label} and {contender.label}"
                        )
                except duckdb.Error as error:
                    raise BenchmarkError(f"{name} of {contender.label}: {error}") from error
                matched += 1
    return matched


def _count(rows: duckdb.DuckDBPyRelation) -> int:
    return int(rows.aggregate("count(*)").fetchall()[0][0])


def _same_rows(left: duckdb.DuckDBPyRelation, right: duckdb.DuckDBPyRelation) -> bool:
    if left.columns != right.columns or _count(left) != _count(right):
        return False
    # Tools type numbers differently. Casting them to the reference's type could round.
    numeric = {"integer", "bigint", "hugeint", "decimal", "double"}
    casts = ", ".join(
        f'"{name}"::{"DOUBLE" if kind.id in numeric else "VARCHAR"} AS "{name}"'
        for name, kind in zip(left.columns, left.types, strict=True)
    )
    left, right = left.project(casts), right.project(casts)
    if _count(left) > _MOST_ROWS_FETCHED:
        # Only copies of data are this long, and they must be exact.
        checksum = "sum(hash(*COLUMNS(*)))"
        return left.aggregate(checksum).fetchall() == right.aggregate(checksum).fetchall()
    pairs = zip(left.order("ALL").fetchall(), right.order("ALL").fetchall(), strict=True)
    return all(all(map(_same_value, ours, theirs)) for ours, theirs in pairs)


def _same_value(left: object, right: object) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        # A parallel sum of doubles depends on the order of its terms.
        return math.isclose(left, right, rel_tol=1e-9)
    return left == right
