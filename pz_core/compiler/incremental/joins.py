"""What a join, or a subquery that acts as one, does to new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pz_core.compiler.incremental.faults import Faults
from pz_core.compiler.incremental.groups import with_stale_windows
from pz_core.compiler.incremental.rows import Fault, Join, Rows
from pz_core.compiler.incremental.terms import Column, Stored


def joined(join: Join, faults: Faults) -> Rows:
    left, right = join.left, join.right
    rows = left.beside(right)
    rows = replace(rows, equal=rows.equal + join.keys, faults=tuple(map(_once_joined, rows.faults)))
    if not rows.new_in:
        return replace(rows, whole_joins=(*rows.whole_joins, join))
    if _chooses_whole_groups(join):
        rows = rows.with_faults(*_faults_once_chosen(rows, faults))
        if not _is_by_cursor(join.keys, rows):
            rows = rows.with_faults(faults.whole_groups_again(join.at))
        rows = replace(rows, whole_by=join.keys or None, whole_joins=())
        return with_stale_windows(rows, faults)
    fault = join_fault(join, faults)
    return rows.with_faults(fault) if fault else rows


def join_fault(join: Join, faults: Faults) -> Fault | None:
    left, right = join.left, join.right
    if left.new_in and right.new_in:
        return None if _always_meet(join) else faults.two_increments(join.at)
    new, whole = (left, right) if left.new_in else (right, left)
    if join.kind == "full" or (join.kind == "left" and whole is left):
        return faults.unfiltered_side(join.at, new)
    if join.kind != "left" and join.has_condition and whole.sources - new.new_in:
        return faults.late_partner(join.at, new, whole)
    return None


def fault_once_filtered(join: Join, left: Rows, right: Rows, faults: Faults) -> Fault | None:
    """The fault of a join of whole tables, once a later filter cuts them to `left` and `right`."""
    if not left.new_in and not right.new_in:
        return None
    kind = join.kind
    if kind == "left" and right.new_in:  # The filter drops the rows that had no partner.
        kind = "inner"
    elif kind == "full":  # It keeps only those of the side that it is about.
        kind = "left"
        if not left.new_in:
            left, right = right, left
    return join_fault(replace(join, left=left, right=right, kind=kind), faults)


def _once_joined(fault: Fault) -> Fault:
    if fault.effects_once_joined is None:
        return fault
    return replace(fault, effects=fault.effects_once_joined, effects_once_joined=None)


def _is_by_cursor(keys: Iterable[Column], rows: Rows) -> bool:
    """Whether a key is the cursor. It goes by name: the key is from a second read of the source."""
    names = {cursor.name for cursor in rows.cursors}
    return any(isinstance(term, Stored) and term.name in names for key in keys for term in key)


def _faults_once_chosen(rows: Rows, faults: Faults) -> Iterator[Fault]:
    """The faults of earlier joins of whole tables, once new rows filter their result."""
    for join in rows.whole_joins:
        left, right = join.left, join.right
        if rows.new_in <= left.sources - right.sources:
            left = replace(left, new_in=rows.new_in)
        elif rows.new_in <= right.sources - left.sources and join.kind == "inner":
            right = replace(right, new_in=rows.new_in)
        if fault := fault_once_filtered(join, left, right, faults):
            yield fault


def _chooses_whole_groups(join: Join) -> bool:
    """Whether new rows only say which rows of a whole table are wanted, as `k IN (...)` does."""
    left, right = join.left, join.right
    if left.new_in and right.new_in:
        return False
    new, whole = (left, right) if left.new_in else (right, left)
    if join.kind == "semi":
        return whole is left
    return join.kind == "inner" and new.is_grouped and new.new_in <= whole.sources


def _always_meet(join: Join) -> bool:
    """Whether partners among two sets of new rows are sure to come in the same run."""
    left, right = join.left, join.right
    if left.new_in != right.new_in:
        return False
    if left.is_grouped or right.is_grouped:
        return True
    return left.has_whole_groups(join.keys) and right.has_whole_groups(join.keys)
