"""Gets rows from a Python driver into DuckDB in batches, with every value as text."""

from collections.abc import Iterable

from pz_core.connectors.api import Stage
from pz_core.sql import glob_literal

BATCH_ROWS = 1000
_LEAST_OBJECT_BYTES = 2**20


def spooled(batches: Iterable[bytes], stage: Stage) -> str:
    """Write the batches to a file. Returns a subquery whose column `cells` lists a row's values.

    A batch is one line of JSON: an array that has an array for each row.
    """
    file = stage.scratch_file()
    longest = _LEAST_OBJECT_BYTES
    with file.open("wb") as spool:
        for batch in batches:
            stage.raise_if_cancelled()
            spool.write(batch)
            spool.write(b"\n")
            longest = max(longest, len(batch) + 1)
    how = f"format = 'newline_delimited', maximum_object_size = {longest}"
    scan = f"read_json_objects({glob_literal([file])}, {how}, hive_partitioning = false)"
    return f"(SELECT unnest(json::VARCHAR[][]) AS cells FROM {scan})"
