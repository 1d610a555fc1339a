"""The cells of a row that differs."""

from collections.abc import Callable

from pz_core.operations import RowDifference


def plain(cell: str | None) -> str:
    """In quotes where it could otherwise pass for another value."""
    if cell is None:
        return "NULL"
    if cell in ("", "NULL") or cell != cell.strip():
        return f"'{cell}'"
    return cell


def difference_cells(
    row: RowDifference, change: str, shown: Callable[[str | None], str] = plain
) -> list[str]:
    """`change` words a cell that differs, and has a {} for each of its two values."""
    cells = [shown(cell) for cell in row.after or row.before or ()]
    for index in row.changed:
        assert row.before is not None
        cells[index] = change.format(shown(row.before[index]), cells[index])
    return cells
