"""What a join, or a subquery that acts as one, does to new rows."""

from dataclasses import replace

from pz_core.compiler.incremental.faults import Faults
from pz_core.compiler.incremental.rows import Fault, Join, Rows


def joined(join: Join, faults: Faults) -> Rows:
    left, right = join.left, join.right
    rows = left.beside(right)
    rows = replace(rows, equal=rows.equal + join.keys)
    if not rows.new_in:
        return replace(rows, whole_joins=(*rows.whole_joins, join))
    if _chooses_whole_groups(join):
        return replace(rows, whole_by=join.keys or None)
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
    left, right = join.left, join.right
    if left.new_in != right.new_in:
        return False
    if left.is_grouped or right.is_grouped:
        return True
    return left.has_whole_groups(join.keys) and right.has_whole_groups(join.keys)
