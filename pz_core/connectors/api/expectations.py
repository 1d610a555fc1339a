"""Warnings for a destination that is not as its sink's positions imply."""

from pz_core.connectors.api.stage import Context
from pz_core.errors import Code


def warn_of_rows_already_there(place: str, context: Context, *, is_sure: bool = True) -> None:
    held = "held" if is_sure else "may have held"
    context.warn(
        Code.INCREMENTAL_GAP,
        f"{place} {held} rows already, and this load from the start adds to them",
        "if rows are now there twice, empty it and run with --full-refresh. To go on from "
        "rows that are there, run `pz state set` before the first incremental run",
    )


def warn_of_missing_table(place: str, context: Context) -> None:
    context.warn(
        Code.INCREMENTAL_GAP,
        f"{place} did not exist, and gets only the rows above the sink's position",
        "for the earlier rows too, drop it and run with --full-refresh",
    )
